package jobs

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A fakeShard has 1,000 domains in each partition.
type fakeShard struct {
	duties atomic.Pointer[model.PartitionSet]
}

func (s *fakeShard) Duties() model.PartitionSet { return *s.duties.Load() }

func (*fakeShard) Domains(model.Partition) ([]*model.Domain, error) {
	return make([]*model.Domain, 1000), nil
}

func (s *fakeShard) assign(partitions ...model.Partition) {
	var set model.PartitionSet
	for _, p := range partitions {
		set.Add(p)
	}
	s.duties.Store(&set)
}

func TestAJobFollowsItsTimetableItsDutiesAndItsPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shard, start := new(fakeShard), time.Now()
		shard.assign(1, 2)
		table := Timetable{First: func(p model.Partition, now time.Time) time.Time { return now.Add(time.Duration(p)) }}
		visits := make(chan string, 100)
		go NewRunner(shard, Job{Next: table.Next, Visit: func(_ context.Context, p model.Partition, _ []*model.Domain, _ error) {
			table.Set(p, time.Now().Add(time.Minute))
			visits <- fmt.Sprint(p, " at ", time.Since(start).Round(100*time.Millisecond))
		}}).Run(t.Context())
		expect := func(want string) {
			t.Helper()
			if got := <-visits; got != want {
				t.Errorf("got a visit to %s, want %s", got, want)
			}
		}
		expect("1 at 0s")
		expect("2 at 100ms") // after a rest for the first one's domains
		expect("1 at 1m0s")
		expect("2 at 1m0.1s")

		shard.assign(2, 3)
		if got := <-visits; !strings.HasPrefix(got, "3 at 1m0.") {
			t.Errorf("after a change of duties, got a visit to %s", got)
		}
		expect("2 at 2m0.1s")
	})
}
