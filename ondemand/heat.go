package ondemand

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/recent"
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

// stages has the names that Envoy holds and may lose, each by when it counts as idle.
type stages struct {
	cool, hot, probed agenda[*host]
	// ghosts has the heat that a name gets if it comes back soon after making way. A probe
	// is short when room is, and a name that is only used over open connections has no
	// secret to probe.
	ghosts recent.Map[hostname.Name, uint8]
}

func (st *stages) size() int { return st.cool.Len() + st.hot.Len() + st.probed.Len() }

// victim returns the name that is to make way next, or nil if there is none.
func (st *stages) victim() *host {
	stage := &st.hot
	switch n := st.size(); {
	case st.probed.Len() > n/8, st.probed.Len() == n:
		stage = &st.probed
	case st.cool.Len() > n/16, st.hot.Len() == 0:
		stage = &st.cool
	}
	h, _ := stage.first()
	return h
}

// idlest returns the name that is next to count as idle, or nil if there is none.
func (st *stages) idlest() (idlest *host) {
	for _, stage := range []*agenda[*host]{&st.probed, &st.cool, &st.hot} {
		if h, ok := stage.first(); ok && (idlest == nil || h.due.Before(idlest.due)) {
			idlest = h
		}
	}
	return idlest
}

func (h *host) leaveStage() {
	if h.stage != nil {
		h.stage.remove(h)
		h.stage = nil
	}
}

func (s *Stream) enter(h *host, stage *agenda[*host]) {
	wait := s.Settings.IdleTimeout / 2 // before the probe, and again after
	if stage == &s.stages.hot {
		wait *= time.Duration(1) << h.heat
	}
	h.leaveStage()
	h.stage = stage
	stage.set(h, s.now.Add(wait))
}

// enrol starts h's time as a name that Envoy holds.
func (s *Stream) enrol(h *host) {
	switch {
	case h.required:
	case h.heat > 0:
		s.enter(h, &s.stages.hot)
	default:
		s.enter(h, &s.stages.cool)
	}
}

// warm raises h's heat, if that is lower.
func (s *Stream) warm(h *host, heat uint8) {
	if heat = min(heat, maxHeat); heat > h.heat {
		if h.heat = heat; h.stage != nil {
			s.enrol(h)
		}
	}
}

// demand notes that a visitor has come for h, before it is given a slot for that.
func (s *Stream) demand(h *host) {
	switch {
	case h.stage == nil:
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
	if h.stage != &s.stages.probed {
		for _, sec := range slices.Clone(h.secrets) {
			s.evictSecret(h, sec)
		}
		s.enter(h, &s.stages.probed)
		return true
	}

	for _, v := range h.vhosts {
		if !s.evictVHost(h, v, prospect) {
			s.enter(h, h.stage)
			return false
		}
	}
	h.leaveStage()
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
