package deleteddb

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// sweepStep is what the times of sweeps are rounded up to, so that a tenant has few.
const sweepStep = 10 * time.Minute

// sweepKey returns the key that has k's tenant looked at once k is due. The time comes first,
// so that one read shows that there is nothing to do. It may outlive k, and the tenant.
func sweepKey(k *model.DeletedDomain) string {
	tenant := k.GetDomain().GetTenant()
	at := time.UnixMilli(k.GetPurgeUnixMilli()).Truncate(sweepStep).Add(sweepStep)
	return schema.Sweeps.Key(schema.Number(at.UnixMilli()), tenant)
}

// Sweep purges the deleted domains that were due some minutes before now, of those
// tenants whose partition is the caller's own. Any number of processes may do so at once.
// A fault in one tenant's records holds up no other tenant, and the first is returned.
func Sweep(ctx context.Context, s *store.Store, now time.Time, own func(model.Partition) bool) error {
	const page = 1000
	var fault error
	for from, to := schema.Sweeps.Key(), schema.Sweeps.Key(schema.Number(now.UnixMilli())); ; {
		var keys []string
		err := s.View(ctx, func(tx *store.Tx) (err error) {
			keys, err = store.KeysIn(tx, from, to, page)
			return err
		})
		if err != nil {
			return err
		}
		for _, key := range keys {
			if tenant := key[strings.LastIndexByte(key, '/')+1:]; own(model.PartitionOf(tenant)) {
				switch err := sweepTenant(ctx, s, now, tenant, key); {
				case errors.Is(err, store.ErrUnavailable), errors.Is(err, store.ErrFull), ctx.Err() != nil:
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
func sweepTenant(ctx context.Context, s *store.Store, now time.Time, tenant, sweep string) (err error) {
	for more := true; more && err == nil; {
		err = s.Update(ctx, func(tx *store.Tx) error {
			var keys []string
			for _, prefix := range []string{schema.PurgeQueues.Key(tenant, queueOf(true)), schema.PurgeQueues.Key(tenant, queueOf(false))} {
				due, err := store.KeysIn(tx, prefix, fmt.Sprintf("%s%016x", prefix, now.UnixMilli()), store.MaxBatch)
				if err != nil {
					return err
				}
				keys = append(keys, due...)
			}
			more = len(keys) >= store.MaxBatch
			if !more {
				tx.Delete(sweep)
			}
			for _, key := range keys[:min(len(keys), store.MaxBatch)] {
				if err := purgeAt(tx, tenant, key, "its time was up"); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return err
}
