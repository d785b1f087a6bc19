package router

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// A table is a route table: a site, or what stands in for one, under some rules. Hosts have only its
// name, so an edit of the site touches none of them.
type table struct {
	name string
	recipe
	// named is what [recipe.namedRules] was when the recipe's rules were gathered.
	named [2]ruleIDs
	hosts int // that have it
	// served and fallback are nil while they cannot be told, as when DNS has yet to answer for an origin.
	served, fallback *version
	lookups          []*lookup // the names of its origins
	// rejected says that some Envoy has asked for the fallback. Until then, the
	// origins of a version that is over are not worth asking DNS about.
	rejected bool
}

// A recipe is what a table is made from.
type recipe struct {
	// identity tells the site or the stand-in from all others.
	identity string
	site     *record
	standIn  func(render.Policies) *render.Site // if there is no site
	// fixed says that it leads to no origin.
	fixed      bool
	deployment *record
	rules      []*rules // widest first
	tenant     uint64   // if the rules cap its requests
}

// name returns that of the recipe's table. Names with equal rules share one. The rules of the
// deployment and the site are left out, so that those change in place as the site does.
func (c recipe) name() string {
	identity := []byte(c.identity)
	for _, r := range c.rules {
		if r.level == policy.Tenant || r.level == policy.Domain {
			identity = fmt.Appendf(identity, " %x", r.id)
		}
	}
	if c.tenant != 0 {
		identity = fmt.Appendf(identity, " for %x", c.tenant)
	}
	switch {
	case c.fixed:
		return render.FixedTable(string(identity))
	case c.site != nil:
		return render.NamingSite(render.SiteTable(string(identity)), c.site.key.ID)
	}
	return render.SiteTable(string(identity))
}

// namedRules returns the rules that the deployment and the site now refer to.
func (c recipe) namedRules() (named [2]ruleIDs) {
	named[0] = deploymentOwner(c.deployment).ids
	if c.site != nil {
		named[1] = c.site.outline.rules
	}
	return named
}

// culprit returns what to blame if the table cannot be made.
func (c recipe) culprit() *culprit { return cmp.Or(c.site, c.deployment).culprit() }

// A version is a table's routes, which may not have been rendered yet.
type version struct {
	*lazy[render.Site]
	// from is what answers for it if Envoy rejects it.
	from    model.Version
	untried bool
	located uint64 // see [delta.Routes]
	// slow says that it has yet to be rendered, which no stream is to wait for. begun says that this is under way.
	slow, begun bool
}

// unavailable stands in for the last good version of a site that has none.
var unavailable = &version{lazy: &lazy[render.Site]{get: func() *render.Site { return render.Unavailable }}}

// tableFor returns the table of a recipe, brought up to date with it. It lasts while some host holds it.
func (r *Router) tableFor(c recipe) *table {
	name := c.name()
	t := r.tables[name]
	if t == nil {
		t = &table{name: name}
		r.tables[name] = t
	} else if t.site == c.site && t.deployment == c.deployment && slices.Equal(t.rules, c.rules) && t.named == c.namedRules() {
		return t
	}
	r.unlink(t)
	if t.recipe, t.named = c, c.namedRules(); c.site != nil {
		c.site.tables[t] = struct{}{}
	}
	r.compose(t)
	return t
}

func (r *Router) unlink(t *table) {
	if t.site != nil {
		delete(t.site.tables, t)
	}
}

// give makes t, which may be nil, the table of h.
func (r *Router) give(h *host, t *table) {
	old := h.table
	if h.table = t; t != nil {
		t.hosts++
	}
	if old == nil {
		return
	}
	if old.hosts--; old.hosts == 0 {
		r.unlink(old)
		r.setLookups(old, nil)
		delete(r.tables, old.name)
	}
}

// learnSite takes a site's new content to its tables, and reports whether its hosts have to look again.
func (r *Router) learnSite(rec *record) bool {
	was := rec.outline
	rec.outline = outlineOf(as[*model.Site](rec))
	rec.reshaped = rec.reshaped || was.uid != 0 && rec.outline != was
	for t := range rec.tables {
		if rec.outline.uid == was.uid {
			t.rejected = false
			r.compose(t)
		} else { // it is another site's, and Envoys keep it as it is until its hosts have let go
			r.unlink(t)
			r.setLookups(t, nil)
			t.site, t.served, t.fallback = nil, nil, nil
		}
	}
	return rec.outline != was || rec.outline.uid == 0
}

// routes returns the served version of a route table, or its fallback. One whose rendering
// panics cannot be told, so Envoys keep what they have.
func (r *Router) routes(name string, fallback bool) (routes delta.Routes) {
	r.mu.Lock()
	t := r.tables[name]
	if t == nil {
		r.mu.Unlock()
		return routes
	}
	if fallback && !t.rejected {
		t.rejected = true
		r.compose(t)
	}
	v := t.served
	if fallback {
		v = t.fallback
	}
	routes = t.stamp()
	if t.named != t.namedRules() { // it would pair a new site, or a new generation, with old rules
		v = nil
	}
	if v != nil && v.slow {
		if !v.begun {
			v.begun = true
			go r.renderApart(name, v)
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

// stamp returns routes that say only how new the table's records are.
func (c recipe) stamp() delta.Routes {
	oldest, newest, generation := c.deployment.position, c.deployment.position, generationOf(c.deployment.content)
	if c.site != nil {
		if generation += generationOf(c.site.content); c.site.position.Before(oldest) {
			oldest = c.site.position
		} else {
			newest = c.site.position
		}
	}
	// A restore has reached one. It may yet lower the other's generation, or leave that record as it is.
	if newest.Epoch != oldest.Epoch {
		oldest, newest = model.Position{Epoch: newest.Epoch}, model.Position{Epoch: newest.Epoch}
	}
	return delta.Routes{Generation: generation, Oldest: oldest, Position: newest}
}

// renderApart renders a large table, and then tells the streams. Until then it cannot be told.
func (r *Router) renderApart(table string, v *version) {
	r.rendering.Lock() // so that large tables take one core at most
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
