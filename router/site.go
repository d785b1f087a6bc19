package router

import (
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// A site is the route table of a [model.Site]. Hosts have only its name, so an edit touches none of them.
type site struct {
	table string
	rec   *record
	// served and fallback are nil while they cannot be told, as when DNS has yet to answer for an origin.
	served, fallback *version
	lookups          []*lookup // the names of its origins
	// rejected says that some Envoy has asked for the fallback. Until then, the
	// origins of a version that is over are not worth asking DNS about.
	rejected bool
}

// A version is a site's routes, which may not have been rendered yet.
type version struct {
	*lazy[render.Site]
	// from is what answers for it if Envoy rejects it.
	from    model.Version
	untried bool
	located uint64 // see [delta.Routes]
	// slow says that it has yet to be rendered, which no stream is to wait for. begun says that this is under way.
	slow, begun bool
}

// quickRoutes is the most routes that are rendered in a stream's own loop, where they take about a millisecond.
const quickRoutes = 100

// unavailable stands in for the last good version of a site that has none.
var unavailable = &version{lazy: &lazy[render.Site]{get: func() *render.Site { return render.Unavailable }}}

// learnSite reports whether rec has come to be another site, or none.
func (r *Router) learnSite(rec *record) bool {
	content, table := as[*model.Site](rec), ""
	if content != nil {
		table = render.SiteTable(rec.key, content.GetMeta().GetUid())
	}
	replaced := rec.site == nil || rec.site.table != table
	if replaced {
		r.dropSite(rec)
	}
	if content == nil {
		return true
	}
	if replaced {
		rec.site = &site{table: table, rec: rec}
		r.sites[table] = rec.site
	}
	rec.site.rejected = false
	r.locateOrigins(rec.site)
	return replaced
}

func (r *Router) dropSite(rec *record) {
	if rec.site != nil {
		r.setLookups(rec.site, nil)
		delete(r.sites, rec.site.table)
		rec.site = nil
	}
}

// routes returns the served version of a route table's site, or its fallback. One whose rendering
// panics cannot be told, so Envoys keep what they have.
func (r *Router) routes(table string, fallback bool) delta.Routes {
	r.mu.Lock()
	s := r.sites[table]
	if s == nil {
		r.mu.Unlock()
		return delta.Routes{}
	}
	if fallback && !s.rejected {
		s.rejected = true
		r.locateOrigins(s)
	}
	v, routes := s.served, delta.Routes{Position: s.rec.position, Generation: as[*model.Site](s.rec).GetMeta().GetGeneration()}
	if fallback {
		v = s.fallback
	}
	if v != nil && v.slow {
		if !v.begun {
			v.begun = true
			go r.renderApart(table, v)
		}
		v = nil
	}
	r.mu.Unlock()

	if v != nil {
		routes.Site, routes.From, routes.Untried, routes.Located = v.get(), v.from, v.untried, v.located
	}
	if v != nil && fallback && routes.Site == nil {
		routes.Site = render.Unavailable
	}
	return routes
}

// renderApart renders a large site, and then tells the streams. Until then it cannot be told.
func (r *Router) renderApart(table string, v *version) {
	r.rendering.Lock() // so that large sites take one core at most
	v.get()
	r.rendering.Unlock()

	r.mu.Lock()
	defer r.mu.Unlock()
	v.slow = false
	r.markTable(table)
}

// markTable tells the watchers of a route table that it may have changed.
func (r *Router) markTable(table string) {
	for _, w := range r.tableWatchers[table] {
		w.markTable(table)
	}
}
