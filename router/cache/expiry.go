package cache

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// lifetime is how long an answer on disk is good without its partition being reachable.
const lifetime = 24 * time.Hour

// reached has the Unix time at which each partition was last reachable. A subscription
// was current then, so no record has to be written again only to say that it still is.
type reached [model.Partitions]int64

func (r *reached) expired(p model.Partition, now time.Time) bool {
	return now.Sub(time.Unix(r[p], 0)) >= lifetime
}

// noteReachable returns the partitions that are reachable, and records that they were.
func (c *Cache) noteReachable() (reachable model.PartitionSet) {
	now := time.Now().Unix()
	for p := range model.Partition(model.Partitions) {
		if c.upstream.Reachable(p) {
			reachable.Add(p)
			c.reached[p] = now
		}
	}
	return reachable
}

// expire forgets the answers from disk that have outlived their lifetime. It cannot
// take back one that the router has, which lasts until the router lets go of it.
func (c *Cache) expire(now time.Time) {
	var expired model.PartitionSet
	for p := range c.expiring.All() {
		if c.reached.expired(p, now) {
			expired.Add(p)
		}
	}
	if expired.Len() == 0 {
		return
	}
	c.expiring = c.expiring.Without(expired)
	for _, e := range c.entries {
		if e.origin != fromDisk || !expired.Has(e.key.Partition()) {
			continue
		}
		e.answer, e.origin, e.given = model.Answer{}, unanswered, false
		delete(c.due, e)
		delete(c.withheld, e)
		c.touch(e.key)
		if e.queue != nil {
			c.drop(e)
		}
	}
}
