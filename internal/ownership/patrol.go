package ownership

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	patrolWorkers = 8
	// patrolGap is the time between two checks, where the partition's turn is long enough.
	// Each is a read of etcd and several of DNS, which would otherwise come in bursts.
	patrolGap = 20 * time.Millisecond
)

// patrol checks the serving domains of one partition after another. If DNS is too slow for
// it to keep up, it goes on from where it is, and a round takes longer.
func (r *runner) patrol(ctx context.Context) {
	step := r.Schedule.step()
	for at := time.Now().Truncate(step).Add(step); wake.Sleep(ctx, time.Until(at)); at = at.Add(step) {
		p := model.Partition(at.Sub(at.Truncate(r.Schedule.Patrol)) / step % model.Partitions)
		if !r.shard.Duties().Has(p) {
			continue
		}
		domains, err := r.shard.Domains(p)
		r.report(ctx, err)
		var group errgroup.Group
		group.SetLimit(patrolWorkers)
		for i, d := range domains {
			turn := at.Add(time.Duration(i) * min(patrolGap, step/2/time.Duration(len(domains))))
			if name, err := hostname.Parse(d.GetHostname()); err == nil && wake.Sleep(ctx, time.Until(turn)) {
				group.Go(func() error { return r.check(ctx, d.GetTenant(), name, patrolled) })
			}
		}
		r.report(ctx, group.Wait())
	}
}
