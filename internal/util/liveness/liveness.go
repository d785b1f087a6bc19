// Package liveness finds the parts of a process that are stuck, which only a restart can mend.
package liveness

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	defaultInterval = time.Second
	// patience is how many intervals a probe may take. They are counted one by one, and not by
	// the clock, so that time in which the process did not run counts once at most.
	patience = 10
)

// A Monitor knows which parts are stuck. The zero Monitor watches none. It is safe for concurrent use.
type Monitor struct {
	// Interval is how often each part is probed, if not every second.
	Interval time.Duration

	mu    sync.Mutex
	stuck map[string]struct{}
}

// Watch calls probe again and again until ctx ends. A probe returns once it has seen its part
// move, and must wait for nothing outside the process, such as etcd or an Envoy.
func (m *Monitor) Watch(ctx context.Context, part string, probe func(), log *slog.Logger) {
	interval := cmp.Or(m.Interval, defaultInterval)
	for wake.Sleep(ctx, interval) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			probe()
		}()
		if returns(ctx, done, interval) {
			continue
		}
		m.set(part, true) // before logging, which may be what it is stuck on
		log.Error("a part of this process is stuck; /livez fails until it moves", "part", part)
		select {
		case <-done:
			m.set(part, false)
			log.Info("a part that was stuck has moved", "part", part)
		case <-ctx.Done():
		}
	}
}

// returns reports false if patience runs out before done is closed or ctx ends.
func returns(ctx context.Context, done <-chan struct{}, interval time.Duration) bool {
	for range patience {
		select {
		case <-done:
			return true
		case <-ctx.Done():
			return true
		case <-time.After(interval):
		}
	}
	return wake.Closed(done)
}

func (m *Monitor) set(part string, stuck bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stuck == nil {
		m.stuck = make(map[string]struct{})
	}
	delete(m.stuck, part)
	if stuck {
		m.stuck[part] = struct{}{}
	}
}

// Stuck returns the parts that are stuck now, in order. It waits for none of them.
func (m *Monitor) Stuck() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.stuck))
}

// Pass returns once it has had each of the locks, one at a time.
func Pass(locks ...sync.Locker) {
	for _, l := range locks {
		l.Lock()
		l.Unlock() //nolint:staticcheck // To have got it is the point.
	}
}

// Work marks the times when a loop is working, as opposed to waiting for the outside world.
// The zero Work is at rest. One goroutine calls Begin and End, and any may call Await.
type Work struct {
	turn atomic.Uint64 // odd while working
}

// Begin marks the start of a piece of work, and the end of any before it.
func (w *Work) Begin() { w.turn.Store((w.turn.Load() + 1) | 1) }

// End marks the end of the work, if there is any.
func (w *Work) End() { w.turn.Store((w.turn.Load() + 1) &^ 1) }

// Await returns once the piece of work that is under way, if any, has ended.
func (w *Work) Await() {
	for turn := w.turn.Load(); turn%2 == 1 && w.turn.Load() == turn; {
		time.Sleep(defaultInterval / 100)
	}
}
