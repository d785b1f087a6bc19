package replicas_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func numbered(format string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf(format, i)
	}
	return names
}

func TestASubscriptionFollowsItsRecordThroughTheLossOfEitherReplica(t *testing.T) {
	c := newCluster(t, "a", "b")
	r := c.newRouter("edge")
	const name = "shop.example.com"
	r.Subscribe(key(name))
	if r.next(name).Record != nil {
		t.Fatal("a name was found before it was added")
	}
	for _, s := range c.shards {
		for _, fault := range []struct{ begin, end func() }{{s.link.Cut, s.link.Restore}, {s.link.Hold, s.link.Release}} {
			r.awaitShards(2, 0)
			fault.begin()
			added, answer := c.add(name), r.next(name)
			for answer.Position.Before(added.Position) {
				answer = r.next(name)
			}
			if deleted := c.delete(name); r.Await(t.Context(), deleted.Position) != nil || r.next(name).Record != nil {
				t.Errorf("without shard %s, a deleted name is found", s.id)
			}
			fault.end()
		}
	}
}

func TestTheNewestCopyIsAskedWhileEtcdIsDown(t *testing.T) {
	for lagging := range 2 {
		t.Run(fmt.Sprint("shard ", lagging, " lags"), func(t *testing.T) {
			c := newCluster(t, "a", "b")
			old, newer := c.shards[lagging], c.shards[1-lagging]
			deleted, added := numbered("deleted%d.example.com", 30), numbered("added%d.example.com", 30)
			var last model.Change
			for _, name := range deleted {
				last = c.add(name)
			}
			must(t, old.Await(t.Context(), last.Position))
			running := c.newRouter("running")

			old.etcd.Cut()
			for i := range deleted {
				c.delete(deleted[i])
				last = c.add(added[i])
			}
			// The newer copy then has the last write, but has not been told that its other partitions lack none.
			eventually(t, "the newer copy has every write", func() bool {
				for i := range deleted {
					gone, _ := newer.Get(key(deleted[i]))
					if made, _ := newer.Get(key(added[i])); gone.Record != nil || made.Record == nil {
						return false
					}
				}
				return true
			})
			newer.etcd.Cut()
			running.awaitShards(2, 2)

			for _, r := range []*router{running, c.newRouter("new")} {
				r.awaitShards(2, 2)
				for i := range deleted {
					if r.finds(deleted[i]) || !r.finds(added[i]) {
						t.Fatalf("router %s answers for %s or %s from the older copy", r.ID, deleted[i], added[i])
					}
				}
				if !r.Stale() || r.Isolation() != model.InTouch {
					t.Errorf("router %s reaches every shard, and is stale: %v, isolated: %v", r.ID, r.Stale(), r.Isolation())
				}
			}

			newer.link.Cut()
			eventually(t, "the router knows that it is cut off", func() bool { return running.Isolation() == model.IsolatedStale })
			if !running.finds(deleted[0]) {
				t.Error("the only copy that can be reached is not served")
			}
		})
	}
}

func TestACopyThatLacksAConfirmedChangeIsNotAsked(t *testing.T) {
	c := newCluster(t, "a", "b")
	a, b := c.shards[0], c.shards[1]
	gone, other := storetest.NameIn(1, "example.com"), storetest.NameIn(2, "example.com")
	c.add(gone)
	must(t, b.Await(t.Context(), c.add(other).Position))
	r := c.newRouter("edge")
	b.etcd.Cut()
	r.awaitShards(2, 1)
	must(t, a.server.Wait(t.Context(), c.delete(gone)))

	a.link.Cut()
	r.awaitShards(1, 1)
	r.Subscribe(key(gone))
	if r.Reachable(1) || !r.finds(other) {
		t.Errorf("the changed partition is reachable: %v; want only the others to be served", r.Reachable(1))
	}
	eventually(t, "the router knows that it lacks a partition", func() bool { return r.Isolation() == model.IsolatedPartial })
	b.etcd.Restore()
	r.Subscribe(key(gone))
	if r.next(gone).Record != nil {
		t.Error("a name is found after a wait for its deletion")
	}
	eventually(t, "the router is in touch again", func() bool { return r.Isolation() == model.InTouch && !r.Stale() })
}

func TestAwaitSaysWhichPartitionsAreBehind(t *testing.T) {
	c := newCluster(t, "a", "b", "c")
	r := c.newRouter("edge")
	c.shards[1].link.Cut()
	c.shards[2].link.Cut()
	r.awaitShards(1, 0)
	var unheld model.PartitionSet
	for p := range model.Partition(model.Partitions) {
		if !c.shards[0].Holds(p) {
			unheld.Add(p)
		}
	}
	position := c.add("shop.example.com").Position
	eventually(t, "just the partitions without a holder are behind", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
		defer cancel()
		behind, ok := errors.AsType[*model.BehindError](r.Await(ctx, position))
		if !ok || unheld.Without(behind.Partitions).Len() > 0 {
			t.Fatalf("Await passed over partitions that have no holder: %v", behind)
		}
		return behind.Partitions == unheld
	})
	if n := r.Describe().GetUnheldPartitionCount(); int(n) != unheld.Len() {
		t.Errorf("%d partitions are described as unheld, want %d", n, unheld.Len())
	}
	c.shards[1].link.Restore()
	must(t, r.Await(t.Context(), position))
}
