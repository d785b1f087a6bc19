package cache

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// pollInterval is how long an answer from disk may wait once its replicas are gone.
const pollInterval = 100 * time.Millisecond

// Subscribe implements [router.Link].
func (c *Cache) Subscribe(key model.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil {
		c.entries[key] = &entry{key: key}
		c.upstream.Subscribe(key)
		return
	}
	e.rouse()
	c.offer(e)
}

// Unsubscribe implements [router.Link].
func (c *Cache) Unsubscribe(key model.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil {
		delete(c.due, e)
		delete(c.withheld, e)
		c.rest(e)
	}
}

// Wake implements [router.Link].
func (c *Cache) Wake() <-chan struct{} { return c.wake }

// Drain implements [router.Link].
func (c *Cache) Drain() []model.Answer {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pull() // Await promises what the upstream has, which Run may not have seen yet
	answers := make([]model.Answer, 0, len(c.due))
	for e := range c.due {
		if e.origin == fromDisk && c.upstream.Reachable(e.key.Partition()) {
			c.withheld[e] = struct{}{}
			continue
		}
		e.given = true
		answers = append(answers, e.answer)
	}
	c.due = make(map[*entry]struct{})
	return answers
}

// Await implements [router.Link]. Only replicas can say that there is nothing newer.
func (c *Cache) Await(ctx context.Context, p model.Position) error {
	return c.upstream.Await(ctx, p)
}

// Reachable implements [router.Link].
func (c *Cache) Reachable(p model.Partition) bool { return c.upstream.Reachable(p) }

// pull takes in the upstream's answers.
func (c *Cache) pull() {
	now := time.Now()
	for _, answer := range c.upstream.Drain() {
		if e := c.entries[answer.Key]; e != nil {
			c.reached[e.key.Partition()] = now.Unix()
			c.learn(e, answer)
		}
	}
}

// learn takes in a replica's answer. The highest position wins, but for an answer from
// disk that was never needed and is of another epoch: the file may be another deployment's.
func (c *Cache) learn(e *entry, answer model.Answer) {
	foreign := e.origin != fromReplica && !e.given && e.answer.Position.Epoch != answer.Position.Epoch
	switch {
	case e.answer.Position.Before(answer.Position), foreign:
		e.answer = answer
		c.touch(e.key)
	case e.origin == fromReplica:
		return
	}
	e.origin = fromReplica
	if e.queue == nil {
		c.offer(e)
	} else if e.queue != c.queueFor(e) {
		c.rest(e)
	}
}

// offer makes e's answer, if it has one, due to the router.
func (c *Cache) offer(e *entry) {
	if e.origin == unanswered {
		return
	}
	delete(c.withheld, e)
	c.due[e] = struct{}{}
	wake.Signal(c.wake)
}

// offerWithheld falls back on the disk where the replicas went without answering.
func (c *Cache) offerWithheld() {
	for e := range c.withheld {
		if !c.upstream.Reachable(e.key.Partition()) {
			c.offer(e)
		}
	}
}
