package replicas

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// isolationGrace outlasts a link that is made again, and the first moments of an election.
	isolationGrace = 2 * time.Second
	// linkPatience is how long a router that starts with an old copy of every partition waits
	// for the shards that may have a newer one.
	linkPatience = time.Second
)

// A reach follows how far a router has been cut off, and for how long.
type reach struct {
	isolation model.Isolation
	inTouch   time.Time // when the router was last not cut off; zero if it always has been
	partial   time.Time // when some partition last had no replica
	complete  chan struct{}
}

// update takes in whether some partition has no replica that answers, and whether a shard
// that cannot be reached may have something newer.
func (r *reach) update(unheld, cutOff bool, now time.Time) {
	if !cutOff {
		r.inTouch = now
	}
	if unheld {
		r.partial = now
	}
	switch {
	case now.Sub(r.inTouch) < isolationGrace:
		r.isolation = model.InTouch
	case unheld:
		r.isolation = model.IsolatedPartial
	default:
		r.isolation = model.IsolatedStale
	}
	if !unheld && (!cutOff || now.Sub(r.partial) >= linkPatience) {
		latch(r.complete)
	}
}

// Isolation says whether another router may have newer data than this one can get.
func (h *Client) Isolation() model.Isolation {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reach.isolation
}

// missesAShard reports whether a shard that may be running does not answer. The roster says
// which have stopped, but only a shard that follows etcd has one that is current. h.mu is held.
func (h *Client) missesAShard() bool {
	answering, current := make(map[string]bool), false
	for p := range h.peers {
		if p.responsive {
			answering[p.status.GetId()], current = true, current || p.following
		}
	}
	for _, m := range h.roster.GetMembers() {
		if !answering[m.GetId()] && (m.Active() || !current) {
			return true
		}
	}
	return len(answering) == 0
}
