package plan

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
	"github.com/shingle-proxy/shingle/loadtest/chaos/network"
)

const (
	// lead is how long traffic runs before the first fault.
	lead = 1500 * time.Millisecond
	// long is how long a lasting fault goes on after the last has begun: until every grace
	// has run out, and visits have been made after that.
	long = judge.MoveGrace + 3*time.Second
)

// Random returns the plan of a seed: two or three faults that begin within a few seconds and
// are then all in force. At least one of them lasts, and the others may end soon.
func Random(seed uint64) Plan {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	for {
		faults := make([]Fault, pick(d, 2, 3, 3))
		last := lead
		for i := range faults {
			if i > 0 {
				last += d.between(300*time.Millisecond, 2*time.Second)
			}
			faults[i] = d.fault()
			faults[i].Begin = last
		}
		lasting := false
		for i, f := range faults {
			faults[i].End = last + d.between(300*time.Millisecond, 2*time.Second)
			if d.lasts(f) {
				faults[i].End, lasting = last+long+d.between(0, 500*time.Millisecond), true
			}
		}
		if lasting && !sharePart(faults) {
			return Plan{fmt.Sprintf("seed-%d", seed), faults}
		}
	}
}

func sharePart(faults []Fault) bool {
	for i, f := range faults {
		if f.Part != "" && slices.ContainsFunc(faults[:i], func(g Fault) bool { return g.Part == f.Part }) {
			return true
		}
	}
	return false
}

type dice struct{ *rand.Rand }

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

func (d dice) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(d.Int64N(int64(most-least)))).Round(10 * time.Millisecond)
}

// lasts decides whether a fault lasts. Harm to a disk shows only once the shard is back, and
// an Envoy that is down has no visitors.
func (d dice) lasts(f Fault) bool {
	switch f.Kind {
	case Blank, FlipBits, Truncate, ZeroPages:
		return false
	case Kill, Stop:
		return f.Part != Direct && f.Part != Relayed && d.IntN(2) == 0
	default:
		return d.IntN(5) > 0
	}
}

func (d dice) fault() Fault {
	// The first shard has the direct Envoy, so it is the worst to lose.
	shard := pick(d, Shard1, Shard1, Shard2, Shard3)
	if d.IntN(5) < 2 {
		return Fault{Kind: Impair, Routes: d.routes(shard), Condition: d.condition()}
	}
	return pick(d,
		Fault{Kind: pick(d, Kill, Stop), Part: shard},
		Fault{Kind: pick(d, Kill, Stop, Freeze), Part: shard},
		Fault{Kind: pick(d, Kill, Stop, Freeze), Part: Router},
		Fault{Kind: pick(d, Kill, Kill, Freeze), Part: Etcd},
		Fault{Kind: pick(d, Kill, Stop), Part: pick(d, Direct, Relayed)},
		Fault{Kind: FillDisk, Part: shard},
		Fault{Kind: Blank, Part: shard},
		Fault{Kind: FlipBits, Part: shard},
		Fault{Kind: pick(d, Truncate, ZeroPages), Part: shard},
		Fault{Kind: pick(d, Rewind, Overtake), Part: Etcd},
	)
}

func (d dice) routes(shard string) []network.Route {
	peers := peersOf(shard)
	peer := pick(d, peers...)
	return pick(d,
		from(shard, Etcd),
		routes(peers, Etcd),
		pick(d, from(shard, peer), slices.Concat(from(shard, peer), from(peer, shard))),
		pick(d, from(shard, peers...), routes(peers, shard)),
		peerRoutes(shard),
		backRoutes(shard),
		pick(d, from(Router, shard), from(Router, peers...)),
		from(Router, Shards()...),
		pick(d, from(Direct, shard), from(Direct, shard, peer), from(Direct, Shards()...)),
		from(Relayed, Router),
	)
}

// condition keeps a round trip well within the second that Envoy allows for connecting, so
// that a slow route is still of use.
func (d dice) condition() network.Condition {
	return pick(d,
		network.Condition{Reset: true},
		network.Condition{DropSent: true, DropReplies: true},
		network.Condition{DropSent: true},
		network.Condition{DropReplies: true},
		network.Condition{Delay: d.between(50*time.Millisecond, 250*time.Millisecond)},
	)
}
