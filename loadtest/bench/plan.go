package bench

import (
	"math/rand/v2"

	"github.com/shingle-proxy/shingle/loadtest/rig"
	"github.com/shingle-proxy/shingle/loadtest/swarm"
)

// A plan says which domains each stage visits. Visitors follow Zipf's law, and the fleet is
// numbered in the order in which they first come for its names. So a deployment that
// stores the fleet's first domains has those that are visited.
type plan struct {
	// held and then cold are the first distinct names.
	held, cold []rig.Domain
	// traffic is the visits that follow, of which coldShare are the first for their name.
	traffic   []rig.Domain
	coldShare float64
	// These are names that nobody has come for by then.
	importing, churned, usual, editing []rig.Domain
	// visited is all of the above.
	visited []rig.Domain
}

func (o *Options) planVisits(f *rig.Fleet) (p plan) {
	ranks, numbers := swarm.Visitors(rand.NewPCG(1, 1), o.Stored), make(map[uint64]int)
	next := func() int {
		rank := ranks.Uint64()
		if _, seen := numbers[rank]; !seen {
			numbers[rank] = len(numbers)
		}
		return numbers[rank]
	}
	for len(numbers) < o.Held+o.Samples {
		next()
	}
	for range o.Visits {
		p.traffic = append(p.traffic, f.At(next()))
	}
	p.held, p.cold = f.Slice(0, o.Held), f.Slice(o.Held, o.Held+o.Samples)
	p.coldShare = float64(len(numbers)-o.Held-o.Samples) / float64(o.Visits)

	end := len(numbers)
	take := func(n int) []rig.Domain {
		end += n
		return f.Slice(end-n, end)
	}
	p.importing, p.churned, p.usual, p.editing = take(o.Samples), take(churnRounds*o.Churn), take(o.Samples/2+1), take(o.Samples)
	p.visited = f.Slice(0, end)
	return p
}
