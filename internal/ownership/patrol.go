package ownership

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/wake"
)

const patrolWorkers = 8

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
		for _, d := range domains {
			if name, err := hostname.Parse(d.GetHostname()); err == nil && ctx.Err() == nil {
				group.Go(func() error { return r.check(ctx, d.GetTenant(), name, patrolled) })
			}
		}
		r.report(ctx, group.Wait())
	}
}
