package router

import (
	"context"
	"net/netip"
	"slices"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/origin"
	"github.com/shingle-proxy/shingle/internal/render"
)

// A lookup follows one DNS name, for as long as any site in use has it as an origin.
type lookup struct {
	name      string
	addresses []netip.Addr
	known     bool
	sites     map[*record]struct{}
	stop      context.CancelFunc
}

// unrenderable stands in for a site that panicked before it got as far as rendering.
var unrenderable = &lazy[render.Site]{func() *render.Site { return nil }}

// locateOrigins gathers the addresses of a site's origins, and readies the site to be
// rendered if it has them all. Until then its own hosts wait, and no others.
func (r *Router) locateOrigins(rec *record) {
	defer r.contain(rec.culprit)
	rec.site = unrenderable // unless this gets to its end
	config := as[*model.Site](rec).GetConfig()
	addresses := make(map[string][]netip.Addr, len(config.GetOrigins()))
	located := config != nil
	var lookups []*lookup
	defer func() { r.setLookups(rec, lookups) }()
	for _, endpoint := range origin.Endpoints(config) {
		// One that the policy has come to refuse since it was stored has no address.
		switch name := endpoint.Host(); {
		case endpoint.Name != "":
			l := r.lookup(endpoint.Name)
			lookups = append(lookups, l)
			addresses[name], located = l.addresses, located && l.known
		case r.resolver.Allows(endpoint.Addr):
			addresses[name] = []netip.Addr{endpoint.Addr}
		}
	}
	rec.site = nil
	if located {
		rec.site = newLazy(r, rec, func() *render.Site { return render.NewSite(config, render.Network{Addresses: addresses}) })
	}
}

func (r *Router) lookup(name string) *lookup {
	if l := r.lookups[name]; l != nil {
		return l
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &lookup{name: name, sites: make(map[*record]struct{}), stop: stop}
	r.lookups[name] = l
	go r.resolver.Follow(ctx, name, func(addresses []netip.Addr) {
		r.mu.Lock()
		defer r.mu.Unlock()
		l.addresses, l.known = addresses, true
		for site := range l.sites {
			r.locateOrigins(site)
			for h := range site.feeds {
				r.refresh(h)
			}
		}
	})
	return l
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
			delete(r.lookups, l.name)
		}
	}
	site.lookups = lookups
}
