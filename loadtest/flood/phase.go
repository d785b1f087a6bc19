package flood

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	memoryInterval = 200 * time.Millisecond
	// A reading of memory is the median over this part of the half that ends with it.
	memoryWindow = 0.25
	// maxExamples is how many of its errors a tally keeps.
	maxExamples = 5
)

// A phase is one kind of unwelcome traffic.
type phase struct {
	name    string
	count   int
	rate    float64
	prepare func(context.Context) error // may be nil
	// send sends the i'th, and checks the answer.
	send func(ctx context.Context, i int) error
	// warm is set if the phase is junk. It sends the like of that for a name that Envoy holds.
	warm func(ctx context.Context, i int) error
}

// A tally counts failures. It is safe for concurrent use.
type tally struct {
	mu sync.Mutex
	failures
}

func (t *tally) note(err error) {
	if err == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Count++
	if len(t.Examples) < maxExamples {
		t.Examples = append(t.Examples, err.Error())
	}
}

// runPhase sends each half of p under hot traffic, and takes a reading after it.
func (f *flood) runPhase(ctx context.Context, p phase) (phaseReport, error) {
	f.Say("%s: %d, at %.0f a second", p.name, p.count, p.rate)
	r := phaseReport{Name: p.name, Sent: p.count}
	if p.prepare != nil {
		if err := p.prepare(ctx); err != nil {
			return r, err
		}
	}
	var failed, wrong tally
	answers := &failed
	if p.warm != nil {
		answers = &wrong
	}
	hotRequests, hotFetches, fetches := f.hotTurn.Load(), f.hotFetches.Load(), f.allFetches.Load()

	var took time.Duration
	var cold []time.Duration
	for half, at := range []*reading{&r.Middle, &r.End} {
		var memoryErr error
		beside := []func(context.Context){
			func(during context.Context) { f.keepHot(ctx, during, &failed) },
			func(during context.Context) { at.memory, memoryErr = f.watchMemory(ctx, during) },
		}
		if p.warm != nil {
			beside = append(beside, func(during context.Context) { cold = append(cold, f.timeCold(ctx, during, math.MaxInt, &failed)...) })
		}
		took += alongside(ctx, func() {
			rig.Pace(ctx, half*p.count/2, (half+1)*p.count/2, p.rate, func(i int) { answers.note(p.send(ctx, i)) })
		}, beside...)
		var err error
		at.holdings, err = f.holdings(ctx)
		if err != nil || memoryErr != nil {
			return r, errors.Join(err, memoryErr)
		}
	}
	r.Rate, r.Fetches = float64(p.count)/took.Seconds(), f.allFetches.Load()-fetches

	if p.warm != nil {
		r.Cold = &coldReport{Junk: latencyOf(cold)}
		r.Cold.Warm, r.Cold.WarmRate = f.baseline(ctx, p, r.Rate, &failed)
	}
	r.HotRequests, r.HotFetches = f.hotTurn.Load()-hotRequests, f.hotFetches.Load()-hotFetches
	r.Failed, r.WrongForJunk = failed.failures, wrong.failures
	return r, ctx.Err()
}

// baseline times cold names with p's warm traffic in place of its junk. It also returns the
// rate that was reached.
func (f *flood) baseline(ctx context.Context, p phase, rate float64, failed *tally) (latency, float64) {
	f.Say("%s: %d cold names under as much warm traffic", p.name, f.Samples)
	var cold []time.Duration
	var sent atomic.Int64
	took := alongside(ctx, func() { cold = f.timeCold(ctx, ctx, f.Samples, failed) },
		func(during context.Context) { f.keepHot(ctx, during, failed) },
		func(during context.Context) {
			rig.Pace(during, 0, math.MaxInt, rate, func(i int) {
				sent.Add(1)
				failed.note(p.warm(ctx, i))
			})
		})
	return latencyOf(cold), float64(sent.Load()) / took.Seconds()
}

// alongside runs work, and returns how long it took. Each of the others runs meanwhile,
// with a context that ends with the work, and is waited for.
func alongside(ctx context.Context, work func(), others ...func(during context.Context)) time.Duration {
	var running sync.WaitGroup
	defer running.Wait()
	during, stop := context.WithCancel(ctx)
	defer stop()
	for _, other := range others {
		running.Go(func() { other(during) })
	}
	start := time.Now()
	work()
	return time.Since(start)
}

// keepHot visits the hot names in turn. Like those below, it starts nothing once during has
// ended, and finishes what it has started.
func (f *flood) keepHot(ctx, during context.Context, failed *tally) {
	rig.Pace(during, 0, math.MaxInt, f.HotRate, func(int) { failed.note(f.visitHot(ctx, int(f.hotTurn.Add(1)), true)) })
}

// timeCold visits up to n crawled domains, longest evicted first. It returns the times of
// those that the tap saw to be cold.
func (f *flood) timeCold(ctx, during context.Context, n int, failed *tally) (times []time.Duration) {
	var mu sync.Mutex
	rig.Pace(during, 0, n, f.ColdRate, func(int) {
		d := f.crawled[int(f.coldTurn.Add(1))%len(f.crawled)]
		before := f.fetches[d.Name].Load()
		took, err := rig.Visit(ctx, f.envoy.HTTPS, d)
		failed.note(err)
		if err == nil && f.fetches[d.Name].Load() > before {
			mu.Lock()
			defer mu.Unlock()
			times = append(times, took)
		}
	})
	return times
}

// watchMemory returns the medians of the last samples. A Go heap saws, and Envoy's varies
// with the connections that are open.
func (f *flood) watchMemory(ctx, during context.Context) (memory, error) {
	var resident, heap, shingle []float64
	for tick := time.Tick(memoryInterval); len(heap) == 0 || during.Err() == nil; <-tick {
		r, err1 := rig.ResidentMiB(ctx, f.envoy.PID())
		h, err2 := rig.HeapMiB(ctx, f.envoy)
		s, err3 := rig.AnonymousMiB(ctx, f.shard.PID())
		if err := errors.Join(err1, err2, err3); err != nil {
			return memory{}, err
		}
		resident, heap, shingle = append(resident, r), append(heap, h), append(shingle, s)
	}
	from := int(float64(len(heap)) * (1 - memoryWindow))
	return memory{rig.Percentile(resident[from:], 50), rig.Percentile(heap[from:], 50), rig.Percentile(shingle[from:], 50)}, nil
}
