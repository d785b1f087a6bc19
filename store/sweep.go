package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// sweepStep is what the times of sweeps are rounded up to, so that a tenant has few.
const sweepStep = 10 * time.Minute

func (l layout) sweeps() string          { return string(l) + "sweep/" }
func (l layout) sweepsAt(t int64) string { return fmt.Sprintf("%s%016x/", l.sweeps(), t) }

// sweep returns the key that has k's tenant looked at once k is due. The time comes first,
// so that one read shows that there is nothing to do. It may outlive k, and the tenant.
func (l layout) sweep(k *model.DeletedDomain) string {
	tenant := k.GetDomain().GetTenant()
	at := time.UnixMilli(k.GetPurgeUnixMilli()).Truncate(sweepStep).Add(sweepStep)
	return within(l.sweepsAt(at.UnixMilli()), model.PartitionOf(tenant)) + tenant
}

// SweepDeleted purges the deleted domains that were due some minutes before now, of those
// tenants whose partition is the caller's own. Any number of processes may do so at once.
// A fault in one tenant's records holds up no other tenant, and the first is returned.
func (s *Store) SweepDeleted(ctx context.Context, now time.Time, own func(model.Partition) bool) error {
	const page = 1000
	var fault error
	for from, to := s.keys.sweeps(), s.keys.sweepsAt(now.UnixMilli()); ; {
		var keys []string
		err := s.View(ctx, func(tx *Tx) (err error) {
			keys, err = tx.keysIn(from, to, page)
			return err
		})
		if err != nil {
			return err
		}
		for _, key := range keys {
			if tenant := key[strings.LastIndexByte(key, '/')+1:]; own(model.PartitionOf(tenant)) {
				switch err := s.sweepTenant(ctx, now, tenant, key); {
				case errors.Is(err, ErrUnavailable), errors.Is(err, ErrFull), ctx.Err() != nil:
					return cmp.Or(err, ctx.Err())
				case err != nil && fault == nil:
					fault = fmt.Errorf("sweep tenant %q: %w", tenant, err)
				}
			}
			from = key + "\x00"
		}
		if len(keys) < page {
			return fault
		}
	}
}

// sweepTenant purges what is due of a tenant's, and then deletes the key that called for that.
func (s *Store) sweepTenant(ctx context.Context, now time.Time, tenant, sweep string) (err error) {
	for more := true; more && err == nil; {
		err = s.Update(ctx, func(tx *Tx) error {
			var keys []string
			for _, prefix := range []string{tx.keys.purgeQueue(tenant, true), tx.keys.purgeQueue(tenant, false)} {
				due, err := tx.keysIn(prefix, fmt.Sprintf("%s%016x", prefix, now.UnixMilli()), MaxBatch)
				if err != nil {
					return err
				}
				keys = append(keys, due...)
			}
			if more = len(keys) >= MaxBatch; !more {
				tx.delete(sweep)
			}
			for _, key := range keys[:min(len(keys), MaxBatch)] {
				if err := tx.purgeAt(tenant, key, "its time was up"); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return err
}
