// Package janitor clears away what a store has kept for long enough: deleted domains and
// old events.
package janitor

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/eventlog"
)

// interval is the mean time between rounds. One that finds nothing to do is a few small reads.
const interval = 10 * time.Second

// logPartition is the partition whose duty it is to trim the log.
const logPartition = 0

// A Janitor does one shard's part of the work.
type Janitor struct {
	Store     *store.Store
	Retention store.Retention
	// Duties returns the partitions whose background work is this shard's.
	Duties func() model.PartitionSet
	Meter  metric.Meter
	Log    *slog.Logger
}

// Run does a round every few seconds until ctx ends.
func (j Janitor) Run(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-time.After(interval/2 + rand.N(interval)): // so that shards do not all read at once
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

// Round clears away what is due at a time. A part that fails holds up no other.
func (j Janitor) Round(ctx context.Context, now time.Time) (err error) {
	duties := j.Duties()
	if duties.Has(logPartition) {
		err = eventlog.Trim(ctx, j.Store, now, j.Retention)
	}
	return errors.Join(err, deleteddb.Sweep(ctx, j.Store, now, duties.Has), j.measure(ctx, now))
}

// measure reports how far back the log goes.
func (j Janitor) measure(ctx context.Context, now time.Time) error {
	return j.Store.View(ctx, func(tx *store.Tx) error {
		oldest, err := eventlog.Oldest(tx)
		if !oldest.IsZero() {
			age := telemetry.Must(j.Meter.Int64Gauge("shingle.oldest_event.age", metric.WithUnit("s"),
				metric.WithDescription("The age of the oldest event that is kept.")))
			age.Record(ctx, int64(now.Sub(oldest).Seconds()))
		}
		return err
	})
}
