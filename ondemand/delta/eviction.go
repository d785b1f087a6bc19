package delta

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/recent"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// Envoy does not say which names it uses. So a name is probed: what its next visitor needs first
// is evicted, which costs that visitor one round trip. If the name is asked for again its frequency
// rises, and it is left alone for twice as long. If not, the rest of it goes.
//
// When room is short, names of frequency zero make way for each other, so a crawl passes
// through without touching the rest.

const (
	// maxFrequency keeps a name that has fallen out of use for 8 idle timeouts at most.
	maxFrequency = 4
	// minGhosts is how many evicted names are remembered at least.
	minGhosts = 1024
	// An eviction step is this many names or resources, and two more for each that has been
	// loaded since the last. Envoy rebuilds a bucket for each stub that goes, and visitors'
	// answers wait behind that.
	evictionStep = 16
	// evictionPause follows a step in which nothing could go.
	evictionPause = 100 * time.Millisecond
	// clusterMercy is the least that an idle cluster stays, however short the room.
	clusterMercy = time.Second
)

// A stage is how far a name is from being evicted.
type stage uint8

const (
	offStage stage = iota // it cannot be
	probed
	cool
	hot
)

func stageFor(frequency uint8) stage {
	if frequency > 0 {
		return hot
	}
	return cool
}

// An evictor keeps Envoy within its budget, and lets go of the names that are not in use.
type evictor struct {
	s *Stream
	// in has the names of each stage, by when they count as idle.
	in [hot + 1]timerHeap[*packedHost]
	// ghosts has the frequency that a name gets if it comes back soon after making way, as a probe
	// is short when room is.
	ghosts recent.Map[hostname.Name, uint8]
	paused time.Time
}

func (e *evictor) size() int { return e.in[cool].Len() + e.in[hot].Len() + e.in[probed].Len() }

// share is the part of the budget that extras may take, and so may idle clusters. Past that, they go first.
func (e *evictor) share() int64 { return e.s.Settings.Budget / 8 }

// probeTime is how long a name waits to be probed at least, and how long it then has to come back.
func (e *evictor) probeTime() time.Duration { return e.s.Settings.IdleTimeout / 2 }

func (e *evictor) leave(h *host) {
	e.in[h.stage].remove(h.packedHost)
	h.stage = offStage
}

func (e *evictor) enter(h *host, to stage) {
	wait := e.probeTime()
	if to == hot {
		wait <<= h.frequency
	}
	e.leave(h)
	h.stage = to
	e.in[to].set(h.packedHost, e.s.now.Add(wait))
}

// enrol starts h's time as a name that Envoy holds.
func (e *evictor) enrol(h *host) {
	if !h.required {
		e.enter(h, stageFor(h.frequency))
	}
}

// warm raises h's frequency, if that is lower.
func (e *evictor) warm(h *host, frequency uint8) {
	frequency = min(frequency, maxFrequency)
	if frequency > h.frequency {
		h.frequency = frequency
		if h.stage != offStage {
			e.enrol(h)
		}
	}
}

// demand notes that a visitor has come for h, by a handshake or else by a request.
func (e *evictor) demand(h *host, handshake bool) {
	switch {
	case h.stage == offStage:
		e.warm(h, e.ghosts.Get(h.name))
	case h.stage == probed:
		e.s.chains.promote(h, e.probeTime()-e.in[probed].dueOf(h.packedHost).Sub(e.s.now))
		fallthrough
	case handshake && len(h.secrets) == 0: // an earlier stream has probed it
		e.warm(h, h.frequency+1)
		e.enrol(h)
	}
}

// due returns when there is next something to evict, or zero.
func (e *evictor) due() time.Time {
	s := e.s
	if s.outbox.unanswered[eviction] >= evictionStep {
		return time.Time{} // Envoy's answer will bring a Flush
	}
	if s.budget.spent > s.Settings.Budget || s.budget.extra > e.share() {
		return timeutil.Later(s.now, e.paused)
	}
	if t, due := e.idlest(); t != nil {
		return timeutil.Later(due, e.paused)
	}
	return time.Time{}
}

// step takes one step towards the budget, or failing that, lets go of idle names.
func (e *evictor) step() {
	s, target := e.s, e.s.Settings.Budget
	if s.now.Before(e.paused) {
		return
	}
	steps := 2 * s.budget.loads
	if s.outbox.unanswered[eviction] < evictionStep {
		steps += evictionStep
	}
	s.budget.loads = 0
	if s.budget.spent > target {
		target -= target / 512 // so that a few share each response
	}

	evicted := false
	for range steps {
		ok, more := e.evictOne(target)
		evicted = evicted || ok
		if !more {
			break
		}
	}
	if due := e.due(); !due.IsZero() && !evicted && !s.now.Before(due) {
		e.paused = s.now.Add(evictionPause)
	}
}

