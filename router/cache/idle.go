package cache

import (
	"container/list"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	// grace is how long a record that serves a name is kept whatever the limit. An
	// Envoy that goes lets go of everything at once, and its shards may be found to
	// be down only afterwards.
	grace = 30 * time.Second
	// sweepInterval is how often the limit and the lifetime are enforced.
	sweepInterval = time.Second
)

// rest makes e the newest idle entry, or drops it if it has no answer to keep.
func (c *Cache) rest(e *entry) {
	if e.origin == unanswered {
		c.drop(e)
		return
	}
	e.rouse()
	e.queue, e.released = c.queueFor(e), time.Now()
	e.place = e.queue.PushBack(e)
}

func (e *entry) rouse() {
	if e.queue != nil {
		e.queue.Remove(e.place)
		e.queue, e.place = nil, nil
	}
}

func (c *Cache) drop(e *entry) {
	e.rouse()
	delete(c.entries, e.key)
	c.upstream.Unsubscribe(e.key)
	if e.origin != unanswered {
		c.touch(e.key)
	}
}

// queueFor keeps most absences apart, so that a scan of made-up names pushes out no
// real one.
func (c *Cache) queueFor(e *entry) *list.List {
	if e.answer.Record != nil || e.key == model.DeploymentKey || c.underWildcard(e.key) {
		return &c.useful
	}
	return &c.spare
}

// underWildcard reports whether key is of a name that a wildcard would serve. It can
// do so only while the name is known to have no record of its own.
func (c *Cache) underWildcard(key model.Key) bool {
	name, ok := hostname.FromWire(key.ID)
	if key.Kind != model.KindDomain || !ok {
		return false
	}
	wildcard, ok := name.Wildcard()
	above := c.entries[model.DomainKey(wildcard)]
	if !ok || above == nil {
		return false
	}
	domain, _ := above.answer.Record.(*model.Domain)
	return model.ChooseDomain(nil, domain).Served
}

func (c *Cache) sweep() {
	now, reachable := time.Now(), c.noteReachable()
	c.expire(now)
	if reachable.Len() > 0 {
		c.evict(&c.spare, reachable, now)
		c.evict(&c.useful, reachable, now.Add(-grace))
	}
}

// evict drops the entries of queue that were released by the given time, oldest first,
// while there are too many. It leaves those that could not be fetched again, which
// cannot grow in number either.
func (c *Cache) evict(queue *list.List, reachable model.PartitionSet, by time.Time) {
	for next := queue.Front(); next != nil && c.useful.Len()+c.spare.Len() > c.limit; {
		e := next.Value.(*entry)
		if e.released.After(by) {
			return
		}
		next = next.Next()
		if reachable.Has(e.key.Partition()) {
			c.drop(e)
		}
	}
}
