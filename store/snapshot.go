package store

import (
	"context"
	"errors"
	"time"
)

const (
	// BulkTimeout bounds each request of work that covers the whole store.
	BulkTimeout = 30 * time.Second
	// maxSnapshots is how many times such work starts, if etcd keeps compacting under it.
	maxSnapshots = 4
)

// AtOneRevision calls fn with a transaction that has read the identity, for it to scan the
// store at that revision for as long as it takes. If etcd compacts the revision meanwhile,
// it calls fn again with a later one.
func (s *Store) AtOneRevision(ctx context.Context, fn func(*Tx) error) error {
	for range maxSnapshots {
		var snapshot *Tx
		if err := s.View(ctx, func(tx *Tx) error { snapshot = tx; return nil }); err != nil {
			return err
		}
		snapshot.ctx = ctx
		if err := fn(snapshot); !errors.Is(err, ErrConflict) {
			if err != nil {
				return err
			}
			// An etcd that has been replaced meanwhile has revisions of the same numbers.
			return s.View(ctx, func(tx *Tx) error {
				if tx.identity.GetEpoch() != snapshot.identity.GetEpoch() {
					return errors.New("the store was restored or adopted while it was being read; try again")
				}
				return nil
			})
		}
	}
	return Errorf(ErrConflict, "etcd compacted its history %d times before the whole store could be read; have it keep more, with --auto-compaction-retention", maxSnapshots)
}
