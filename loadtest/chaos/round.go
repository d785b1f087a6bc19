package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// roundLimit bounds the traffic of a round, and then its audit.
	roundLimit = 90 * time.Second
	// calm is how long traffic runs before a fault, and after the recovery.
	calm = time.Second
)

// A round is one fault, the recovery from it and the audit that follows.
type round struct {
	*rig
	fault

	// load has every goroutine that sends requests or writes.
	load sync.WaitGroup
	// coldOpen is held for reading by each cold request, and for writing to pause them.
	coldOpen sync.RWMutex

	warm, cold   tally
	acknowledged atomic.Int64
	history      history
	// billed is the requests of all rounds so far, and unbilled those that this one has lost.
	billed, unbilled int64
	took             time.Duration
	logged           []excerpt

	mu       sync.Mutex
	failures []error
}

// fail records a missed target, unless err is nil.
func (r *round) fail(err error) {
	if err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failures = append(r.failures, err)
	}
}

// runRounds takes one deployment through the faults in turn, and reports on them.
func runRounds(ctx context.Context, o options, faults []fault, stdout, progress io.Writer) (err error) {
	r := &rig{options: o, shape: roundShape, progress: progress}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.setUp(ctx, faults[0].members); err != nil {
		return fmt.Errorf("set up: %w", err)
	}
	var rounds []*round
	for _, f := range faults {
		round, recovered := r.runRound(ctx, f)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		rounds = append(rounds, round)
		if !recovered {
			break
		}
	}
	return report(stdout, rounds)
}

// runRound also reports whether the deployment is fit for another round.
func (r *rig) runRound(ctx context.Context, f fault) (_ *round, recovered bool) {
	r.say("== %s: %s", f.name, f.title)
	round, start := &round{rig: r, fault: f}, time.Now()
	err := inTurn(ctx, limited(r.restock), round.endure, limited(round.audit))
	round.fail(err)
	round.took, round.logged = time.Since(start), r.children.news()
	for _, e := range round.logged {
		// A process that is killed has no exit status to say so.
		if _, race, found := strings.Cut(e.text, "WARNING: DATA RACE"); found {
			round.fail(fmt.Errorf("%s has a data race:%.4000s", e.name, race))
		}
	}
	return round, err == nil
}

func limited(take step) step {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, roundLimit)
		defer cancel()
		return take(ctx)
	}
}

// endure runs the fault and the recovery under load.
func (r *round) endure(ctx context.Context) error {
	stop := make(chan struct{})
	defer r.load.Wait()
	defer close(stop)
	for _, e := range r.edges() {
		r.load.Go(func() { r.sendWarm(ctx, stop, e) })
		r.load.Go(func() { r.sendCold(ctx, stop, e) })
	}
	r.load.Go(func() { r.write(ctx, stop, editInterval, r.editSite) })
	r.load.Go(func() { r.write(ctx, stop, domainInterval, r.addOrDelete) })
	for _, tenant := range tenants {
		r.load.Go(func() { r.race(ctx, stop, tenant) })
	}
	// The limit is not the load's, or it would fail the requests that are under way.
	bounded, cancel := context.WithTimeout(ctx, roundLimit)
	defer cancel()
	return inTurn(bounded,
		func(ctx context.Context) error { return r.growTo(ctx, r.members) }, r.settle, hold(calm),
		func(ctx context.Context) error { return r.inflict(r, ctx) }, r.settle,
		r.awaitWrite, hold(calm),
	)
}

// awaitWrite waits until one more write has been acknowledged.
func (r *round) awaitWrite(ctx context.Context) error {
	before := r.acknowledged.Load()
	return poll(ctx, "a write to be acknowledged", func(context.Context) error {
		if r.acknowledged.Load() == before {
			return fmt.Errorf("there have been none since the first %d", before)
		}
		return nil
	})
}
