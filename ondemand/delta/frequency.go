package delta

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/recent"
)

// Envoy does not say which names it uses. So a name is probed: its secret is evicted, which
// costs its next handshake one round trip and no table. If it is asked for again its frequency
// rises, and it is left alone for twice as long. If not, its virtual hosts go.
//
// When room is short, names of frequency zero make way for each other, so a crawl passes
// through without touching the rest.

const (
	// maxFrequency keeps a name that has fallen out of use for 8 idle timeouts at most.
	maxFrequency = 4
	// minGhosts is how many evicted names are remembered at least.
	minGhosts = 1024
)

// A stage is how far a name is from being evicted.
type stage uint8

const (
	offStage stage = iota // it cannot be
	probed
	cool
	hot
)

// stages has the names that Envoy holds and may lose, each by when it counts as idle.
type stages struct {
	in [hot + 1]timerHeap[*packedHost]
	// ghosts has the frequency that a name gets if it comes back soon after making way. A probe
	// is short when room is, and a name that is only used over open connections has no
	// secret to probe.
	ghosts recent.Map[hostname.Name, uint8]
}

func (st *stages) size() int { return st.in[cool].Len() + st.in[hot].Len() + st.in[probed].Len() }

// victim returns the name that is to make way next, or nil if there is none.
func (st *stages) victim() *packedHost {
	from := hot
	switch n := st.size(); {
	case st.in[probed].Len() > n/8, st.in[probed].Len() == n:
		from = probed
	case st.in[cool].Len() > n/16, st.in[hot].Len() == 0:
		from = cool
	}
	t, _ := st.in[from].first()
	return t
}

// idlest returns the name that is next to count as idle, and when, or nil if there is none.
func (st *stages) idlest() (idlest *packedHost, when time.Time) {
	for i := range st.in {
		if t, due := st.in[i].first(); t != nil && (idlest == nil || due.Before(when)) {
			idlest, when = t, due
		}
	}
	return idlest, when
}

func (st *stages) leave(t *packedHost) {
	st.in[t.stage].remove(t)
	t.stage = offStage
}

func (s *Stream) enter(h *host, to stage) {
	wait := s.Settings.IdleTimeout / 2 // before the probe, and again after
	if to == hot {
		wait *= time.Duration(1) << h.frequency
	}
	s.stages.leave(h.packedHost)
	h.stage = to
	s.stages.in[to].set(h.packedHost, s.now.Add(wait))
}

// enrol starts h's time as a name that Envoy holds.
func (s *Stream) enrol(h *host) {
	switch {
	case h.required:
	case h.frequency > 0:
		s.enter(h, hot)
	default:
		s.enter(h, cool)
	}
}

// warm raises h's frequency, if that is lower.
func (s *Stream) warm(h *host, frequency uint8) {
	frequency = min(frequency, maxFrequency)
	if frequency > h.frequency {
		h.frequency = frequency
		if h.stage != offStage {
			s.enrol(h)
		}
	}
}

// demand notes that a visitor has come for h, before it is given a slot for that.
func (s *Stream) demand(h *host) {
	switch {
	case h.stage == offStage:
		s.warm(h, s.stages.ghosts.Get(h.name))
	case len(h.secrets) == 0: // it has been probed, perhaps by an earlier stream
		s.warm(h, h.frequency+1)
		s.enrol(h)
	}
}

// demote probes h, or if it has been, evicts it. It reports false if h cannot go now,
// and then gives it another turn.
func (s *Stream) demote(h *host, forRoom bool) bool {
	prospect := s.Catalog.Prospect(h.name)
	if prospect == Unreachable || h.blocked || h.waitedFor() || h.delivering() {
		s.enter(h, h.stage)
		return false
	}
	if h.stage != probed {
		for _, sec := range slices.Clone(h.secrets) {
			s.evictSecret(h, sec)
		}
		s.enter(h, probed)
		return true
	}

	for _, v := range h.vhosts {
		if !s.evictVHost(h, v, prospect) {
			s.enter(h, h.stage)
			return false
		}
	}
	s.stages.leave(h.packedHost)
	if forRoom {
		s.stages.ghosts.Limit = max(minGhosts, s.stages.size())
		s.stages.ghosts.Put(h.name, h.frequency+1)
	}
	return true
}

// delivering reports whether Envoy has yet to answer for anything that h has a slot for.
func (h *host) delivering() bool {
	return slices.ContainsFunc(h.secrets, func(sec *secret) bool { return sec.inFlight > 0 }) ||
		slices.ContainsFunc(h.vhosts, func(v *vhost) bool { return v.inFlight > 0 || v.suspect })
}
