package ownership

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/shard/jobs"
)

const (
	recheckWorkers = 8
	// recheckGap is the time between two checks, where the partition's turn is long enough.
	// Each is a read of etcd and several of DNS, which would otherwise come in bursts.
	recheckGap = 20 * time.Millisecond
)

// recheckAll checks the serving domains of one partition after another. If DNS is too slow for
// it to keep up, it goes on from where it is, and a round takes longer.
func (r *runner) recheckAll(ctx context.Context) {
	timetable := jobs.Timetable{First: r.Schedule.nextRecheck}
	jobs.NewRunner(r.shard, jobs.Job{
		Next: timetable.Next,
		Visit: func(ctx context.Context, p model.Partition, domains []*model.Domain, err error) {
			r.report(ctx, errors.Join(err, r.recheckDomains(ctx, domains)))
			timetable.Set(p, r.Schedule.nextRecheck(p, time.Now()))
		},
	}).Run(ctx)
}

// recheckDomains spreads the checks of one partition's domains over half of its share of a round.
func (r *runner) recheckDomains(ctx context.Context, domains []*model.Domain) error {
	var group errgroup.Group
	group.SetLimit(recheckWorkers)
	start := time.Now()
	for i, d := range domains {
		at := start.Add(time.Duration(i) * min(recheckGap, r.Schedule.step()/2/time.Duration(len(domains))))
		if name, err := hostname.Parse(d.GetHostname()); err == nil && wake.Sleep(ctx, time.Until(at)) {
			group.Go(func() error { return r.check(ctx, d.GetTenant(), name, rechecked) })
		}
	}
	return group.Wait()
}
