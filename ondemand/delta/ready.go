package delta

import (
	"fmt"
	"maps"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Envoy's own idea of being ready survives a rejected listener and knows of no names. So
// the stream works it out, and writes it into the routes of the health listener. An Envoy
// that has been ready stays so, whatever becomes of Shingle.

// readiness is the state of those routes.
type readiness struct {
	wanted bool // Envoy has asked for them
	ready  bool
	sent   render.Hash
	lacks  []string // what those say
}

// readyMark is in the version of the routes that say yes, for a later stream to know them by.
const readyMark = 1

func (s *Stream) receiveHealth(held holdings) {
	v := parseVersion(held[render.HealthTable])
	s.readiness = readiness{wanted: true, ready: s.readiness.ready || v.mark == readyMark}
	if held[render.HealthTable] != "" {
		s.readiness.sent = v.hash
	}
	if s.readiness.ready {
		s.tellReadiness(nil)
	}
}

// checkReadiness tells an Envoy that is not ready what it lacks now.
func (s *Stream) checkReadiness() {
	if s.readiness.wanted && !s.readiness.ready {
		lacks := s.lacks()
		s.readiness.ready = len(lacks) == 0
		if s.readiness.ready || !slices.Equal(lacks, s.readiness.lacks) {
			s.readiness.lacks = lacks
			s.tellReadiness(lacks)
		}
	}
}

func (s *Stream) tellReadiness(lacks []string) {
	d := delivery{step: sendTables, name: render.HealthTable, body: render.Readiness(lacks), alone: true}
	if s.readiness.ready {
		d.mark = readyMark
	}
	if d.body.Hash != s.readiness.sent {
		s.readiness.sent = d.body.Hash
		s.outbox.add(d)
	}
}

func (s *Stream) lacks() (lacks []string) {
	for _, name := range slices.Sorted(maps.Keys(s.Listeners)) {
		switch v, answered := s.listening[name]; {
		case !answered:
			lacks = append(lacks, fmt.Sprintf("listener %s is not active yet", name))
		case !v.accepted:
			lacks = append(lacks, fmt.Sprintf("listener %s was rejected: %s", name, v.reason))
		}
	}
	if v, answered := s.listening[render.HTTPSListener]; answered && !v.accepted {
		return lacks // the tables and the names are that listener's, so they would only distract
	}
	if slices.ContainsFunc(s.tables, func(t table) bool { return !t.confirmed }) {
		lacks = append(lacks, "the route tables are not all open yet")
	}
	for _, name := range s.Settings.Required {
		if lack := s.lackOf(name); lack != "" {
			lacks = append(lacks, fmt.Sprintf("required name %s %s", name, lack))
		}
	}
	return lacks
}

// lackOf says what a required name lacks, if anything.
func (s *Stream) lackOf(name hostname.Name) string {
	h := s.find(name)
	if h == nil || h.secret(name.String()) == nil {
		return "has no certificate loaded; Envoy asks for it when it starts, or on a visit"
	}
	if v := h.vhost(h.home); v != nil && v.acked != 0 && h.secret(name.String()).acked != 0 {
		return ""
	}
	switch entry := s.Catalog.Lookup(name); {
	case !entry.Known:
		return "has not been looked up yet"
	case entry.Site == nil:
		return "is not served: it has no verified domain, or no certificate yet"
	case len(h.problems) > 0:
		return "was rejected: " + h.problems[0].reason
	}
	return "is loading"
}

// awaited reports whether sec is left unanswered for as long as it cannot be had. Envoy
// asks for a required name's once, when it starts, so a refusal would keep it from ever
// being ready. It has no visitors until then.
func (s *Stream) awaited(h *host, sec *secret) bool {
	return h.required && s.Settings.Health.IsValid() && !s.readiness.ready && sec.sent == 0 && sec.name == h.name.String()
}
