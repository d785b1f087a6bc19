package router

import "time"

// A name that is not served stays subscribed for a while after its last stream has let go.
// Asking for it again then costs no shard anything, and a new domain overrides it as any
// change would.
const (
	maxAbsences = 2048
	absenceLife = 20 * time.Second
)

// An absence is an element of Router.absent.
type absence struct {
	host  *host
	since time.Time
}

// retire lets go of a host that has no watchers, now or later.
func (r *Router) retire(h *host) {
	if h.view != notServed {
		r.drop(h)
		return
	}
	h.absence = r.absent.PushBack(absence{h, time.Now()})
	if r.absent.Len() > maxAbsences {
		r.drop(r.absent.Front().Value.(absence).host)
	}
}

// Sweep lets go of the absences that are old by now. Run calls it.
func (r *Router) Sweep(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.absent.Len() > 0 {
		oldest := r.absent.Front().Value.(absence)
		if now.Sub(oldest.since) < absenceLife {
			return
		}
		r.drop(oldest.host)
	}
}

func (r *Router) unlist(h *host) {
	if h.absence != nil {
		r.absent.Remove(h.absence)
		h.absence = nil
	}
}

func (r *Router) drop(h *host) {
	r.unlist(h)
	delete(r.hosts, h.name)
	delete(r.unsurveyed, h)
	r.give(h, nil)
	for _, input := range h.inputs {
		r.unsubscribe(input, h)
	}
}
