package router

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	// staleBatch is how many hosts a step takes a change to. A tenant may feed tens of thousands,
	// and a cold name's answers should not wait for them all.
	staleBatch = 128
	// staleRest comes between batches, so that streams get the lock and a core. The change
	// still spreads ten times as fast as an Envoy can take it.
	staleRest = time.Millisecond
)

// step takes in the link's answers and refreshes a batch of stale hosts. It returns how many
// are left.
func (r *Router) step() int {
	r.draining.Lock()
	defer r.draining.Unlock()
	answers := r.link.Drain()

	r.mu.Lock()
	defer r.mu.Unlock()
	waiting := make(map[*host]struct{}) // for a first answer, and so perhaps with a visitor
	for _, answer := range answers {
		rec := r.records[answer.Key]
		if rec == nil {
			continue
		}
		first := !rec.known
		if !r.learn(rec, answer) {
			continue
		}
		for h := range rec.feeds.all {
			if first {
				waiting[h] = struct{}{}
			} else {
				r.markStale(h)
			}
		}
	}
	for h := range waiting {
		r.refresh(h)
	}
	r.refreshStale()
	return len(r.stale)
}

func (r *Router) markStale(h *host) {
	if !h.stale {
		h.stale, r.stale = true, append(r.stale, h)
	}
}

func (r *Router) refreshStale() {
	batch := r.stale[:min(len(r.stale), staleBatch)]
	for _, h := range batch {
		h.stale = false
		if r.hosts[h.name] == h {
			r.refresh(h)
		}
	}
	clear(batch)
	r.stale = r.stale[len(batch):]
	if len(r.stale) == 0 {
		r.stale = nil
	} else {
		wake.Signal(r.behind)
	}
}

// drain returns once the answers that the link has now have reached every host that they
// feed. Those that come meanwhile do not prolong it.
func (r *Router) drain() {
	for left := r.step(); left > 0; {
		time.Sleep(staleRest)
		left = min(left-staleBatch, r.step())
	}
}

// current returns a watched host, refreshed ahead of its turn if it is stale.
func (r *Router) current(name hostname.Name) *host {
	h := r.hosts[name]
	if h.stale {
		r.refresh(h)
	}
	return h
}
