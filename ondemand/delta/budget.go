package delta

import (
	"container/list"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const (
	// An eviction step is this many names or resources, and two more for each that has been
	// loaded since the last. Envoy rebuilds a table for each host that goes, and visitors'
	// answers wait behind that.
	evictionStep = 16
	// evictionPause follows a step in which nothing could go.
	evictionPause = 100 * time.Millisecond
	// clusterMercy is the least that a cluster lingers, however short the room.
	clusterMercy = time.Second
)

// A budget counts what Envoy holds, or will once it has accepted all that is in flight.
type budget struct {
	spent int64
	// These two parts of spent may each take an eighth of the budget. Past that, they are evicted first.
	lingering int64 // by clusters that no routes name
	extra     int64 // by extras

	// extras are the further copies that a visitor can make of any name without end: its
	// secret in other spellings, and its host in other tables. They go oldest first, however
	// hot the name.
	extras    list.List
	lingerers list.List // the clusters, oldest first

	loads  int // since the last step
	paused time.Time
}

// An extra is an element of [budget.extras].
type extra struct {
	host *host
	slot *slot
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

func (s *Stream) share() int64 { return s.Settings.Budget / 8 }

// swamped reports whether eviction has fallen far behind.
func (s *Stream) swamped() bool {
	return s.budget.spent > s.Settings.Budget+s.share() || s.budget.extra > 2*s.share()
}

// evictionDue returns when there is next something to evict, and false for never.
func (s *Stream) evictionDue() (time.Time, bool) {
	if s.outbox.unanswered[eviction] >= evictionStep {
		return time.Time{}, false // Envoy's answer will bring a Flush
	}
	if s.budget.spent > s.Settings.Budget || s.budget.extra > s.share() {
		return timeutil.Later(s.now, s.budget.paused), true
	}
	if t, due := s.stages.idlest(); t != nil {
		return timeutil.Later(due, s.budget.paused), true
	}
	return time.Time{}, false
}

// evict takes one step towards the budget, or failing that, lets go of idle names.
func (s *Stream) evict() {
	b, target := &s.budget, s.Settings.Budget
	if s.now.Before(b.paused) {
		return
	}
	steps := 2 * b.loads
	if s.outbox.unanswered[eviction] < evictionStep {
		steps += evictionStep
	}
	b.loads = 0
	if b.spent > target {
		target -= target / 512 // so that a few share each response
	}

	evicted := false
	for range steps {
		ok, more := s.evictOne(target)
		evicted = evicted || ok
		if !more {
			break
		}
	}
	if due, ok := s.evictionDue(); ok && !evicted && !s.now.Before(due) {
		b.paused = s.now.Add(evictionPause)
	}
}

// evictOne reports whether it evicted or probed something, and whether there was anything
// to try.
func (s *Stream) evictOne(target int64) (evicted, tried bool) {
	b := &s.budget
	if b.extra > s.share() {
		return s.evictExtra(b.extras.Front().Value.(extra)), true
	}
	// No name makes way for these, as that would only add to them.
	excess := max(0, b.lingering-s.share())
	if excess > 0 && b.spent > target {
		if c := b.lingerers.Front().Value.(*cluster); c.inFlight == 0 && s.now.Sub(c.rested) >= clusterMercy {
			s.dropCluster(c)
			return true, true
		}
	}
	if t := s.stages.victim(); t != nil && b.spent-excess > target {
		return s.demote(s.unpack(t), true), true
	}
	if t, due := s.stages.idlest(); t != nil && !s.now.Before(due) {
		return s.demote(s.unpack(t), false), true
	}
	return false, false
}

// evictExtra evicts e, or if it cannot, gives it another turn.
func (s *Stream) evictExtra(e extra) bool {
	h := e.host
	s.budget.extras.MoveToBack(e.slot.place)
	if e.slot.inFlight > 0 || e.slot.owed {
		return false
	}
	// While the name is watched, the catalog can give it again by itself.
	prospect := Fetchable
	if h.holdings() == 1 {
		prospect = s.Catalog.Prospect(h.name)
	}
	for _, v := range h.vhosts {
		if &v.slot == e.slot {
			return s.evictVHost(h, v, prospect)
		}
	}
	if prospect == Unreachable {
		return false
	}
	s.evictSecret(h, h.secret(e.slot.name))
	return true
}

func (s *Stream) evictSecret(h *host, sec *secret) {
	s.tally[EvictedSecrets]++
	s.removeSecret(h, sec, evictSecrets)
}

// evictVHost reports false if v has to stay for now.
func (s *Stream) evictVHost(h *host, v *vhost, prospect Prospect) bool {
	r := v.routes
	switch {
	case v.sent == 0:
		return true
	case prospect == Unreachable, prospect == OriginsInDoubt && r.lastOfItsAddresses():
		return false
	case v.asked && !s.forget(v.table, s.swamped()):
		return false
	}
	s.tally[EvictedHosts]++
	s.withdraw(h, v)
	return true
}
