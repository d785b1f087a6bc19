package delta

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// PreloadLimit is how long an Envoy's readiness waits for the fleet's hot names.
const PreloadLimit = 10 * time.Second

// preload loads [Config.Preload] into an Envoy that is starting.
type preload struct {
	s        *Stream
	names    []hostname.Name
	hosts    []*host   // those that have not been seen loaded
	deadline time.Time // zero unless it is under way
}

// plan takes as many names as fill about half of the budget, and returns those whose secrets are
// to be prefetched. Envoy drops a secret that it has not asked for.
func (p *preload) plan() (prefetch []string) {
	s := p.s
	const nameCost = 2 * render.MinSecretCost
	shared := make(map[hostname.Name]bool)
	for _, text := range s.Preload[:min(len(s.Preload), s.Settings.Preload, int(s.Settings.Budget/2/nameCost))] {
		if name, ok := parseChain(text); ok {
			p.names, shared[name] = append(p.names, name), name.IsWildcard()
		}
	}
	for _, name := range p.names {
		if wildcard, _ := name.Wildcard(); !name.IsWildcard() && !shared[wildcard] {
			prefetch = append(prefetch, name.String())
		}
	}
	slices.Sort(prefetch)
	return prefetch
}

func (p *preload) start() {
	s := p.s
	for _, name := range p.names {
		h := s.host(name)
		if h == nil {
			continue
		}
		h.preloading, h.blocked, p.hosts = true, true, append(p.hosts, h)
		if name.IsWildcard() {
			s.chains.share(name)
			continue
		}
		s.evictor.warm(h, 1)
		if p.prefetches(h) {
			s.chains.promote(h, s.Settings.IdleTimeout) // until some name is seen to be busier
		}
	}
	if len(p.hosts) > 0 {
		p.deadline = s.now.Add(PreloadLimit)
	}
	p.names = nil
}

func (p *preload) prefetches(h *host) bool {
	_, ok := slices.BinarySearch(p.s.frame.prefetch, h.name.String())
	return ok
}

// check lets go of the hosts that have loaded, or cannot, and of all once time is up.
func (p *preload) check() {
	if p.deadline.IsZero() {
		return
	}
	s, late := p.s, !p.s.now.Before(p.deadline)
	for len(p.hosts) > 0 && (late || p.loaded(p.hosts[0])) {
		h := shift(&p.hosts)
		h.preloading = false
		s.prune(h)
	}
	if late || len(p.hosts) == 0 && !s.chains.changed && s.chains.started(s.chains.sends) {
		p.deadline = time.Time{}
	}
}

func (p *preload) loaded(h *host) bool {
	if h.blocked || h.urgent || h.background || h.inFlight > 0 {
		return false
	}
	sec := h.secret(h.name.String())
	return h.stub.acked == 0 || len(h.problems) > 0 || !p.prefetches(h) || sec != nil && sec.acked != 0
}

// Hottest returns up to n of the names that Envoy uses most. Those with chains come first.
func (s *Stream) Hottest(n int) model.Heat {
	heat := make(model.Heat)
	for name, c := range s.chains.byName {
		if c.TCP {
			heat[name.String()] = 2 * maxFrequency
		}
	}
	for frequency := maxFrequency; frequency >= 0; frequency-- {
		// The end of a heap has mostly those that were loaded last.
		for _, t := range slices.Backward(s.evictor.in[stageFor(uint8(frequency))].items) {
			if len(heat) >= n {
				return heat
			}
			if name := t.id.Value().String(); int(t.frequency) == frequency {
				heat[name] = max(heat[name], int32(frequency)+1)
			}
		}
	}
	return heat
}
