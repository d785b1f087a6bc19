package node

import (
	"context"
	"math/rand/v2"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// An Envoy stays with a shard for as long as that lives, so after a scale-up or a rolling
// restart the old shards would have them all. Each shard sheds some of its excess at
// intervals that outlast the routers' reports. The Envoys choose where to go, and may know
// of no emptier shard, so the interval grows for as long as shedding does no good.
const (
	minSpreadInterval = 3 * time.Second
	maxSpreadInterval = 5 * time.Minute
)

func spread(ctx context.Context, id string, describe func() *shinglev1.Cluster, shed func(int) int) {
	interval, last := minSpreadInterval, 0
	for {
		select {
		case <-time.After(interval + rand.N(interval/4)):
		case <-ctx.Done():
			return
		}
		n := excess(describe(), id)
		if n > 0 && shed((n+3)/4) > 0 && n == last {
			interval = min(2*interval, maxSpreadInterval)
		} else {
			interval = minSpreadInterval
		}
		last = n
	}
}

// excess returns how many more Envoys a shard has than its share, which is the mean and a
// tenth, among the shards that are able to take any.
func excess(c *shinglev1.Cluster, id string) int {
	able := make(map[string]bool)
	for _, s := range c.GetShards() {
		able[s.GetId()] = s.GetReachable() && s.GetState() == shinglev1.Shard_ACTIVE &&
			s.GetLoadedPartitionCount() >= s.GetAssignedPartitionCount()
	}
	var own, total, shards int
	for _, r := range c.GetRouters() {
		if !r.GetRelay() && able[r.GetId()] {
			total, shards = total+len(r.GetEnvoys()), shards+1
			if r.GetId() == id {
				own = len(r.GetEnvoys())
			}
		}
	}
	if shards == 0 {
		return 0
	}
	mean := (total + shards - 1) / shards
	return max(0, own-mean-mean/10)
}
