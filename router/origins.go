package router

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// A query is a DNS name, and the ranges besides the deployment's in which it may have
// addresses.
type query struct{ name, allowed string }

func newQuery(name string, allowed []netip.Prefix) query { return query{name, fmt.Sprint(allowed)} }

// A lookup follows one query, for as long as any site in use has it as an origin.
type lookup struct {
	query query
	origin.Resolution
	// located is when its addresses last changed, by [Router.locations], or 0 until it has a result.
	located uint64
	sites   map[*record]struct{}
	stop    context.CancelFunc
}

// inDoubt reports whether asking DNS afresh might lose addresses that an Envoy has.
func (l *lookup) inDoubt() bool { return l.Failing && (l.Addresses == nil || len(l.Addresses) > 0) }

// locateOrigins gathers the addresses of a site's origins, and readies the site to be
// rendered if it has them all. Until then its own hosts wait, and no others.
func (r *Router) locateOrigins(rec *record) {
	defer r.contain(rec.culprit())
	rec.site, rec.fallback = unrenderable, unavailable // unless this gets to its end
	site := as[*model.Site](rec)
	var lookups []*lookup
	defer func() { r.setLookups(rec, lookups) }()

	if site == nil {
		rec.site = nil
		return
	}
	served, fallback := r.locate(rec, site.ServedVersion(), &lookups), unavailable
	switch {
	case site.Current().Withheld(): // the last good version is the one served, and has nothing behind it
	case rec.rejected:
		fallback = r.locate(rec, site.GetLastGood(), &lookups)
	default:
		fallback = nil
	}
	rec.site, rec.fallback = served, fallback
}

// locate returns a version of a site, or nil if it waits for one of the lookups that it adds.
func (r *Router) locate(rec *record, version *model.SiteVersion, lookups *[]*lookup) *lazy[render.Site] {
	if version == nil {
		return unavailable
	}
	site := as[*model.Site](rec)
	network, located := render.Network{Addresses: make(map[string][]netip.Addr), Allowed: site.Ranges(), Tenant: site.GetTenant()}, true
	for _, endpoint := range origin.Endpoints(version.GetConfig()) {
		// An address that the policy has come to refuse since it was stored is left out.
		switch {
		case endpoint.Name != "":
			l := r.lookup(endpoint.Name, network.Allowed)
			*lookups = append(*lookups, l)
			network.Addresses[endpoint.Host()], located = l.Addresses, located && l.located > 0
		case r.resolver.Allows(endpoint.Addr, network.Allowed):
			network.Addresses[endpoint.Host()] = []netip.Addr{endpoint.Addr}
		}
	}
	if !located {
		return nil
	}
	l := newLazy(r, rec, func() *render.Site { return render.NewSite(version.GetConfig(), network) })
	l.from, l.untried = model.Version{Key: rec.key, UID: site.GetMeta().GetUid(), Number: version.GetVersion()}, version.Untried()
	r.locations++
	l.located = r.locations
	return l
}

// relocate locates a site's origins anew, and brings its hosts up to date: a batch at once, as
// visitors may be waiting, and the rest in their turn.
func (r *Router) relocate(site *record) {
	r.locateOrigins(site)
	n := 0
	for h := range site.feeds.all {
		n++
		if n <= staleBatch {
			r.refresh(h)
		} else {
			r.markStale(h)
		}
	}
	if n > staleBatch {
		wake.Signal(r.behind)
	}
}

func (r *Router) lookup(name string, allowed []netip.Prefix) *lookup {
	q := newQuery(name, allowed)
	if l := r.lookups[q]; l != nil {
		return l
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &lookup{query: q, sites: make(map[*record]struct{}), stop: stop}
	r.lookups[q] = l
	go r.resolver.Follow(ctx, name, allowed, func(resolution origin.Resolution) { r.resolved(l, resolution) })
	return l
}

// resolved takes in a lookup's result. The first lets its sites be rendered. A later one
// touches no site and no host: each stream asks for those of its clusters that have the name.
func (r *Router) resolved(l *lookup, resolution origin.Resolution) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first, same := l.located == 0, l.SameAddresses(resolution)
	l.Resolution = resolution
	if same && !first {
		return
	}
	r.locations++
	l.located = r.locations
	if first {
		for site := range l.sites {
			r.relocate(site)
		}
	}
	for w := range r.watchers {
		w.markMoved(l.query.name)
	}
}

// addresses returns those of a cluster's names, and when the last of them changed. That is 0
// unless all are being followed.
func (r *Router) addresses(c render.Cluster) (addresses map[string][]netip.Addr, located uint64) {
	addresses = make(map[string][]netip.Addr, len(c.Names))
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range c.Names {
		l := r.lookups[newQuery(name, c.Allowed)]
		if l == nil || l.located == 0 {
			return nil, 0
		}
		addresses[name], located = l.Addresses, max(located, l.located)
	}
	return addresses, located
}

// setLookups notes which lookups a site needs, and ends those that none does.
func (r *Router) setLookups(site *record, lookups []*lookup) {
	for _, l := range lookups {
		l.sites[site] = struct{}{}
	}
	for _, l := range site.lookups {
		if slices.Contains(lookups, l) {
			continue
		}
		delete(l.sites, site)
		if len(l.sites) == 0 {
			l.stop()
			delete(r.lookups, l.query)
		}
	}
	site.lookups = lookups
}
