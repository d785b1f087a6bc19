package router

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

// A query is a DNS name, and the ranges besides the deployment's in which it may have
// addresses.
type query struct{ name, allowed string }

func newQuery(name string, allowed []netip.Prefix) query { return query{name, fmt.Sprint(allowed)} }

// A lookup follows one query, for as long as any table in use needs it.
type lookup struct {
	query query
	origin.Resolution
	// located is when its addresses last changed, by [Router.locations], or 0 until it has a result.
	located uint64
	tables  map[*table]struct{}
	stop    context.CancelFunc
}

// inDoubt reports whether asking DNS afresh might lose addresses that an Envoy has.
func (l *lookup) inDoubt() bool { return l.Failing && (l.Addresses == nil || len(l.Addresses) > 0) }

func (r *Router) lookup(name string, allowed []netip.Prefix) *lookup {
	q := newQuery(name, allowed)
	if l := r.lookups[q]; l != nil {
		return l
	}
	ctx, stop := context.WithCancel(context.Background())
	l := &lookup{query: q, tables: make(map[*table]struct{}), stop: stop}
	r.lookups[q] = l
	go r.resolver.Follow(ctx, name, allowed, func(resolution origin.Resolution) { r.resolved(l, resolution) })
	return l
}

// resolved takes in a lookup's result. The first lets its tables be rendered. A later one
// touches no table: each stream asks for those of its clusters that have the name.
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
		for t := range l.tables {
			r.compose(t)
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

// setLookups notes which lookups a table needs, and ends those that none does.
func (r *Router) setLookups(t *table, lookups []*lookup) {
	for _, l := range lookups {
		l.tables[t] = struct{}{}
	}
	for _, l := range t.lookups {
		if slices.Contains(lookups, l) {
			continue
		}
		delete(l.tables, t)
		if len(l.tables) == 0 {
			l.stop()
			delete(r.lookups, l.query)
		}
	}
	t.lookups = lookups
}
