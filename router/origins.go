package router

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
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
	sites   map[*site]struct{}
	stop    context.CancelFunc
}

// inDoubt reports whether asking DNS afresh might lose addresses that an Envoy has.
func (l *lookup) inDoubt() bool { return l.Failing && (l.Addresses == nil || len(l.Addresses) > 0) }

// locateOrigins gathers the addresses of a site's origins, and readies the site to be
// rendered if it has them all. Until then its own route table waits, and no other.
func (r *Router) locateOrigins(s *site) {
	r.markTable(s.table)
	defer r.contain(s.rec.culprit())
	s.served, s.fallback = nil, unavailable // unless this gets to its end
	var lookups []*lookup
	defer func() { r.setLookups(s, lookups) }()

	content := as[*model.Site](s.rec)
	served, fallback := r.locate(s.rec, content.ServedVersion(), &lookups), unavailable
	switch {
	case content.Current().Withheld(): // the last good version is the one served, and has nothing behind it
	case s.rejected:
		fallback = r.locate(s.rec, content.GetLastGood(), &lookups)
	default:
		fallback = nil
	}
	s.served, s.fallback = served, fallback
}

// locate returns a version of a site, or nil if it waits for one of the lookups that it adds.
func (r *Router) locate(rec *record, stored *model.SiteVersion, lookups *[]*lookup) *version {
	if stored == nil {
		return unavailable
	}
	site := as[*model.Site](rec)
	network, located := render.Network{Addresses: make(map[string][]netip.Addr), Allowed: site.Ranges(), Tenant: site.GetTenant()}, true
	for _, endpoint := range origin.Endpoints(stored.GetConfig()) {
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
	r.locations++
	return &version{
		lazy:    newLazy(r, rec, func() *render.Site { return render.NewSite(stored.GetConfig(), network) }),
		from:    model.Version{Key: rec.key, UID: site.GetMeta().GetUid(), Number: stored.GetVersion()},
		untried: stored.Untried(),
		located: r.locations,
		slow:    len(stored.GetConfig().GetRoutes()) > quickRoutes,
	}
}

func (r *Router) lookup(name string, allowed []netip.Prefix) *lookup {
	q := newQuery(name, allowed)
	if l := r.lookups[q]; l != nil {
		return l
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &lookup{query: q, sites: make(map[*site]struct{}), stop: stop}
	r.lookups[q] = l
	go r.resolver.Follow(ctx, name, allowed, func(resolution origin.Resolution) { r.resolved(l, resolution) })
	return l
}

// resolved takes in a lookup's result. The first lets its sites be rendered. A later one
// touches no site: each stream asks for those of its clusters that have the name.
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
			r.locateOrigins(site)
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
func (r *Router) setLookups(site *site, lookups []*lookup) {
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
