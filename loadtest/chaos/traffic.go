package main

import (
	"context"
	"sync"
	"time"
)

// How often each Envoy gets a request. One that is slow does not hold up the next.
const (
	warmInterval = 40 * time.Millisecond
	coldInterval = 100 * time.Millisecond
)

// A tally counts requests of one kind. It is safe for concurrent use.
type tally struct {
	mu           sync.Mutex
	sent, failed int
	slowest      time.Duration
}

func (t *tally) add(took time.Duration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sent++
	t.slowest = max(t.slowest, took)
	if err != nil {
		t.failed++
	}
}

func (r *round) sendWarm(ctx context.Context, stop <-chan struct{}, e *edge) {
	n := 0
	every(stop, warmInterval, func() {
		d := nth("warm", n%warmNames)
		n++
		r.load.Go(func() { r.request(ctx, e, d, &r.warm) })
	})
}

func (r *round) sendCold(ctx context.Context, stop <-chan struct{}, e *edge) {
	every(stop, coldInterval, func() {
		if !r.coldOpen.TryRLock() {
			return
		}
		d := nth("cold", e.coldVisited)
		e.coldVisited++
		r.load.Go(func() {
			defer r.coldOpen.RUnlock()
			r.request(ctx, e, d, &r.cold)
		})
	})
}

// request visits d, unless Envoy itself is down.
func (r *round) request(ctx context.Context, e *edge, d domain, t *tally) {
	if !e.open.TryRLock() {
		return
	}
	defer e.open.RUnlock()
	start := time.Now()
	_, err := e.expect(ctx, d)
	t.add(time.Since(start), err)
	r.fail(err)
}
