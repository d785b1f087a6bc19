package node

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// clusterOf has shards s0, s1 and so on, with these many Envoys. A negative count is for
// a shard that is still loading.
func clusterOf(envoys ...int) *shinglev1.Cluster {
	c := &shinglev1.Cluster{Routers: []*shinglev1.Router{{Id: "s0", Relay: true, Envoys: make([]*shinglev1.Envoy, 1000)}}}
	for i, n := range envoys {
		s := &shinglev1.Shard{Id: fmt.Sprint("s", i), State: shinglev1.Shard_ACTIVE, Reachable: true}
		if n < 0 {
			s.AssignedPartitionCount = 1
		}
		c.Shards = append(c.Shards, s)
		c.Routers = append(c.Routers, &shinglev1.Router{Id: s.GetId(), Envoys: make([]*shinglev1.Envoy, max(n, 0))})
	}
	return c
}

func TestExcess(t *testing.T) {
	for _, c := range []struct {
		envoys []int
		want   int
	}{
		{[]int{5}, 0},
		{[]int{1, 0, 0}, 0},
		{[]int{2, 0}, 1},
		{[]int{3, 2}, 0},
		{[]int{110, 90}, 0},
		{[]int{300, 300, 0, 0, 0, 0}, 190},
		{[]int{300, -1}, 0},
	} {
		if got := excess(clusterOf(c.envoys...), "s0"); got != c.want {
			t.Errorf("of %v, the first has %d too many, want %d", c.envoys, got, c.want)
		}
	}
}

func TestEnvoysThatKeepComingBackAreSoonLeftAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		sheds := 0
		spread(ctx, "s0", func() *shinglev1.Cluster { return clusterOf(4, 0) }, func(n int) int { sheds += n; return n })
		if sheds < 5 || sheds > 20 {
			t.Errorf("%d streams were ended in an hour of fake time", sheds)
		}
	})
}
