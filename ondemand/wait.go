package ondemand

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
)

// workerGrace covers the time between Envoy's acknowledgement, which comes from its
// main thread, and its workers switching over.
const workerGrace = 10 * time.Millisecond

// Wait returns once every connected Envoy has applied a change, or does not hold the
// names that it touches and would get it on asking. It fails with a
// [*model.RejectedError], or if ctx ends first, a [*model.LagError].
func (s *Server) Wait(ctx context.Context, change model.Change) error {
	if s.source.Sync(ctx, change.Position) != nil {
		return new(model.LagError)
	}
	names := s.source.FedBy(change.Key)
	if len(names) == 0 {
		return nil
	}

	conns := s.connections()
	results := make([]error, len(conns))
	var group sync.WaitGroup
	for i, c := range conns {
		group.Go(func() { results[i] = c.await(ctx, names) })
	}
	group.Wait()

	var lagging []string
	for i, err := range results {
		if rejected := new(model.RejectedError); errors.As(err, &rejected) {
			return rejected
		} else if err != nil {
			lagging = append(lagging, conns[i].id)
		}
	}
	if len(lagging) > 0 {
		slices.Sort(lagging)
		return &model.LagError{Envoys: lagging}
	}
	time.Sleep(workerGrace)
	return nil
}

// A wait is a call of await, as the connection's loop sees it.
type wait struct {
	names     []hostname.Name
	abandoned <-chan struct{}
	reason    chan string // receives once: Envoy's reason for a rejection, or nothing
	barrier   *Barrier
}

// await waits for Envoy to catch up on names, or to disconnect.
func (c *conn) await(ctx context.Context, names []hostname.Name) error {
	w := &wait{names: names, abandoned: ctx.Done(), reason: make(chan string, 1)}
	for submit := c.waits; ; submit = nil {
		select {
		case submit <- w:
		case reason := <-w.reason:
			if reason != "" {
				return &model.RejectedError{Envoy: c.id, Reason: reason}
			}
			return nil
		case <-c.rpc.Context().Done():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// finished tells the waiter if its barrier has been passed, and reports whether the
// wait is over, for that reason or because it gave up.
func (w *wait) finished() bool {
	select {
	case <-w.abandoned:
		return true
	default:
	}
	passed, reason := w.barrier.Passed()
	if passed {
		w.reason <- reason
	}
	return passed
}
