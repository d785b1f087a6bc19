package store

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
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
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	err = retry(ctx, func() error {
		tx, identity := s.begin(ctx), new(model.Identity)
		found, err := tx.Get(schema.Identity.Key(), identity)
		if err != nil {
			return err
		}
		if !found {
			return tx.unlessRestoring(Errorf(ErrNoStore, "etcd has no store at %s to adopt; first restore a backup, or run `shingle store init`", tx.root))
		}
		if err := tx.checkKey(identity); err != nil {
			return err
		}
		epoch = max(identity.GetEpoch()+1, s.fence.latest().Epoch+1, time.Now().Unix())
		identity.Epoch, identity.Adopted, identity.Dispute = epoch, true, nil
		tx.identity = identity
		if err := tx.Put(schema.Identity.Key(), identity); err != nil {
			return err
		}
		return tx.commit()
	})
	return epoch, err
}

// Override is [Store.Update] for a restore, which replaces the identity that any other
// transaction has to check first. It returns the revision of its commit.
func (s *Store) Override(ctx context.Context, fn func(*Tx) error) (revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	committed := new(model.Meta)
	err = retry(ctx, func() error {
		tx := s.begin(ctx)
		tx.fence = new(fence) // there is no store yet to have seen
		tx.Touch(committed)
		if err := fn(tx); err != nil {
			return err
		}
		return tx.commit()
	})
	return committed.GetRevision(), err
}
