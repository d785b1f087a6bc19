package ondemand_test

import (
	"cmp"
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
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// So that the transcripts do not follow the measurements.
const (
	tableCost, secretCost, clusterCost = 20_000, 8000, 40_000
	linger                             = 30 * time.Second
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
	s.Table.Cost, s.Raw = tableCost, strings.Contains(variant, "raw")
	for _, c := range s.Clusters {
		c.Cost = clusterCost
		if variant == "wide" { // only two make a batch
			c.Cost = 200 << 10
		}
	}
	return s
}

func secret(label string) *render.Resource {
	s := render.Secret(certs.Bundle{Leaf: []byte(label), Key: certs.Key(label)})
	s.Cost = secretCost
	return s
}

func at(revision int) model.Position { return model.Position{Epoch: 1, Revision: int64(revision)} }

var (
	label    = render.NewLabel("acme", 1, "", nil)
	stubCost = render.Stub("", render.OnlyHTTPS, label).Cost
)

func tableOf(siteID string) string { return "site-" + siteID }

// served returns an entry on a site, which until it is edited is what its id describes.
func served(siteID, secretLabel string, revision int) delta.Entry {
	return delta.Entry{Known: true, Table: tableOf(siteID), Label: label, Secret: secret(secretLabel), Position: at(revision)}
}

// routes returns a version of a site. One with "raw" in its description is untried.
func routes(siteID, description string, revision int) delta.Routes {
	return delta.Routes{
		Site: site(description), From: model.Version{Key: model.Key{Kind: model.KindSite, ID: siteID}, Number: int64(revision)},
		Untried: strings.Contains(description, "raw"), Oldest: at(revision), Position: at(revision), Generation: int64(revision), Located: uint64(revision),
	}
}

// roomFor returns a budget that holds n names of one site, and not another secret.
func roomFor(n int) int64 {
	return clusterCost + tableCost + int64(n)*(stubCost+secretCost) + secretCost/2
}

// A source is a table of entries, in which a name is absent unless it is set. It panics
// if a watcher's contract is broken.
type source struct {
	mu       sync.Mutex
	entries  map[hostname.Name]delta.Entry
	watchers []*watcher
	// These are by route table. Fallbacks are the last good versions.
	sites, fallbacks map[string]delta.Routes
	prospects        map[hostname.Name]delta.Prospect
	// afterLookup, if set, may change the entry that has just been looked up.
	afterLookup func(hostname.Name)
	// fetching, if set, stands in for the wait for the shards.
	fetching func(context.Context)
}

func newSource() *source {
	return &source{
		entries:   make(map[hostname.Name]delta.Entry),
		sites:     make(map[string]delta.Routes),
		fallbacks: make(map[string]delta.Routes),
		prospects: make(map[hostname.Name]delta.Prospect),
	}
}

func (s *source) set(name string, entry delta.Entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	host := hostname.MustParse(name)
	entry.Domain = model.Version{Key: model.DomainKey(host), Number: 1}
	entry.Lender = entry.Domain
	s.entries[host] = entry
	if id, ok := strings.CutPrefix(entry.Table, tableOf("")); ok {
		if _, defined := s.sites[entry.Table]; !defined {
			s.sites[entry.Table] = routes(id, id, 0)
		}
	}
	for _, w := range s.watchers {
		if w.watched[host] {
			w.changed[host] = true
			s.markTable(entry.Table)
			wake.Signal(w.wake)
		}
	}
}

func (s *source) edit(siteID string, version delta.Routes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sites[tableOf(siteID)] = version
	s.markTable(tableOf(siteID))
}

func (s *source) markTable(table string) {
	for _, w := range s.watchers {
		if w.tables[table] {
			w.edited[table] = true
			wake.Signal(w.wake)
		}
	}
}

// inUse reports whether some watched name has a route table, without which a router cannot tell what it holds.
func (s *source) inUse(table string) bool {
	for _, w := range s.watchers {
		for name := range w.watched {
			if s.entries[name].Table == table {
				return true
			}
		}
	}
	return false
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
	w := &watcher{
		source: s, watched: map[hostname.Name]bool{}, changed: map[hostname.Name]bool{}, wake: make(chan struct{}, 1),
		tables: map[string]bool{}, edited: map[string]bool{},
	}
	s.watchers = append(s.watchers, w)
	return w
}

func (*source) Sync(ctx context.Context, _ model.Position) error { return ctx.Err() }

func (*source) CatchUp(context.Context, model.Position, time.Duration) (behind model.PartitionSet) {
	return behind
}

func (s *source) Fetched(ctx context.Context) {
	if s.fetching != nil {
		s.fetching(ctx)
	}
}

func (s *source) FedBy(key model.Key) ondemand.Fed {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := make(map[ondemand.Watcher][]hostname.Name)
	for _, w := range s.watchers {
		if name := hostname.MustParse(key.ID); w.watched[name] {
			names[w] = []hostname.Name{name}
		}
	}
	return ondemand.Fed{Names: names}
}

// watched returns the names and route tables that any watcher has, once for each.
func (s *source) watched() (names []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watchers {
		for name := range w.watched {
			names = append(names, name.String())
		}
		names = slices.AppendSeq(names, maps.Keys(w.tables))
	}
	slices.Sort(names)
	return names
}

type watcher struct {
	source           *source
	watched, changed map[hostname.Name]bool
	tables, edited   map[string]bool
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
	w.expect(name, false, "Watch", func() {
		if table := w.source.entries[name].Table; !w.source.inUse(table) {
			w.source.markTable(table)
		}
		w.watched[name] = true
	})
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

func (w *watcher) watchTable(table string, watch bool) {
	w.source.mu.Lock()
	defer w.source.mu.Unlock()
	if w.tables[table] == watch {
		panic(fmt.Sprintf("watched is already %v for %s", watch, table))
	}
	w.tables[table] = true
	if !watch {
		delete(w.tables, table)
	}
}

func (w *watcher) WatchTable(table string)   { w.watchTable(table, true) }
func (w *watcher) UnwatchTable(table string) { w.watchTable(table, false) }

func (w *watcher) Routes(table string) delta.Routes {
	w.source.mu.Lock()
	defer w.source.mu.Unlock()
	if !w.source.inUse(table) {
		return delta.Routes{}
	}
	return w.source.sites[table]
}

func (w *watcher) Fallback(table string) delta.Routes {
	r, good := w.Routes(table), w.source.fallbacks[table]
	if r.Site != nil {
		r.Site, r.From, r.Untried = cmp.Or(good.Site, render.Unavailable), good.From, false
	}
	return r
}

func (*watcher) Reads(name hostname.Name, partitions model.PartitionSet) bool {
	return partitions.Has(model.DomainKey(name).Partition())
}

func (w *watcher) Prospect(name hostname.Name) delta.Prospect {
	w.expect(name, true, "Prospect", func() {})
	if !w.source.entry(name).Known {
		return delta.Unreachable
	}
	return w.source.prospects[name]
}

func (w *watcher) Wake() <-chan struct{} { return w.wake }

func (w *watcher) Changes() ondemand.Changes {
	w.source.mu.Lock()
	defer w.source.mu.Unlock()
	defer clear(w.changed)
	defer clear(w.edited)
	return ondemand.Changes{Names: slices.SortedFunc(maps.Keys(w.changed), hostname.Compare), Tables: sorted(w.edited)}
}

func (w *watcher) Locate(c render.Cluster, since uint64) (render.Cluster, uint64) { return c, since }
