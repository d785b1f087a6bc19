package simulation

import (
	"context"
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A replica has copies of some partitions, each complete up to a revision of its own.
type replica struct {
	pace   int // of ten chances to move on, how many it takes
	copies map[model.Partition]int64
}

// A cluster is three replicas, two of which have each partition.
type cluster struct {
	random     *rand.Rand
	store      *store
	holders    []*replica
	partitions []model.Partition
}

func newCluster(random *rand.Rand, s *store) *cluster {
	c := &cluster{random: random, store: s}
	for _, pace := range []int{10, 4, 1} {
		c.holders = append(c.holders, &replica{pace, map[model.Partition]int64{}})
	}
	for _, id := range slices.Concat(names, tenants, []string{wildcard, "*.com", model.DeploymentKey.ID}) {
		p, first := model.PartitionOf(id), random.IntN(3)
		c.partitions = append(c.partitions, p)
		c.holders[first].copies[p], c.holders[(first+1)%3].copies[p] = s.revision, s.revision
	}
	return c
}

func (c *cluster) replicasOf(p model.Partition) []*replica {
	return slices.DeleteFunc(slices.Clone(c.holders), func(h *replica) bool { return h.copies[p] == 0 })
}

// follow moves some copies some of the way to the store's revision.
func (c *cluster) follow() {
	for _, p := range c.partitions {
		for _, h := range c.replicasOf(p) {
			if c.random.IntN(10) < h.pace {
				h.copies[p] += c.random.Int64N(c.store.revision - h.copies[p] + 1)
			}
		}
	}
}

// handOver has the third replica load a partition from the store, and another let go.
func (c *cluster) handOver() {
	p := pick(c.random, c.partitions)
	old := pick(c.random, c.replicasOf(p))
	for _, h := range c.holders {
		if h.copies[p] == 0 {
			h.copies[p] = c.store.revision
		}
	}
	delete(old.copies, p)
}

// A link is one router's way to the cluster. Any answer may overtake any other.
type link struct {
	*cluster
	using         map[model.Partition]*replica
	subscriptions map[model.Key]subscription
	inFlight      []model.Answer
	arrived       []model.Answer
}

// A subscription remembers which replica last answered, and with which write.
type subscription struct {
	replica  *replica
	revision int64
}

func newLink(c *cluster) *link {
	return &link{cluster: c, using: map[model.Partition]*replica{}, subscriptions: map[model.Key]subscription{}}
}

func (l *link) Subscribe(key model.Key)      { l.subscriptions[key] = subscription{} }
func (l *link) Unsubscribe(key model.Key)    { delete(l.subscriptions, key) }
func (*link) Reachable(model.Partition) bool { return true }
func (*link) Wake() <-chan struct{}          { return nil }

func (l *link) Drain() (answers []model.Answer) {
	answers, l.arrived = l.arrived, nil
	return answers
}

var errBehind = errors.New("not there yet")

// Await fails where the real one would wait. Like that, it asks only the replicas that
// are in use, and their reply follows all the answers that they have sent.
func (l *link) Await(_ context.Context, p model.Position) error {
	if p == (model.Position{}) {
		return nil
	}
	for _, partition := range l.partitions {
		if l.route(partition).copies[partition] < p.Revision {
			return errBehind
		}
	}
	l.arrive(math.MaxInt)
	return nil
}

// route returns the replica that is in use for a partition.
func (l *link) route(p model.Partition) *replica {
	if h := l.using[p]; h == nil || h.copies[p] == 0 {
		l.using[p] = pick(l.random, l.replicasOf(p))
	}
	return l.using[p]
}

// failOver has a partition's replica chosen anew.
func (l *link) failOver() { delete(l.using, pick(l.random, l.partitions)) }

// answer has the replicas send what is due.
func (l *link) answer() {
	for _, key := range slices.SortedFunc(maps.Keys(l.subscriptions), func(a, b model.Key) int { return strings.Compare(a.ID, b.ID) }) {
		p := key.Partition()
		h := l.route(p)
		w := l.store.since(key, h.copies[p])[0]
		if now := (subscription{h, w.revision}); now != l.subscriptions[key] {
			l.subscriptions[key] = now
			l.inFlight = append(l.inFlight, model.Answer{Key: key, Position: model.Position{Epoch: 1, Revision: h.copies[p]}, Record: w.record})
		}
	}
}

// arrive lets up to n answers, taken at random, reach the router's end.
func (l *link) arrive(n int) {
	l.answer()
	for ; n > 0 && len(l.inFlight) > 0; n-- {
		i := l.random.IntN(len(l.inFlight))
		l.arrived = append(l.arrived, l.inFlight[i])
		l.inFlight = slices.Delete(l.inFlight, i, i+1)
	}
}
