package plan

import (
	"time"

	"github.com/shingle-proxy/shingle/loadtest/chaos/network"
)

// Scripts returns the plans that are written out, as each has once made Shingle give wrong answers.
func Scripts() []Plan {
	const s = time.Second
	return []Plan{
		{"lagging-copy", []Fault{
			{Begin: 1 * s, End: 7 * s, Kind: Stop, Part: Shard2},
			{Begin: 6 * s, End: 18 * s, Kind: Kill, Part: Etcd},
		}},
		{"isolated-shard", []Fault{
			{Begin: lead, End: lead + long, Kind: Impair, Routes: backRoutes(Shard1), Condition: network.Condition{DropSent: true, DropReplies: true}},
		}},
		{"lost-router", []Fault{
			{Begin: lead, End: lead + long, Kind: Impair, Routes: from(Router, Shards()...), Condition: network.Condition{Reset: true}},
		}},
		{"forgotten-rewind", []Fault{
			{Begin: 2 * s, End: 26 * s, Kind: Rewind, Part: Etcd},
			{Begin: 4 * s, End: 4 * s, Kind: Blank, Part: Shard1},
			{Begin: 12 * s, End: 12 * s, Kind: Kill, Part: Shard2},
			{Begin: 12 * s, End: 12 * s, Kind: Kill, Part: Shard3},
		}},
	}
}
