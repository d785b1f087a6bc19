package ownership

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/shard/jobs"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

const (
	// lookBack covers the checks that fell due while a partition passed to this shard.
	lookBack = time.Minute
	// relist is how long a partition goes unread at most, in case the watch has missed a check.
	relist = 10 * time.Minute
	// maxEnded is how many checks that have run out are deleted at once.
	maxEnded = 100
)

// A runner is a verifier at work in the background.
type runner struct {
	*Verifier
	shard jobs.Shard
	queue *queue

	mu     sync.Mutex
	duties model.PartitionSet
	due    [model.Partitions]time.Time // when a check of the partition next is

	// These are the timekeeper's own.
	listed  [model.Partitions]time.Time // the checks up to then have been offered
	resting [model.Partitions]time.Time
}

// Run checks the domains that are the shard's duty, until ctx ends.
func (v *Verifier) Run(ctx context.Context, shard jobs.Shard) {
	r := &runner{Verifier: v, shard: shard, queue: newQueue()}
	var group sync.WaitGroup
	defer group.Wait()
	for range workers {
		group.Go(func() { r.queue.work(ctx, func(j job) { r.report(ctx, v.check(ctx, j.tenant, j.name, scheduled)) }) })
	}
	group.Go(func() { r.recheckAll(ctx) })
	group.Go(func() {
		for ok := true; ok; ok = wake.Sleep(ctx, v.Schedule.Shortest) {
			r.report(ctx, domaindb.WatchChecks(ctx, v.Store, r.forget, r.started))
		}
	})
	for ok := true; ok; ok = wake.Sleep(ctx, v.Schedule.Shortest/5) {
		r.report(ctx, r.keepTime(ctx))
	}
}

// report logs err, unless it is about etcd, of which the shard already tells.
func (r *runner) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) && !errors.Is(err, store.ErrNoStore) {
		r.Log.Warn("cannot check a domain; will retry", "error", err)
	}
}

// forget has every partition listed again.
func (r *runner) forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.due[:])
}

func (r *runner) started(c *model.Check, isNew bool) {
	p := model.PartitionOf(c.GetHostname())
	if next, ok := r.Schedule.next(c, time.Time{}); ok && r.dueBy(p, next) && isNew {
		r.offer(c)
	}
}

// dueBy has p listed at t or sooner, and reports whether it is this shard's duty.
func (r *runner) dueBy(p model.Partition, t time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.Before(r.due[p]) {
		r.due[p] = t
	}
	return r.duties.Has(p)
}

func (r *runner) offer(c *model.Check) {
	if name, err := hostname.Parse(c.GetHostname()); err == nil {
		r.queue.offer(job{c.GetTenant(), name})
	}
}

// keepTime lists the partitions that have a check due.
func (r *runner) keepTime(ctx context.Context) error {
	duties := r.shard.Duties()
	r.mu.Lock()
	for p := range duties.Without(r.duties).All() {
		r.due[p], r.listed[p] = time.Time{}, time.Now().Add(-lookBack)
	}
	r.duties = duties
	r.mu.Unlock()

	for p := range duties.All() {
		if now := time.Now(); now.After(r.resting[p]) && r.takeDue(p, now) {
			if err := r.list(ctx, p, now); err != nil {
				r.dueBy(p, now.Add(r.Schedule.Shortest))
				return err
			}
		}
	}
	return nil
}

// takeDue reports whether p is due, and if so puts it off, for a listing to bring forward.
func (r *runner) takeDue(p model.Partition, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.due[p].After(now) {
		return false
	}
	r.due[p] = now.Add(relist)
	return true
}

// list offers the checks of p that have fallen due, and ends those that have run out.
func (r *runner) list(ctx context.Context, p model.Partition, now time.Time) error {
	var (
		ended []*model.Check
		count int
	)
	err := domaindb.Checks(ctx, r.Store, p, func(c *model.Check) {
		count++
		next, ok := r.Schedule.next(c, r.listed[p])
		if ok && !next.After(now) {
			r.offer(c)
			next, ok = r.Schedule.next(c, now)
		}
		if !ok && len(ended) < maxEnded {
			ended = append(ended, c)
		} else {
			r.dueBy(p, next)
		}
	})
	if err != nil {
		return err
	}
	r.listed[p], r.resting[p] = now, now.Add(r.Schedule.rest(count))
	if len(ended) == 0 {
		return nil
	}
	return r.update(ctx, func(tx *store.Tx) error { return domaindb.EndChecks(tx, ended...) })
}
