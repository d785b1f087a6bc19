// Package janitor clears away what a store has kept for long enough: deleted domains and
// old events.
package janitor

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// interval is the mean time between rounds. One that finds nothing to do is a few small reads.
const interval = 10 * time.Second

// logPartition is the partition whose holders trim the log.
const logPartition = 0

// A Janitor does one shard's part of the work.
type Janitor struct {
	Store     *store.Store
	Retention store.Retention
	// Holds reports whether the shard has a partition. No harm comes of two having one.
	Holds func(model.Partition) bool
	Log   *slog.Logger
}

// Run does a round every few seconds until ctx ends.
func (j Janitor) Run(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-time.After(interval/2 + rand.N(interval)): // so that a partition's holders seldom meet
		case <-ctx.Done():
			return
		}
		err := j.Round(ctx, time.Now())
		if err != nil && !failing && ctx.Err() == nil {
			j.Log.Warn("cannot clear away deleted domains and old events; will retry", "error", err)
		}
		failing = err != nil
	}
}

// Round clears away what is due at a time.
func (j Janitor) Round(ctx context.Context, now time.Time) error {
	if j.Holds(logPartition) {
		if err := j.Store.TrimEvents(ctx, j.Retention.EventBytes); err != nil {
			return err
		}
	}
	return j.Store.SweepDeleted(ctx, now, j.Holds)
}
