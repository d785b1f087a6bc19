package delta

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/recent"
)

// Envoy does not say which names it uses. So a name is probed: its secret is evicted, which
// costs its next handshake one round trip and no table. If it is asked for again it gains
// heat, and is left alone for twice as long. If not, its hosts go.
//
// When room is short, names that have no heat make way for each other, so a crawl passes
// through without touching the rest.

const (
	// maxHeat keeps a name that has fallen out of use for 8 idle timeouts at most.
	maxHeat = 4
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
	in [hot + 1]agenda[*tenure]
	// ghosts has the heat that a name gets if it comes back soon after making way. A probe
	// is short when room is, and a name that is only used over open connections has no
	// secret to probe.
	ghosts recent.Map[hostname.Name, uint8]
}

func (st *stages) size() int { return st.in[cool].Len() + st.in[hot].Len() + st.in[probed].Len() }

// victim returns the name that is to make way next, or nil if there is none.
func (st *stages) victim() *tenure {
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
func (st *stages) idlest() (idlest *tenure, when time.Time) {
	for i := range st.in {
		if t, due := st.in[i].first(); t != nil && (idlest == nil || due.Before(when)) {
			idlest, when = t, due
		}
	}
	return idlest, when
}

func (st *stages) leave(t *tenure) {
	st.in[t.stage].remove(t)
	t.stage = offStage
}

func (s *Stream) enter(h *host, to stage) {
	wait := s.Settings.IdleTimeout / 2 // before the probe, and again after
	if to == hot {
		wait *= time.Duration(1) << h.heat
	}
	s.stages.leave(h.tenure)
	h.stage = to
	s.stages.in[to].set(h.tenure, s.now.Add(wait))
}

// enrol starts h's time as a name that Envoy holds.
func (s *Stream) enrol(h *host) {
	switch {
	case h.required:
	case h.heat > 0:
		s.enter(h, hot)
	default:
		s.enter(h, cool)
	}
}

// warm raises h's heat, if that is lower.
func (s *Stream) warm(h *host, heat uint8) {
	heat = min(heat, maxHeat)
	if heat > h.heat {
		h.heat = heat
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
		s.warm(h, h.heat+1)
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
	s.stages.leave(h.tenure)
	if forRoom {
		s.stages.ghosts.Limit = max(minGhosts, s.stages.size())
		s.stages.ghosts.Put(h.name, h.heat+1)
	}
	return true
}

// delivering reports whether Envoy has yet to answer for anything that h has a slot for.
func (h *host) delivering() bool {
	return slices.ContainsFunc(h.secrets, func(sec *secret) bool { return sec.inFlight > 0 }) ||
		slices.ContainsFunc(h.vhosts, func(v *vhost) bool { return v.inFlight > 0 || v.suspect })
}
