package ondemand_test

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// So that the transcripts do not follow the measurements.
const (
	hostCost, secretCost, clusterCost = 8000, 8000, 40_000
	linger                            = 30 * time.Second
)

// site renders a site from a description such as "a+b/v2": it splits requests between
// origins a and b, and the rest tells apart sites with the same origins. An origin
// written "a@2" has a second address, and "a@0" none.
func site(description string) *render.Site {
	origins, variant, _ := strings.Cut(description, "/")
	config := &shinglev1.SiteConfig{
		Origins:         make(map[string]*shinglev1.Origin),
		Routes:          []*shinglev1.Route{{}},
		ResponseHeaders: &shinglev1.HeaderChanges{Set: map[string]string{"variant": variant}},
	}
	addresses := make(map[string][]netip.Addr)
	for text := range strings.SplitSeq(origins, "+") {
		name, address, _ := strings.Cut(text+"@1", "@")
		config.Origins[name] = &shinglev1.Origin{Url: "http://" + name + ".example"}
		config.Routes[0].Split = append(config.Routes[0].Split, &shinglev1.WeightedOrigin{Origin: name, Weight: 1})
		if address[0] != '0' {
			addresses[name+".example"] = []netip.Addr{netip.MustParseAddr("192.0.2." + address[:1])}
		}
	}
	s := render.NewSite(config, render.Network{Addresses: addresses})
	s.Linger = linger
	s.Host.Cost += hostCost - s.For(label).Cost
	for _, c := range s.Clusters {
		c.Cost = clusterCost
	}
	return s
}

func secret(label string) *render.Resource {
	s := render.Secret(certs.Bundle{Leaf: []byte(label), Key: certs.Key(label)})
	s.Cost = secretCost
	return s
}

func at(revision int) model.Position { return model.Position{Epoch: 1, Revision: int64(revision)} }

var label = render.NewLabel("acme", 1, nil)

// served returns an entry whose site is named for its description. One with "raw" in that is untried.
func served(siteDescription, secretLabel string, revision int) delta.Entry {
	return delta.Entry{
		Known: true, Site: site(siteDescription), Label: label, Secret: secret(secretLabel), Position: at(revision), Located: uint64(revision),
		From: delta.Provenance{
			Site:    model.Version{Key: model.Key{Kind: model.KindSite, ID: siteDescription}, Number: 1},
			Untried: strings.Contains(siteDescription, "raw"),
		},
	}
}

// roomFor returns a budget that holds n names of one site, and not another secret.
func roomFor(n int) int64 { return clusterCost + int64(n)*(hostCost+secretCost) + secretCost/2 }

// A source is a table of entries, in which a name is absent unless it is set. It panics
// if a watcher's contract is broken.
type source struct {
	mu       sync.Mutex
	entries  map[hostname.Name]delta.Entry
	watchers []*watcher
	// fallbacks has the last good versions, by the sites that they stand in for.
	fallbacks map[model.Version]delta.Entry
	prospects map[hostname.Name]delta.Prospect
	// afterLookup, if set, may change the entry that has just been looked up.
	afterLookup func(hostname.Name)
	// fetching, if set, stands in for the wait for the shards.
	fetching func(context.Context)
}

func newSource() *source {
	return &source{
		entries:   make(map[hostname.Name]delta.Entry),
		fallbacks: make(map[model.Version]delta.Entry),
		prospects: make(map[hostname.Name]delta.Prospect),
	}
}

func (s *source) set(name string, entry delta.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	host := hostname.MustParse(name)
	entry.From.Domain = model.Version{Key: model.DomainKey(host), Number: 1}
	entry.From.Lender = entry.From.Domain
	s.entries[host] = entry
	for _, w := range s.watchers {
		if w.watched[host] {
			w.changed[host] = true
			select {
			case w.wake <- struct{}{}:
			default:
			}
		}
	}
}

func (s *source) entry(name hostname.Name) delta.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if entry, ok := s.entries[name]; ok {
		return entry
	}
	return delta.Entry{Known: true}
}

func (s *source) NewWatcher() ondemand.Watcher {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &watcher{source: s, watched: map[hostname.Name]bool{}, changed: map[hostname.Name]bool{}, wake: make(chan struct{}, 1)}
	s.watchers = append(s.watchers, w)
	return w
}

func (*source) Sync(ctx context.Context, _ model.Position) error { return ctx.Err() }

func (*source) CatchUp(context.Context, model.Position, time.Duration) (func(hostname.Name) bool, bool) {
	return nil, true
}

func (s *source) Fetched(ctx context.Context) {
	if s.fetching != nil {
		s.fetching(ctx)
	}
}

func (s *source) FedBy(key model.Key) map[ondemand.Watcher][]hostname.Name {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := make(map[ondemand.Watcher][]hostname.Name)
	for _, w := range s.watchers {
		if name := hostname.MustParse(key.ID); w.watched[name] {
			names[w] = []hostname.Name{name}
		}
	}
	return names
}

// watched returns the names that any watcher has, once for each.
func (s *source) watched() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watchers {
		for name := range w.watched {
			names = append(names, name.String())
		}
	}
	slices.Sort(names)
	return names
}

type watcher struct {
	source           *source
	watched, changed map[hostname.Name]bool
	wake             chan struct{}
}

func (w *watcher) expect(name hostname.Name, watched bool, call string, then func()) {
	w.source.mu.Lock()
	defer w.source.mu.Unlock()
	if w.watched[name] != watched {
		panic(fmt.Sprintf("%s(%s) while watched is %v", call, name, !watched))
	}
	then()
}

func (w *watcher) Watch(name hostname.Name) {
	w.expect(name, false, "Watch", func() { w.watched[name] = true })
}

func (w *watcher) Unwatch(name hostname.Name) {
	w.expect(name, true, "Unwatch", func() { delete(w.watched, name) })
}

func (w *watcher) Lookup(name hostname.Name) delta.Entry {
	w.expect(name, true, "Lookup", func() {})
	if w.source.afterLookup != nil {
		defer w.source.afterLookup(name)
	}
	return w.source.entry(name)
}

func (w *watcher) Fallback(name hostname.Name) delta.Entry {
	w.expect(name, true, "Fallback", func() {})
	entry := w.source.entry(name)
	good, ok := w.source.fallbacks[entry.From.Site]
	if !ok {
		good = delta.Entry{Known: true, Site: render.Unavailable}
	}
	if entry.Site != nil {
		entry.Site, entry.From.Site, entry.From.Untried = good.Site, good.From.Site, false
	}
	return entry
}

func (w *watcher) Prospect(name hostname.Name) delta.Prospect {
	w.expect(name, true, "Prospect", func() {})
	if !w.source.entry(name).Known {
		return delta.Unreachable
	}
	return w.source.prospects[name]
}

func (w *watcher) Wake() <-chan struct{} { return w.wake }

func (w *watcher) Changed() []hostname.Name {
	w.source.mu.Lock()
	defer w.source.mu.Unlock()
	defer clear(w.changed)
	return slices.SortedFunc(maps.Keys(w.changed), hostname.Compare)
}

func (w *watcher) Moved() []string { return nil }

func (w *watcher) Locate(c render.Cluster, since uint64) (render.Cluster, uint64) { return c, since }
