// Package rotation changes the key that seals, and says which keys are still needed.
package rotation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/membership"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// shardPoll is how often a rotation asks whether the shards are ready for its next step.
const shardPoll = 100 * time.Millisecond

// A Rotation is a change of the key that seals.
type Rotation struct {
	KeyID string
	// PerSecond is the most secrets to seal again in a second. It is above zero.
	PerSecond int
	// Patience is how long to wait for the shards to have the key, and again for their copies.
	Patience time.Duration
	// IgnoreAway is to wait for no shard that is away. One that lacks the key when it is back
	// will not follow the store until it has it.
	IgnoreAway bool
	// Waiting is told of each new reason to wait, and Progress of how many secrets are done.
	Waiting  func(why string)
	Progress func(done int)
}

// Rotate waits until every shard has a key, makes it the one that seals, seals every secret
// again, and waits until no shard's copy needs another. Nothing else in a record changes, not
// even its generation. It fails with [store.ErrInUse] if it has waited in vain. It can be interrupted
// and called again, and by several processes at once.
func Rotate(ctx context.Context, s *store.Store, r Rotation) error {
	if err := r.await(ctx, func() error { return startSealing(ctx, s, r.KeyID, r.IgnoreAway) }); err != nil {
		return fmt.Errorf("the rotation has not started: %w", err)
	}
	if err := resealAll(ctx, s, r); err != nil {
		return fmt.Errorf("the rotation has not finished, so keep both keys: %w", err)
	}
	err := r.await(ctx, func() error {
		status, err := Status(ctx, s)
		if err != nil {
			return err
		}
		return obstacles(status.copiesBehind(r.IgnoreAway))
	})
	if err != nil {
		return fmt.Errorf("the store needs only key %s, but not every shard has followed: %w", r.KeyID, err)
	}
	return nil
}

// await calls try until it does not fail with [store.ErrInUse], or patience runs out.
func (r Rotation) await(ctx context.Context, try func() error) error {
	for deadline, told := time.Now().Add(r.Patience), ""; ; {
		err := try()
		if !errors.Is(err, store.ErrInUse) || !time.Now().Before(deadline) {
			return err
		}
		if err.Error() != told {
			told = err.Error()
			r.Waiting(told)
		}
		if !wake.Sleep(ctx, shardPoll) {
			return ctx.Err()
		}
	}
}

func obstacles(reasons []string) error {
	if len(reasons) == 0 {
		return nil
	}
	return store.Errorf(store.ErrInUse, "%s", strings.Join(reasons, "; "))
}

// startSealing makes a key the one that seals from now on, in every process at once. It changes
// nothing unless every shard has said that it has the key.
func startSealing(ctx context.Context, s *store.Store, id string, ignoreAway bool) error {
	return s.Update(ctx, func(tx *store.Tx) error {
		status, err := readStatus(tx)
		switch {
		case err != nil || status.Needed[0] == id:
			return err
		case !slices.Contains(status.Held, id):
			return fmt.Errorf("%w, but only %s", sealing.MissingKey(id), strings.Join(status.Held, ", "))
		}
		if err := obstacles(membership.Lacking(status.Shards, id, ignoreAway)); err != nil {
			return err
		}
		retiring := slices.DeleteFunc(status.Needed, func(other string) bool { return other == id })
		return setNeeded(tx, append([]string{id}, retiring...))
	})
}

// setNeeded writes into the identity which keys the store needs.
func setNeeded(tx *store.Tx, ids []string) (err error) {
	tx.Identity().KeyCheck, err = tx.Keyring().KeyCheck(ids)
	if err != nil {
		return err
	}
	return tx.Put(schema.Identity.Key(), tx.Identity())
}

// resealAll seals again every secret that is under another key than the one that seals, and
// then notes that the store needs no other.
func resealAll(ctx context.Context, s *store.Store, o Rotation) error {
	r := &resealer{store: s, pause: time.Second / time.Duration(o.PerSecond), size: min(o.PerSecond, resealBatch), progress: o.Progress}
	// A secret can move to where a pass has been already, as when its domain is deleted.
	// So the end is a count at one revision: what is not there then cannot come back.
	for {
		if err := s.Check(ctx); err != nil {
			return err
		}
		if id := s.Keyring().ID(); id != o.KeyID {
			return fmt.Errorf("another, to key %s, has taken its place", id)
		}
		err := scanSecrets(ctx, s, 0, func(key string, kv *mvccpb.KeyValue) error { return r.add(ctx, key, kv.GetValue()) })
		if err == nil {
			err = r.flush(ctx)
		}
		if err != nil {
			return err
		}
		if done, err := finishRotation(ctx, s); done || err != nil {
			return err
		}
	}
}

// finishRotation lets go of the keys that were being retired, if they seal nothing.
func finishRotation(ctx context.Context, s *store.Store) (done bool, err error) {
	var (
		secrets *SecretCount
		counted int64
	)
	err = s.AtOneRevision(ctx, func(tx *store.Tx) (err error) {
		counted = tx.IdentityRevision()
		secrets, err = countSecrets(ctx, s, tx.Position().Revision)
		return err
	})
	if err != nil {
		return false, err
	}
	if err := secrets.Damage(); err != nil {
		return false, fmt.Errorf("the old key is kept for what may need it; mend or delete that, and try again: %w", err)
	}
	err = s.Update(ctx, func(tx *store.Tx) error {
		needed, err := tx.NeededKeys()
		if err != nil {
			return err
		}
		done = tx.IdentityRevision() == counted
		for id := range secrets.Secrets {
			done = done && id == needed[0]
		}
		if !done || len(needed) == 1 {
			return nil
		}
		return setNeeded(tx, needed[:1])
	})
	return done, err
}
