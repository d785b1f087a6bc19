package replicas_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/shard/fleet"
	"github.com/shingle-proxy/shingle/store/membership"
)

// wantLag checks that a wait at the shard does not succeed, and comes to name just these.
func (m *member) wantLag(t *testing.T, change model.Change, routers, envoys []string) {
	t.Helper()
	eventually(t, "a wait names those that it lacks", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		err := m.server.Wait(ctx, change)
		if err == nil {
			t.Fatalf("a wait succeeded without routers %v and Envoys %v", routers, envoys)
		}
		lag, ok := errors.AsType[*model.LagError](err)
		return ok && slices.Equal(lag.Routers, routers) && slices.Equal(lag.Envoys, envoys)
	})
}

// awaitRecord waits until just these are on record in etcd. They are given in order.
func (c *cluster) awaitRecord(ids ...string) {
	c.t.Helper()
	eventually(c.t, "the record of the fleet is written", func() bool {
		stored, _, err := membership.Processes(c.t.Context(), c.store.Store)
		slices.SortFunc(stored, func(a, b model.Process) int { return strings.Compare(a.ID, b.ID) })
		return err == nil && slices.EqualFunc(stored, ids, func(p model.Process, id string) bool { return p.ID == id })
	})
}

func TestARouterThatIsCutOffHoldsUpWaitsUntilItReturns(t *testing.T) {
	c := newCluster(t, "a")
	s, r := c.shards[0], c.newRouter("edge")
	r.serve(&shinglev1.Envoy{Id: "envoy-1", Instance: "x1"})
	c.awaitRecord("edge", "envoy-1")
	for _, fault := range []struct{ begin, end func() }{{s.link.Cut, s.link.Restore}, {s.link.Hold, s.link.Release}} {
		fault.begin()
		change := c.add("shop.example.com")
		s.wantLag(t, change, []string{"edge"}, []string{"envoy-1"})
		fault.end()
		must(t, s.server.Wait(t.Context(), change))
		c.delete("shop.example.com")
	}
}

func TestAShardThatNeverSawARouterWaitsForIt(t *testing.T) {
	c := newCluster(t, "a", "b")
	c.shards[1].link.Cut()
	c.newRouter("edge")
	c.awaitRecord("edge")
	change := c.add("shop.example.com")
	must(t, c.shards[0].server.Wait(t.Context(), change))
	c.shards[1].wantLag(t, change, []string{"edge"}, nil)
}

func TestGoodbyesAndMovesHoldUpNoWait(t *testing.T) {
	c := newCluster(t, "a")
	s, first, second := c.shards[0], c.newRouter("first"), c.newRouter("second")
	// They share a node id, as Envoys do that have one bootstrap.
	stops, moves := &shinglev1.Envoy{Id: "envoy", Instance: "x1"}, &shinglev1.Envoy{Id: "envoy", Instance: "x2"}
	first.serve(stops, moves)
	c.awaitRecord("envoy", "envoy", "first", "second")

	first.serve(moves)
	change := c.add("shop.example.com")
	s.wantLag(t, change, nil, []string{"envoy"})
	first.Departed(stops)
	must(t, s.server.Wait(t.Context(), change))

	first.serve()
	first.Leave(t.Context())
	first.stop()
	s.wantLag(t, change, nil, []string{"envoy"})
	second.serve(moves)
	must(t, s.server.Wait(t.Context(), change))
	c.awaitRecord("envoy", "second")
}

func TestARouterThatDiesIsMissingUntilItIsDismissed(t *testing.T) {
	c := newCluster(t, "a", "b")
	r := c.newRouter("edge")
	r.serve(&shinglev1.Envoy{Id: "envoy-1", Instance: "x1"})
	c.awaitRecord("edge", "envoy-1")
	r.stop()
	change := c.add("shop.example.com")
	eventually(t, "both are missing", func() bool { return len(c.shards[0].registry.Missing()) == 2 })

	restarted := fleet.New(c.store.Replica(), time.Hour, quiet)
	must(t, restarted.Read(t.Context()))
	if len(restarted.Except(nil)) != 2 {
		t.Errorf("a shard that restarts knows of %v", restarted.Except(nil))
	}
	must(t, c.shards[0].server.Wait(t.Context(), model.Change{Key: model.ProbeKey, Position: change.Position}))

	for _, dryRun := range []bool{true, false} {
		c.shards[1].wantLag(t, change, []string{"edge"}, []string{"envoy-1"})
		dismissed, err := c.shards[0].registry.Dismiss(t.Context(), "edge", dryRun)
		if err != nil || len(dismissed) != 2 || dismissed[0].ID != "edge" || dismissed[1].Router != "edge" {
			t.Fatalf("Dismiss: %v, %v", dismissed, err)
		}
	}
	must(t, c.shards[1].server.Wait(t.Context(), change))
}
