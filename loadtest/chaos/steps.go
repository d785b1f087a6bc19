package main

import (
	"context"
	"fmt"
	"time"
)

const pollInterval = 100 * time.Millisecond

type step = func(context.Context) error

// inTurn takes each step, and stops at the first that fails.
func inTurn(ctx context.Context, steps ...step) error {
	for _, take := range steps {
		if err := take(ctx); err != nil {
			return err
		}
	}
	return nil
}

// hold leaves things as they are for a while, so that traffic meets them.
func hold(d time.Duration) step {
	return func(ctx context.Context) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// poll calls check until it succeeds. It is for what other processes tell only when asked.
func poll(ctx context.Context, goal string, check step) error {
	var obstacle error
	for {
		attempt, cancel := context.WithTimeout(ctx, callTimeout)
		err := check(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if obstacle == nil || ctx.Err() == nil { // a check cut short by ctx says nothing new
			obstacle = err
		}
		if err := hold(pollInterval)(ctx); err != nil {
			return fmt.Errorf("wait for %s: %w: %w", goal, err, obstacle)
		}
	}
}

// every calls do at each interval until stop is closed.
func every(stop <-chan struct{}, interval time.Duration, do func()) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
			do()
		case <-stop:
			return
		}
	}
}

// do makes a step of what cannot fail.
func do(f func()) step {
	return func(context.Context) error {
		f()
		return nil
	}
}

// try makes a step of what needs no context.
func try(f func() error) step {
	return func(context.Context) error { return f() }
}

// chain makes one step of several.
func chain(steps ...step) step {
	return func(ctx context.Context) error { return inTurn(ctx, steps...) }
}
