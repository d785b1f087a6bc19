package ownership

import (
	"context"
	"slices"
	"sync"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	workers = 32
	// tenantWorkers leaves most of them to others, however slow one tenant's DNS is.
	tenantWorkers = 8
	tenantBacklog = 1024
	// Once backlog names wait, only tenants with none waiting are let in, up to twice that.
	backlog = 16 << 10
)

type job struct {
	tenant string
	name   hostname.Name
}

// A queue hands out the checks that are due, to each tenant in turn. What does not fit
// waits for its next time.
type queue struct {
	ready chan struct{} // there may be a job to take

	mu      sync.Mutex
	jobs    map[job]bool // waiting or running
	waiting map[string][]hostname.Name
	running map[string]int
	turns   []string // the tenants in waiting
}

func newQueue() *queue {
	return &queue{ready: make(chan struct{}, 1), jobs: make(map[job]bool), waiting: make(map[string][]hostname.Name), running: make(map[string]int)}
}

func (q *queue) offer(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := len(q.waiting[j.tenant])
	if q.jobs[j] || n >= tenantBacklog || len(q.jobs) >= 2*backlog || len(q.jobs) >= backlog && n > 0 {
		return
	}
	if n == 0 {
		q.turns = append(q.turns, j.tenant)
	}
	q.jobs[j], q.waiting[j.tenant] = true, append(q.waiting[j.tenant], j.name)
	wake.Signal(q.ready)
}

// take returns the next job that may run, for the caller to finish.
func (q *queue) take() (job, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i := slices.IndexFunc(q.turns, func(tenant string) bool { return q.running[tenant] < tenantWorkers })
	if i < 0 {
		return job{}, false
	}
	tenant := q.turns[i]
	names := q.waiting[tenant]
	q.turns = slices.Delete(q.turns, i, i+1)
	if len(names) > 1 {
		q.turns, q.waiting[tenant] = append(q.turns, tenant), names[1:]
	} else {
		delete(q.waiting, tenant)
	}
	q.running[tenant]++
	wake.Signal(q.ready)
	return job{tenant, names[0]}, true
}

func (q *queue) finish(j job) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.jobs, j)
	q.running[j.tenant]--
	if q.running[j.tenant] == 0 {
		delete(q.running, j.tenant)
	}
}

// work does jobs until ctx ends.
func (q *queue) work(ctx context.Context, do func(job)) {
	for ctx.Err() == nil {
		if j, ok := q.take(); ok {
			do(j)
			q.finish(j)
			continue
		}
		select {
		case <-q.ready:
		case <-ctx.Done():
		}
	}
}