// evictOne reports whether it evicted or probed something, and whether there was anything
// to try.
func (e *evictor) evictOne(target int64) (evicted, tried bool) {
	s, b := e.s, &e.s.budget
	if b.extra > e.share() {
		return e.evictExtra(b.extras.Front().Value.(extra)), true
	}
	// No name makes way for idle clusters, as that would only add to them.
	excess := max(0, s.clusters.idleCost-e.share())
	if excess > 0 && b.spent > target {
		if c := s.clusters.spare(); c.inFlight == 0 && s.now.Sub(c.rested) >= clusterMercy {
			s.clusters.drop(c)
			return true, true
		}
	}
	if t := e.victim(); t != nil && b.spent-excess > target {
		return e.demote(s.unpack(t), true), true
	}
	if t, due := e.idlest(); t != nil && !s.now.Before(due) {
		return e.demote(s.unpack(t), false), true
	}
	return false, false
}

// victim returns the name that is to make way next, or nil if there is none.
func (e *evictor) victim() *packedHost {
	from := hot
	switch n := e.size(); {
	case e.in[probed].Len() > n/8, e.in[probed].Len() == n:
		from = probed
	case e.in[cool].Len() > n/16, e.in[hot].Len() == 0:
		from = cool
	}
	t, _ := e.in[from].first()
	return t
}

// idlest returns the name that is next to count as idle, and when, or nil if there is none.
func (e *evictor) idlest() (idlest *packedHost, when time.Time) {
	for i := range e.in {
		if t, due := e.in[i].first(); t != nil && (idlest == nil || due.Before(when)) {
			idlest, when = t, due
		}
	}
	return idlest, when
}

// evictExtra evicts x, or if it cannot, gives it another turn.
func (e *evictor) evictExtra(x extra) bool {
	s := e.s
	s.budget.extras.MoveToBack(x.secret.place)
	// While anything else keeps the name watched, the catalog can give it again by itself.
	if x.secret.inFlight > 0 || x.secret.owed || x.host.holdings() == 1 && s.Catalog.Prospect(x.host.name) == Unreachable {
		return false
	}
	e.evictSecret(x.host, x.secret)
	return true
}

// demote probes h, or if it has been, evicts it. It reports false if h cannot go now,
// and then gives it another turn.
func (e *evictor) demote(h *host, forRoom bool) bool {
	s := e.s
	if e.mustStay(h) {
		e.enter(h, h.stage)
		return false
	}
	if h.stage != probed {
		// A visitor whose handshake asks for nothing is noticed only by a miss.
		if len(h.secrets) == 0 || s.chains.serve(h) {
			e.evictStub(h)
		}
		for _, sec := range slices.Clone(h.secrets) {
			e.evictSecret(h, sec)
		}
		e.enter(h, probed)
		return true
	}

	e.evictStub(h)
	e.leave(h)
	s.bind(h, nil) // now, so that the budget has the room at once
	s.tables.dropUnheld()
	s.chains.demote(h)
	if forRoom {
		e.ghosts.Limit = max(minGhosts, e.size())
		e.ghosts.Put(h.name, h.frequency+1)
	}
	s.prune(h)
	return true
}

func (e *evictor) mustStay(h *host) bool {
	if h.blocked || h.waitedFor() || h.stub.inFlight > 0 && h.stub.sent != 0 || h.stub.suspect ||
		slices.ContainsFunc(h.secrets, func(sec *secret) bool { return sec.inFlight > 0 }) {
		return true
	}
	switch e.s.Catalog.Prospect(h.name) {
	case Unreachable:
		return true
	case OriginsInDoubt:
		return h.stage == probed && h.table != nil && h.table.holds == 1 && h.table.clusters.hasAddresses()
	default:
		return false
	}
}

func (e *evictor) evictSecret(h *host, sec *secret) {
	e.s.tally[EvictedSecrets]++
	e.s.removeSecret(h, sec, evictSecrets)
}

func (e *evictor) evictStub(h *host) {
	if h.stub.sent != 0 {
		e.s.tally[EvictedHosts]++
		e.s.removeStub(h)
	}
}
