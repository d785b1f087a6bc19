package delta

import "container/list"

// A budget counts what Envoy holds, or will once it has accepted all that is in flight.
type budget struct {
	spent int64
	// extras are the secrets in other spellings, which a visitor can make of any name without end.
	// They are in the order in which they came, and extra is their part of spent.
	extras list.List
	extra  int64
	loads  int // since the last step of eviction
}

// An extra is an element of [budget.extras].
type extra struct {
	host   *host
	secret *secret
}

// charge sets what a slot of h, or of no host, costs.
func (s *Stream) charge(h *host, sl *slot, cost int64) {
	b := &s.budget
	b.spent += cost - sl.cost
	if sl.extra {
		b.extra += cost - sl.cost
		switch {
		case cost > 0 && sl.place == nil:
			sl.place = b.extras.PushBack(extra{h, sl})
		case cost == 0 && sl.place != nil:
			b.extras.Remove(sl.place)
			sl.place = nil
		}
	}
	if sl.cost == 0 && cost > 0 {
		b.loads++
	}
	sl.cost = cost
}

// Spent returns how many bytes of its budget Envoy is using.
func (s *Stream) Spent() int64 { return s.budget.spent }
