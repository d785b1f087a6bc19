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
	s      *Stream
	wanted bool // Envoy has asked for them
	ready  bool
	sent   render.Hash
	told   []string // what those say that it lacks
}

// readyMark is in the version of the routes that say yes, for a later stream to know them by.
const readyMark = 1

// receive takes a subscription, and the version that Envoy holds, if any.
func (r *readiness) receive(held string) {
	v := parseVersion(held)
	r.wanted, r.ready, r.sent, r.told = true, r.ready || v.mark == readyMark, v.hash, nil
	if r.ready {
		r.tell(nil)
	}
}

// check tells an Envoy that is not ready what it lacks now.
func (r *readiness) check() {
	if r.wanted && !r.ready {
		lacks := r.lacks()
		r.ready = len(lacks) == 0
		if r.ready || !slices.Equal(lacks, r.told) {
			r.told = lacks
			r.tell(lacks)
		}
	}
}

func (r *readiness) tell(lacks []string) {
	d := delivery{step: tellReadiness, name: render.HealthTable, body: render.Readiness(lacks), alone: true}
	if r.ready {
		d.mark = readyMark
	}
	if d.body.Hash != r.sent {
		r.sent = d.body.Hash
		r.s.outbox.add(d)
	}
}

func (r *readiness) lacks() (lacks []string) {
	s := r.s
	for _, name := range slices.Sorted(maps.Keys(s.frame.listeners)) {
		switch l := s.frame.listeners[name]; {
		case l.rejection != "":
			lacks = append(lacks, fmt.Sprintf("listener %s was rejected: %s", name, l.rejection))
		case !l.active:
			lacks = append(lacks, fmt.Sprintf("listener %s is not active yet", name))
		}
	}
	if s.frame.rejection() != "" {
		return lacks // the tables and the names are that listener's, so they would only distract
	}
	if !s.frame.open {
		lacks = append(lacks, "the route tables are not open yet")
	}
	if !s.preload.deadline.IsZero() {
		lacks = append(lacks, "the fleet's hot names are loading")
	}
	for _, name := range s.Settings.Required {
		if lack := r.lackOf(name); lack != "" {
			lacks = append(lacks, fmt.Sprintf("required name %s %s", name, lack))
		}
	}
	return lacks
}

// lackOf says what a required name lacks, if anything.
func (r *readiness) lackOf(name hostname.Name) string {
	h := r.s.find(name)
	if h == nil || h.secret(name.String()) == nil {
		return "has no certificate loaded; Envoy asks for it when it starts, or on a visit"
	}
	if h.stub.acked != 0 && h.table != nil && h.table.acked != 0 && h.secret(name.String()).acked != 0 {
		return ""
	}
	switch entry := r.s.Catalog.Lookup(name); {
	case !entry.Known:
		return "has not been looked up yet"
	case entry.Secret == nil:
		return "is not served: it has no verified domain, or no certificate yet"
	case len(h.problems) > 0:
		return "was rejected: " + h.problems[0].reason
	}
	return "is loading"
}

// awaits reports whether sec is left unanswered for as long as it cannot be had. Envoy
// asks for a required name's once, when it starts, so a refusal would keep it from ever
// being ready. It has no visitors until then.
func (r *readiness) awaits(h *host, sec *secret) bool {
	return h.required && r.s.Settings.Health.IsValid() && !r.ready && sec.sent == 0 && sec.name == h.name.String()
}
