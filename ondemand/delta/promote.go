package delta

import "time"

// promote gives h a chain of its own if it is among the busiest names. The gap is how soon Envoy asked
// for h again after a probe. One gap says little, so a name makes way only for one with half of its own.
func (cs *chains) promote(h *host, gap time.Duration) {
	limit := cs.s.Settings.Promote
	if c := h.chain; c != nil && c.until.IsZero() {
		c.gap = (c.gap + gap) / 2
		return
	}
	if limit == 0 || h.chain == nil && cs.serve(h) {
		return
	}
	var idlest *chain
	promoted, retired := 0, 0
	for _, name := range cs.names() {
		switch c := cs.byName[name]; {
		case name.IsWildcard():
		case !c.until.IsZero():
			retired++
		default:
			promoted++
			if !c.host.required && (idlest == nil || c.gap > idlest.gap) {
				idlest = c
			}
		}
	}
	// Retired chains cost Envoy as much as others, so they bound how quickly names take turns.
	if h.chain == nil && promoted+retired >= 2*limit {
		return
	}
	if promoted >= limit {
		if idlest == nil || 2*gap >= idlest.gap {
			return
		}
		cs.demote(idlest.host)
	}
	if c := cs.add(h.name); c != nil {
		c.until, c.gap = time.Time{}, gap
		cs.s.enqueue(h.packedHost)
	}
}

// demote has h served by the lazy chain again, if it was promoted.
func (cs *chains) demote(h *host) {
	if h.chain != nil && h.chain.until.IsZero() {
		cs.retire(h.chain)
		cs.s.enqueue(h.packedHost)
	}
}
