package node

import (
	"sync"
	"time"
)

// routerPatience outlasts the 30 seconds for which a cluster's DNS caches a shard's fallback
// address, and a router's attempt to connect to the old one.
const routerPatience = 45 * time.Second

// routersArrived returns a function that reports whether the routers have found this process.
// An orchestrator stops the next shard as soon as this one is ready, and a router that has
// found neither would have no replica for what they share.
//
// Once true it stays so. It turns true after routerPatience in any case, since a shard that some
// routers cannot reach is still of use to the rest.
func (f *front) routersArrived() func() bool {
	var (
		mu       sync.Mutex
		deadline time.Time
		arrived  bool
	)
	return func() bool {
		mu.Lock()
		defer mu.Unlock()
		if deadline.IsZero() {
			deadline = time.Now().Add(routerPatience)
		}
		arrived = arrived || f.shards.RoutersArrived()
		if !arrived && time.Now().After(deadline) {
			arrived = true
			f.Log.Warn("reporting ready, though some shards or routers have no link with this shard; check --advertise-addr and the network")
		}
		return arrived
	}
}
