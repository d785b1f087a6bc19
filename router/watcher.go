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
	now := lastGood{h.view, h.position(), h.serial}
	w.router.mu.Unlock()

	entry, ok := now.view.render(now.position)
	if ok && entry.Site == nil {
		return entry
	}
	w.router.mu.Lock()
	defer w.router.mu.Unlock()
	if !ok {
		return h.good.insteadOf(now.view, now.position)
	}
	if now.serial >= h.good.serial {
		h.good = now
	}
	return entry
}

func (w *watcher) Fallback(name hostname.Name) delta.Entry {
	w.router.mu.Lock()
	h := w.router.current(name)
	for _, input := range h.inputs {
		if input.key.Kind == model.KindSite && !input.rejected {
			input.rejected = true
			w.router.relocate(input)
			w.router.refresh(h) // ahead of its turn
			break
		}
	}
	v, position := h.view, h.position()
	w.router.mu.Unlock()

	if v.site != nil && v.fallback == nil {
		return delta.Entry{}
	}
	v.site = v.fallback
	entry, ok := v.render(position)
	if !ok {
		v.site = unavailable
		entry, _ = v.render(position)
	}
	return entry
}

func (w *watcher) Prospect(name hostname.Name) delta.Prospect {
	r := w.router
	r.mu.Lock()
	defer r.mu.Unlock()
	prospect := delta.Fetchable
	for _, input := range r.current(name).inputs {
		if !r.link.Reachable(input.key.Partition()) {
			return delta.Unreachable
		}
		if input.key.Kind == model.KindSite && slices.ContainsFunc(input.lookups, (*lookup).inDoubt) {
			prospect = delta.OriginsInDoubt
		}
	}
	return prospect
}

func (w *watcher) Locate(c render.Cluster, since uint64) (render.Cluster, uint64) {
	if addresses, located := w.router.addresses(c); located > since {
		return c.At(addresses), located
	}
	return c, since
}

func (w *watcher) Wake() <-chan struct{} { return w.wake }

func (w *watcher) Changed() []hostname.Name {
	w.router.mu.Lock()
	changed := w.changed
	w.changed = nil
	w.router.mu.Unlock()
	return slices.Collect(maps.Keys(changed))
}

func (w *watcher) Moved() []string {
	w.router.mu.Lock()
	moved := w.moved
	w.moved = nil
	w.router.mu.Unlock()
	return slices.Collect(maps.Keys(moved))
}

func (w *watcher) markMoved(name string) {
	if w.moved == nil {
		w.moved = make(map[string]struct{})
	}
	w.moved[name] = struct{}{}
	wake.Signal(w.wake)
}

func (w *watcher) mark(name hostname.Name) {
	if w.changed == nil {
		w.changed = make(map[hostname.Name]struct{})
	}
	w.changed[name] = struct{}{}
	wake.Signal(w.wake)
}
