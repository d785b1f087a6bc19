package store

import (
	"context"
	"errors"
)

// UpdateAside is [Store.UpdateFor] for a party that must not hold up the rest. Others wait
// only for its commit, and not while fn runs, so a write that is slow to prepare, fails or
// changes nothing costs them no time. If another write gets in first, it is tried again in turn.
func (s *Store) UpdateAside(ctx context.Context, party string, proceed func() error, fn func(*Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.lanes.during(ctx, party, func() error {
		if err := proceed(); err != nil {
			return err
		}
		tx, err := s.run(ctx, fn)
		if err == nil && tx.Changed() {
			err = s.writer.during(ctx, tx.commit)
		}
		if errors.Is(err, ErrConflict) {
			return s.Update(ctx, fn)
		}
		return err
	})
}
