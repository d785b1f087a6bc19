package shard

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/verdictdb"
)

const (
	// maxVerdicts is how many may wait to be stored. Without one, each Envoy finds
	// out for itself.
	maxVerdicts  = 4096
	verdictRetry = time.Second
)

// verdicts are what Envoys have made of versions, on their way to the store.
type verdicts struct {
	wake chan struct{}

	mu      sync.Mutex
	queue   []*model.Verdict
	failing bool
	moved   chan struct{} // closed and replaced after each try
}

func newVerdicts() *verdicts {
	return &verdicts{wake: make(chan struct{}, 1), moved: make(chan struct{})}
}

func (q *verdicts) add(reported []*model.Verdict) {
	if len(reported) == 0 {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, v := range reported {
		known := slices.ContainsFunc(q.queue, func(other *model.Verdict) bool {
			return other.GetKey() == v.GetKey() && other.Subject() == v.Subject() && (other.GetRejection() == nil) == (v.GetRejection() == nil)
		})
		if !known && len(q.queue) < maxVerdicts {
			q.queue = append(q.queue, v)
		}
	}
	wake.Signal(q.wake)
}

// store writes the verdicts as they come, until ctx ends.
func (q *verdicts) store(ctx context.Context, s *store.Store, log *slog.Logger) {
	for ctx.Err() == nil {
		q.mu.Lock()
		var next *model.Verdict
		if len(q.queue) > 0 {
			next = q.queue[0]
		}
		q.mu.Unlock()
		if next == nil {
			select {
			case <-q.wake:
			case <-ctx.Done():
			}
			continue
		}

		err := s.Update(ctx, func(tx *store.Tx) error { return verdictdb.Record(tx, next) })
		again := errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrConflict) || errors.Is(err, store.ErrFull)
		q.mu.Lock()
		news := err != nil && !q.failing
		q.failing = again
		if !again {
			q.queue = q.queue[1:]
		}
		broadcast(&q.moved)
		q.mu.Unlock()
		if news && ctx.Err() == nil {
			log.Warn("cannot store what an Envoy made of a record", "key", next.GetKey(), "retrying", again, "error", err)
		}
		if again {
			wake.Sleep(ctx, verdictRetry)
		}
	}
}

// await returns once no verdict that bears on a change to a record is waiting, or when
// that is not to be expected soon. For a domain, its site's do.
func (q *verdicts) await(ctx context.Context, changed model.Key) {
	bears := func(v *model.Verdict) bool {
		key := v.Subject().Key
		return key == changed || changed.Kind == model.KindDomain && key.Kind == model.KindSite
	}
	for {
		q.mu.Lock()
		waiting, moved := !q.failing && slices.ContainsFunc(q.queue, bears), q.moved
		q.mu.Unlock()
		if !waiting {
			return
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return
		}
	}
}
