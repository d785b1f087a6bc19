// Package router turns records into what Envoy needs for a hostname, and keeps that
// current for as long as any Envoy wants it.
//
// It subscribes once to each record, however many names and Envoys depend on it, and
// remembers which names each record feeds, so a change costs work only where it is
// held. Its memory follows the names in use.
package router

import (
	"container/list"
	"context"
	"hash/maphash"
	"log/slog"
	"net/netip"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/ondemand"
)

// A Link is the router's way to the shards. It is safe for concurrent use, and only
// Await waits for them.
type Link interface {
	// Subscribe asks for a record's answer, now and whenever it changes. None comes
	// while the shards cannot tell.
	Subscribe(model.Key)
	// Unsubscribe undoes Subscribe. An answer may still be on its way.
	Unsubscribe(model.Key)
	// Wake receives when Drain may have answers.
	Wake() <-chan struct{}
	// Drain returns the answers that have come. They may repeat, or be out of order.
	Drain() []model.Answer
	// Await returns once Drain has, or has had, the answers for every write up to p.
	// If ctx ends first, a [*model.BehindError] may say which partitions lack them.
	Await(ctx context.Context, p model.Position) error
	// Reachable reports whether some replica is answering for a partition now.
	Reachable(model.Partition) bool
}

// A Resolver finds the addresses that origins may use: those that any site's may, and
// those in the ranges that are allowed to their own. It is safe for concurrent use.
type Resolver interface {
	// Allows reports whether an origin may have addr.
	Allows(addr netip.Addr, allowed []netip.Prefix) bool
	// Follow reports what name resolves to within seconds, and again when that changes,
	// until ctx ends.
	Follow(ctx context.Context, name string, allowed []netip.Prefix, report func(origin.Resolution))
}

// A Router is the source of an xDS server's entries. It is safe for concurrent use.
type Router struct {
	rendering sync.Mutex // see [Router.renderApart]

	link     Link
	resolver Resolver
	log      *slog.Logger
	seed     maphash.Seed
	kinds    map[model.Kind]kind

	// draining is held from taking answers off the link until they are applied, so
	// that Sync cannot overtake some that Run has in hand.
	draining sync.Mutex
	behind   chan struct{} // receives when there may be stale hosts

	// mu guards these maps and all that is in them. It is never held across I/O, or the
	// rendering of a site.
	mu            sync.Mutex
	hosts         map[hostname.Name]*host
	records       map[model.Key]*record
	tables        map[string]*table
	tableWatchers map[string][]*watcher
	unsurveyed    map[*host]struct{} // the shared wildcards whose surveys are not over
	lookups       map[query]*lookup
	watchers      map[*watcher]struct{} // those that watch some name
	absent        list.List             // of the hosts that no stream watches, oldest first
	stale         []*host               // those with an input that has changed, oldest first
	// These count the subscriptions that have ever been made, and the times that addresses
	// have been gathered for a site or have changed in DNS.
	subscribes, locations uint64
}

// New returns a router, which learns nothing until [Router.Run] is called.
func New(link Link, resolver Resolver, log *slog.Logger) *Router {
	r := &Router{
		link:          link,
		resolver:      resolver,
		log:           log,
		seed:          maphash.MakeSeed(),
		behind:        make(chan struct{}, 1),
		hosts:         make(map[hostname.Name]*host),
		records:       make(map[model.Key]*record),
		tables:        make(map[string]*table),
		tableWatchers: make(map[string][]*watcher),
		unsurveyed:    make(map[*host]struct{}),
		lookups:       make(map[query]*lookup),
		watchers:      make(map[*watcher]struct{}),
	}
	r.kinds = r.referredKinds()
	return r
}

// Run applies the link's answers until ctx ends.
func (r *Router) Run(ctx context.Context) {
	sweep := time.NewTicker(absenceLife / 4)
	defer sweep.Stop()
	var rested <-chan time.Time
	for {
		select {
		case now := <-sweep.C:
			r.Sweep(now)
		case <-r.link.Wake():
			r.step()
		case <-r.behind:
			rested = time.After(staleRest)
		case <-rested:
			r.step()
		case <-ctx.Done():
			return
		}
	}
}

// joinDepth is how many records can lead one to the next: a name, its wildcard, a site, its rules.
const joinDepth = 4

// Sync returns once no known entry is older than p, or fails as ctx ends.
//
// [Link.Await] covers only the subscriptions that exist when it is called. Their answers may name
// more records, which a replica that lags may be asked for, so Sync waits again for those.
func (r *Router) Sync(ctx context.Context, p model.Position) error {
	for range joinDepth {
		before := r.subscribed()
		if err := r.link.Await(ctx, p); err != nil {
			return err
		}
		r.drain()
		if r.subscribed() == before {
			break
		}
	}
	return nil
}

// Fetched returns once the shards have answered for the names that are watched now, or ctx
// ends. While some partition has no replica that would be never, so it returns at once.
func (r *Router) Fetched(ctx context.Context) {
	for p := range model.Partition(model.Partitions) {
		if !r.link.Reachable(p) {
			return
		}
	}
	_ = r.Sync(ctx, model.Position{}) // which fails only as ctx ends
}

func (r *Router) subscribed() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.subscribes
}

// FedBy returns what depends on a record.
func (r *Router) FedBy(key model.Key) ondemand.Fed {
	r.mu.Lock()
	defer r.mu.Unlock()
	fed, rec := ondemand.Fed{Names: make(map[ondemand.Watcher][]hostname.Name)}, r.records[key]
	if rec == nil {
		return fed
	}
	if key.Kind == model.KindSite {
		for t := range rec.tables {
			fed.Tables = append(fed.Tables, t.name)
		}
		if !rec.reshaped {
			return fed
		}
	}
	for h := range rec.feeds.all {
		for _, w := range h.watchers {
			fed.Names[w] = append(fed.Names[w], h.name)
		}
	}
	return fed
}

// Unsurveyed returns the shared wildcards in use whose [model.Survey] is not over.
func (r *Router) Unsurveyed() (wildcards []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for h := range r.unsurveyed {
		wildcards = append(wildcards, h.name.String())
	}
	return wildcards
}
