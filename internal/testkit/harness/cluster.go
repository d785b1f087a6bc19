package harness

import (
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Unsettled returns a way in which a cluster that is to have so many shards is not at rest, or nil.
func Unsettled(c *shinglev1.Cluster, shards int) error {
	if members := len(c.GetShards()); members != shards {
		return fmt.Errorf("there are %d members, and %d shards running", members, shards)
	}
	for _, s := range c.GetShards() {
		if s.GetState() != shinglev1.Shard_ACTIVE || !s.GetReachable() || s.GetStale() || s.GetLoadedPartitionCount() != s.GetAssignedPartitionCount() {
			return fmt.Errorf("a shard is not at rest: %v", s)
		}
	}
	short := c.GetUnheldPartitionCount()
	if shards > 1 {
		short += c.GetSingleHolderPartitionCount()
	}
	if short > 0 {
		return fmt.Errorf("%d partitions lack a holder", short)
	}
	for _, router := range c.GetRouters() {
		if router.GetStale() {
			return fmt.Errorf("router %s is stale", router.GetId())
		}
	}
	return nil
}
