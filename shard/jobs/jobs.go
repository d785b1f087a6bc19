// Package jobs runs background work over the partitions that are a shard's duty.
//
// A job says which partition it wants next, and is given that partition's domains from the
// shard's copy, which costs etcd nothing. A lease excludes nobody, so two shards may both take a
// partition to be their duty for a moment. Whatever a job writes has to allow for that.
package jobs

import (
	"cmp"
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const (
	// defaultPace is many times what it takes to read a domain, so that a pass over the copy
	// leaves the processor and the disk to handshakes.
	defaultPace = 100 * time.Microsecond
	// poll is how soon a change of duties, or of a job's mind, is noticed.
	poll = 250 * time.Millisecond
)

// A Shard is the one that a job runs in.
type Shard interface {
	// Duties returns the partitions whose background work is this shard's, and that it has loaded.
	Duties() model.PartitionSet
	Domains(model.Partition) ([]*model.Domain, error)
}

// A Job is one kind of work. Its functions are called from one goroutine.
type Job struct {
	// Next returns which of duties to visit next, and when. See [Timetable.Next].
	Next func(duties model.PartitionSet, now time.Time) (p model.Partition, at time.Time, ok bool)
	// Visit is given the domains of that partition, or why they cannot be read.
	Visit func(ctx context.Context, p model.Partition, domains []*model.Domain, err error)
	// Pace is how long to rest for each domain that has been read. Zero is the default.
	Pace time.Duration
}

// A Runner does one job. It belongs to one goroutine.
type Runner struct {
	shard Shard
	job   Job

	duties   model.PartitionSet
	dutiesAt time.Time // when they were read
	rested   time.Time // no partition is read before this

	planned model.Partition
	due     bool // planned is, by the time that Plan's channel receives
}

// NewRunner returns a runner that has done nothing yet.
func NewRunner(shard Shard, job Job) *Runner { return &Runner{shard: shard, job: job} }

// Run does the job until ctx ends. A job that has other events to attend to calls
// [Runner.Plan] and [Runner.Step] from a loop of its own.
func (r *Runner) Run(ctx context.Context) {
	for {
		select {
		case <-r.Plan():
			r.Step(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// Plan returns a channel that receives when [Runner.Step] is to be called.
func (r *Runner) Plan() <-chan time.Time {
	now := time.Now()
	if now.Sub(r.dutiesAt) >= poll {
		r.duties, r.dutiesAt = r.shard.Duties(), now
	}
	p, at, ok := r.job.Next(r.duties, now)
	wait := timeutil.Later(at, r.rested).Sub(now)
	r.planned, r.due = p, ok && wait <= poll
	if !r.due {
		wait = poll
	}
	return time.After(wait)
}

// Step visits the partition that Plan has found to be due, if it has.
func (r *Runner) Step(ctx context.Context) {
	if !r.due || ctx.Err() != nil {
		return
	}
	domains, err := r.shard.Domains(r.planned)
	r.rested = time.Now().Add(time.Duration(len(domains)) * cmp.Or(r.job.Pace, defaultPace))
	r.job.Visit(ctx, r.planned, domains, err)
}
