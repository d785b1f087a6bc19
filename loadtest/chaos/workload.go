package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
)

const (
	// These are enough for the longest plan, at the rates of the writers and visitors.
	coldNames, doomedNames = 200, 80
	// maxEmbargo is how long a name may be kept from visitors after it is written.
	maxEmbargo = 20 * time.Second
)

// A workload is the writers, visitors and operator of a trial.
type workload struct {
	rig    *rig
	record *recorder

	// How many names of each series have been written, and the last version of any site.
	added, deleted, version atomic.Int64

	mu      sync.Mutex
	written []embargo
	// These have the names that are being visited, and those whose last visit failed.
	visiting, unanswered map[target]bool
}

// An embargo keeps visitors from a name for a while. A router that has had a record never goes
// back on it, so only a first visit can show that it uses a copy that lags.
type embargo struct {
	domain
	until time.Time
}

// stock stores the names that are there from the start. Both Envoys load half of those that
// are to be deleted.
func (w *workload) stock(ctx context.Context) error {
	w.visiting, w.unanswered = make(map[target]bool), make(map[target]bool)
	if err := errors.Join(w.rig.storeSeries(ctx, "cold", 0, coldNames), w.rig.storeSeries(ctx, "doomed", 0, doomedNames)); err != nil {
		return err
	}
	for _, e := range w.rig.edges() {
		for n := 0; n < doomedNames; n += 2 {
			if _, err := e.expect(ctx, nth("doomed", n)); err != nil {
				return err
			}
		}
	}
	// The position of one more write is past all of those.
	last, err := w.rig.anyAPI().CreateDomain(ctx, nth("stocked", 0).creation())
	if err != nil {
		return err
	}
	change, err := model.ParseChange(last.GetChangeToken())
	if err := errors.Join(err, w.rig.anyAPI().Wait(ctx, last)); err != nil {
		return err
	}
	now := time.Now()
	for _, d := range slices.Concat(series("warm", warmNames), series("cold", coldNames), series("doomed", doomedNames)) {
		w.record.send(judge.Write{Action: judge.Create, Record: d.name, Position: change.Position, Acknowledged: now, Waited: now})
	}
	w.record.backUp()
	return nil
}

func series(name string, n int) (domains []domain) {
	for i := range n {
		domains = append(domains, nth(name, i))
	}
	return domains
}

// touch notes that a name is being written, and reports whether visitors may have it at once.
func (w *workload) touch(d domain) bool {
	e, atOnce := embargo{d, time.Now()}, rand.N(3) == 0
	if !atOnce {
		e.until = e.until.Add(rand.N(maxEmbargo))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.written = append(w.written, e)
	return atOnce
}

// anyWritten returns a name that has been written and is under no embargo, if there is one.
func (w *workload) anyWritten() (domain, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, i := range rand.Perm(len(w.written)) {
		if w.written[i].until.Before(time.Now()) {
			return w.written[i].domain, true
		}
	}
	return domain{}, false
}

func (w *workload) allWritten() (domains []domain) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.written {
		domains = append(domains, e.domain)
	}
	return domains
}

// A chore is done at an interval. One that is slow does not hold up the next.
type chore struct {
	interval time.Duration
	do       func()
}

// repeat does chores until stop is closed, and returns once all have ended.
func repeat(stop <-chan struct{}, chores ...chore) {
	var running sync.WaitGroup
	for _, c := range chores {
		running.Go(func() { every(stop, c.interval, func() { running.Go(c.do) }) })
	}
	running.Wait()
}
