package router

import (
	"maps"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// A watcher is one stream's share of the router. It remembers which names have
// changed, not how, so a slow stream costs an entry per name at most.
type watcher struct {
	router *Router
	wake   chan struct{}

	// These are guarded by router.mu.
	watched int
	changed map[hostname.Name]struct{}
	tables  map[string]struct{}
	moved   map[string]struct{} // origins' names
}

// NewWatcher returns a watcher of no names. One that watches none needs no closing.
func (r *Router) NewWatcher() ondemand.Watcher {
	return &watcher{router: r, wake: make(chan struct{}, 1)}
}

func (w *watcher) Watch(name hostname.Name) {
	r := w.router
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.hosts[name]
	if h == nil {
		h = &host{name: name}
		r.hosts[name] = h
		r.refresh(h)
	}
	r.unlist(h)
	h.watchers = append(h.watchers, w)
	w.watched++
	if w.watched == 1 {
		r.watchers[w] = struct{}{}
	}
}

func (w *watcher) Unwatch(name hostname.Name) {
	r := w.router
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(w.changed, name)
	w.watched--
	if w.watched == 0 {
		delete(r.watchers, w)
	}
	h := r.hosts[name]
	h.watchers = slices.DeleteFunc(h.watchers, func(other *watcher) bool { return other == w })
	if len(h.watchers) == 0 {
		r.retire(h)
	}
}

func (w *watcher) Lookup(name hostname.Name) delta.Entry {
	w.router.mu.Lock()
	h := w.router.current(name)
	v, position := h.view, h.position()
	w.router.mu.Unlock()
	return v.render(position)
}

func (w *watcher) WatchTable(table string) {
	r := w.router
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tableWatchers[table] = append(r.tableWatchers[table], w)
}

func (w *watcher) UnwatchTable(table string) {
	r := w.router
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(w.tables, table)
	r.tableWatchers[table] = slices.DeleteFunc(r.tableWatchers[table], func(other *watcher) bool { return other == w })
	if len(r.tableWatchers[table]) == 0 {
		delete(r.tableWatchers, table)
	}
}

func (w *watcher) Routes(table string) delta.Routes { return w.router.routes(table, false) }

func (w *watcher) Fallback(table string) delta.Routes { return w.router.routes(table, true) }

func (w *watcher) Reads(name hostname.Name, partitions model.PartitionSet) bool {
	w.router.mu.Lock()
	defer w.router.mu.Unlock()
	return slices.ContainsFunc(w.router.current(name).inputs, func(input *record) bool {
		return !input.universal() && partitions.Has(input.key.Partition())
	})
}

func (w *watcher) Prospect(name hostname.Name) delta.Prospect {
	r := w.router
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.current(name)
	switch {
	case slices.ContainsFunc(h.inputs, func(input *record) bool { return !input.universal() && !r.link.Reachable(input.key.Partition()) }):
		return delta.Unreachable
	case h.table != nil && slices.ContainsFunc(h.table.lookups, (*lookup).inDoubt):
		return delta.OriginsInDoubt
	}
	return delta.Fetchable
}

func (w *watcher) Locate(c render.Cluster, since uint64) (render.Cluster, uint64) {
	if addresses, located := w.router.addresses(c); located > since {
		return c.At(addresses), located
	}
	return c, since
}

func (w *watcher) Wake() <-chan struct{} { return w.wake }

func (w *watcher) Changes() ondemand.Changes {
	w.router.mu.Lock()
	changed, tables, moved := w.changed, w.tables, w.moved
	w.changed, w.tables, w.moved = nil, nil, nil
	w.router.mu.Unlock()
	return ondemand.Changes{Names: slices.Collect(maps.Keys(changed)), Tables: slices.Sorted(maps.Keys(tables)), Moved: slices.Collect(maps.Keys(moved))}
}

func (w *watcher) mark(name hostname.Name) { markIn(w, &w.changed, name) }
func (w *watcher) markTable(table string)  { markIn(w, &w.tables, table) }
func (w *watcher) markMoved(name string)   { markIn(w, &w.moved, name) }

func markIn[K comparable](w *watcher, set *map[K]struct{}, key K) {
	if *set == nil {
		*set = make(map[K]struct{})
	}
	(*set)[key] = struct{}{}
	wake.Signal(w.wake)
}
