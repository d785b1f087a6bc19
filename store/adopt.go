package store

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// Adopt declares that what etcd holds now is the truth, though it be older than what
// shards have copied, or another store altogether. It starts a new epoch, which it
// returns, and every copy is then loaded again. It fails with [ErrNoStore] if etcd
// has no store at all.
//
// A process that has just started has seen no epoch, and a backup may lack the latest.
// The time of day is above them all the same, unless the clock is behind or the last
// adoption was a moment ago. Shards then stay stopped until a later Adopt.
func (s *Store) Adopt(ctx context.Context) (epoch int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = retry(ctx, func() error {
		tx, identity := s.begin(ctx), new(model.Identity)
		found, err := tx.get(tx.keys.identity(), identity)
		if err != nil {
			return err
		}
		if !found {
			return tx.unlessRestoring(errorf(ErrNoStore, "etcd has no store at %s to adopt; first restore a backup, or run `shingle store init`", tx.keys))
		}
		if err := tx.checkKey(identity); err != nil {
			return err
		}
		epoch = max(identity.GetEpoch()+1, s.witness.latest().Epoch+1, time.Now().Unix())
		identity.Epoch, identity.Adopted, identity.Dispute = epoch, true, nil
		tx.identity = identity
		if err := tx.put(tx.keys.identity(), identity); err != nil {
			return err
		}
		return tx.commit()
	})
	return epoch, err
}
