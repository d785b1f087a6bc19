package judge

import (
	"slices"
	"time"
)

const (
	// DoctorGrace is how long visitors may be harmed before doctor must say so.
	DoctorGrace = 10 * time.Second
	// lag is how long a write may take to show without that being harm. It is also how long
	// harm may outlast its cause, and the longest pause within one spell of harm.
	lag = 2 * time.Second
)

// Harmed reports whether a visitor was turned away from a name that exists, or got a page
// that had been out of date for more than a moment.
func (h *History) Harmed(v Visit) bool {
	return slices.ContainsFunc(h.missed(v), func(w Write) bool { return w.Acknowledged.Before(v.Start.Add(-lag)) })
}

// A spell is a run of harmed visits to one Envoy, in order of their starts.
type spell []Visit

func (h *History) spells() (spells []spell) {
	visits := slices.SortedFunc(slices.Values(h.Visits), func(a, b Visit) int { return a.Start.Compare(b.Start) })
	latest := make(map[string]int) // by Envoy, the index of its last spell
	for _, v := range visits {
		if !h.Harmed(v) {
			continue
		}
		i, ok := latest[v.Envoy]
		if !ok || v.Start.Sub(spells[i][len(spells[i])-1].Start) > lag {
			i, spells = len(spells), append(spells, nil)
		}
		spells[i], latest[v.Envoy] = append(spells[i], v), i
	}
	return spells
}

// checkDoctor finds the checkups that were content in the midst of a spell of harm. If a
// fault began meanwhile, the spell may have had two causes with nothing wrong in between.
func (h *History) checkDoctor(found *verdict) {
	for _, s := range h.spells() {
		for _, c := range h.Checkups {
			since := c.Start.Add(-DoctorGrace)
			after := slices.IndexFunc(s, func(v Visit) bool { return v.Start.After(c.End.Add(lag)) })
			if c.Content && s[0].Start.Before(since) && after >= 0 && h.steady(since, s[after].End) {
				found.add(HonestDoctor, "%s, though visitors were harmed from %s, up to %s", c, Clock(s[0].Start), s[after])
			}
		}
	}
}
