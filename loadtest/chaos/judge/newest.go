package judge

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/loadtest/chaos/network"
)

const (
	// RouteGrace is how long a router may take to use a copy that it can reach.
	RouteGrace = 5 * time.Second
	// MoveGrace is how long an Envoy may take to get to the best of its servers, from when
	// the last fault began.
	MoveGrace = 15 * time.Second
)

func (h *History) checkNewest(found *verdict, v Visit) {
	missed := h.missed(v)
	if len(missed) == 0 {
		return
	}
	if v.Warm && v.Outcome != Served {
		found.add(NewestCopy, "%s, though Envoy had its own copy", v)
		return
	}
	owed := h.owed(v)
	for _, w := range missed {
		if !owed.Before(w.Position) {
			found.add(NewestCopy, "%s, though copies at %s could be reached, with %s", v, owed, w)
			return
		}
	}
}

// owed returns the position up to which a visitor must see every write, or zero. The Envoy
// may be on the worst of its servers, until it has had the time to find the best.
func (h *History) owed(v Visit) model.Position {
	reaches := func(grace time.Duration) (positions []model.Position) {
		surveys := h.during(v.Start.Add(-grace), v.End)
		for _, server := range h.Servers[v.Envoy] {
			positions = append(positions, surveys.reach(v.Envoy, server))
		}
		return positions
	}
	owed := slices.MinFunc(reaches(RouteGrace), compare)
	if h.steady(v.Start.Add(-MoveGrace), v.End) {
		owed = owed.Max(slices.MaxFunc(reaches(MoveGrace), compare))
	}
	return owed
}

func compare(p, q model.Position) int {
	switch {
	case p.Before(q):
		return -1
	case q.Before(p):
		return 1
	}
	return 0
}

// steady reports whether no fault began between two times.
func (h *History) steady(from, to time.Time) bool {
	return !slices.ContainsFunc(h.Onsets, func(t time.Time) bool { return t.After(from) && t.Before(to) })
}

// A period is the surveys that span some time.
type period []Survey

// during returns the surveys from the last before one time to the first after another, or
// none if they do not span that.
func (h *History) during(from, to time.Time) period {
	first := slices.IndexFunc(h.Surveys, func(s Survey) bool { return s.At.After(from) }) - 1
	last := slices.IndexFunc(h.Surveys, func(s Survey) bool { return s.At.After(to) })
	if first < 0 || last < 0 {
		return nil
	}
	return h.Surveys[first : last+1]
}

// open reports whether one part could reach another throughout.
func (p period) open(from, to string) bool {
	return !slices.ContainsFunc(p, func(s Survey) bool {
		return slices.Contains(s.Down, from) || slices.Contains(s.Down, to) || slices.Contains(s.Cuts, network.Route{From: from, To: to})
	})
}

// kept returns what a shard had throughout.
func (p period) kept(shard string) Copy {
	kept := p[0].Copies[shard]
	for _, s := range p {
		c := s.Copies[shard]
		kept.Partitions = kept.Partitions.Without(kept.Partitions.Without(c.Partitions))
		if c.Position.Before(kept.Position) {
			kept.Position = c.Position
		}
	}
	return kept
}

// reach returns the position up to which an Envoy could have had every partition through
// one server, throughout. It is zero if some partition could not be had at all, as a name
// needs records from several.
func (p period) reach(envoy, server string) model.Position {
	if len(p) == 0 || !p.open(envoy, server) {
		return model.Position{}
	}
	var copies []Copy
	for shard := range p[0].Copies {
		if p.open(server, shard) {
			copies = append(copies, p.kept(shard))
		}
	}
	slices.SortFunc(copies, func(a, b Copy) int { return compare(b.Position, a.Position) })
	var covered model.PartitionSet
	for _, c := range copies {
		covered = covered.Union(c.Partitions)
		if covered.Len() == model.Partitions {
			return c.Position
		}
	}
	return model.Position{}
}
