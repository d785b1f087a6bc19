package delta

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// largeSite is the cost from which a site takes turns: some hundreds of routes, or four origins
// that are verified against the system's roots.
const largeSite = 5 << 18

// turns lets large sites send Envoy one batch of clusters, or one route table, at a time between
// them. Envoy takes responses in order, so another name then waits behind one of those at most.
type turns struct {
	taken   bool
	waiting []*table // oldest first
}

// isLarge leaves out what Envoy has already, such as an annex that every table needs.
func (ts *tables) isLarge(site *render.Site) bool {
	cost := site.Table.Cost
	for _, want := range site.Clusters {
		if c := ts.s.clusters.byName[want.Name]; c == nil || c.acked == 0 || !render.IsAnnex(want.Name) {
			cost += want.Cost
		}
	}
	return cost >= largeSite
}

// ask reports whether t may send now. If not, it is enqueued when it may ask again.
func (tu *turns) ask(t *table) bool {
	if tu.taken && !slices.Contains(tu.waiting, t) {
		tu.waiting = append(tu.waiting, t)
	}
	return !tu.taken
}

// takeTurn holds the turn until Envoy has answered the pending deliveries from an index on, if there are any.
func (ts *tables) takeTurn(from int) {
	pending := ts.s.outbox.pending[from:]
	if len(pending) == 0 {
		return
	}
	last := &pending[len(pending)-1]
	done := last.done
	ts.turns.taken = true
	last.done = func(v ack) {
		waiting := ts.turns.waiting
		ts.turns = turns{}
		for _, t := range waiting { // ahead of the table that has had its turn
			ts.enqueue(t)
		}
		done(v)
	}
}
