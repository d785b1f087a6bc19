package delta

import (
	"container/list"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
)

// A slot is one resource of one Envoy.
type slot struct {
	name string
	// sent is what Envoy has if it accepts all that is in flight, and acked what it
	// has if it accepts none of it. Zero is nothing.
	sent, acked render.Hash
	inFlight    int
	// owed says that Envoy has subscribed and a visitor is waiting. It must be
	// answered, even with what we believe it has.
	owed bool
	// suspect says that it was in a response that Envoy rejected as a whole, and is
	// to be sent alone to find out whether it was at fault.
	suspect bool
	// inherited says that it held something when the stream began. See [Stream.Inherited].
	inherited bool

	cost  int64
	extra bool          // see [budget.extras]
	place *list.Element // among those, or for a cluster, the idle ones
}

// inherit notes what Envoy says that it has from an earlier stream, of h or of no host.
func (s *Stream) inherit(h *host, sl *slot, text string) version {
	v := parseVersion(text)
	sl.sent, sl.acked, sl.inherited = v.hash, v.hash, v.position != (model.Position{})
	s.lag.inherited = s.lag.inherited.Max(v.position)
	if h != nil {
		s.evictor.warm(h, uint8(min(v.mark, maxFrequency)))
	}
	return v
}

// send gives d to a slot of h, or of no host. When Envoy answers, the slot is
// put right, a rejection of d alone is remembered, and then after is called.
func (s *Stream) send(h *host, sl *slot, d delivery, after func(accepted bool)) {
	var sent content
	var cost int64
	if h != nil {
		sent.name, d.mark = h.name, int64(h.frequency)
	}
	if d.body != nil {
		sent.hash, cost = d.body.Hash, d.body.Cost
	}
	s.charge(h, sl, cost)
	owed := sl.owed && d.body != nil
	d.name, d.alone = sl.name, d.alone || sl.suspect
	sl.sent, sl.owed, sl.suspect = sent.hash, sl.owed && !owed, false
	sl.inFlight++

	d.done = func(v ack) {
		// A removal cannot be at fault, and there is nothing else to try.
		accepted := v.accepted || sent.hash == 0
		switch {
		case accepted:
			sl.acked = sent.hash
		case v.alone:
			s.rejections.add(sent, v.reason)
		default:
			sl.suspect = true
		}
		sl.owed = sl.owed || owed && !accepted
		sl.inFlight--
		if sl.inFlight == 0 {
			sl.sent = sl.acked
			if sl.sent == 0 && h != nil {
				s.charge(h, sl, 0)
			}
		}
		after(accepted)
	}
	s.outbox.add(d)
}
