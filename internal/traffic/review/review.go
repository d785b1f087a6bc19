// Package review goes over the ledger for what tenants must be told: an origin that fails, and usage
// past an alert. It also prunes the ledger. Each shard does so for the tenants that are its duty.
package review

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
)

const (
	interval     = 3 * time.Second
	roundTimeout = time.Minute
	// slowRounds is how seldom the work is done that passes over every active tenant.
	slowRounds = 4
	// prunePartition is the partition whose duty it is to prune.
	prunePartition = 0
	// patience is how long a process that has gone without a goodbye keeps periods from being complete. All are
	// silent while the database is away, so none is given up until that has been back for catchUp.
	patience, catchUp = 2 * time.Hour, 5 * time.Minute
)

// A Copy is a shard's.
type Copy interface {
	Duties() model.PartitionSet
	Get(model.Key) (model.Answer, bool)
}

// A Reviewer does one shard's part of the work.
type Reviewer struct {
	Ledger    *ledger.Ledger
	Retention ledger.Retention
	Store     *store.Store
	Copy      Copy
	Log       *slog.Logger

	// steady is since when every round has succeeded, or zero.
	steady time.Time
	// These spare etcd a read of what the last round has left there.
	faults  map[string]fault
	alerted map[string]bool
}

// Run does a round every few seconds until ctx ends.
func (r *Reviewer) Run(ctx context.Context) {
	for round, failing := 0, false; wake.Sleep(ctx, interval); round++ {
		err := r.Round(ctx, time.Now(), round%slowRounds == 0)
		if err != nil && !failing && ctx.Err() == nil {
			r.Log.Warn("cannot review traffic figures; will retry", "error", err)
		}
		failing = err != nil
	}
}

// Round reviews origins, and if it is to be whole, alerts and retention too. A part that fails holds up no other.
func (r *Reviewer) Round(ctx context.Context, now time.Time, whole bool) error {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	duties := r.Copy.Duties()
	err := r.reviewOrigins(ctx, duties, now)
	if whole {
		err = errors.Join(err, r.reviewAlerts(ctx, duties, now))
	}
	if whole && duties.Has(prunePartition) {
		err = errors.Join(err, r.Ledger.Prune(ctx, r.Retention, now))
	}
	switch {
	case err != nil:
		r.steady = time.Time{}
	case r.steady.IsZero():
		r.steady = now
	case whole && duties.Has(prunePartition) && now.Sub(r.steady) >= catchUp:
		return r.Ledger.GiveUp(ctx, now.Add(-patience))
	}
	return err
}
