package shard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store/membership"
	"github.com/shingle-proxy/shingle/store/sealing"
)

const (
	// keysInterval is how often, at most, a shard reads its key file and asks what the store needs.
	keysInterval = reviewInterval / 2
	// keysPatience is how long that may hold up the roster, while the copy catches up.
	keysPatience = 100 * time.Millisecond
)

// A keyKeeper plays a shard's part in a rotation of the key-encryption key: it says which
// keys the key file has, and keeps a note of those that the copy needs.
type keyKeeper struct {
	shard  *Shard
	looked time.Time
	needed []string       // by the store
	since  model.Position // when that was first seen
}

// step does what is due. The follower logs what is wrong with etcd.
func (k *keyKeeper) step(ctx context.Context) {
	if time.Since(k.looked) < keysInterval {
		return
	}
	k.looked = time.Now()
	noted, err := k.shard.disk.keys()
	if k.shard.condemn(err) || !k.look(ctx, noted) || len(noted) == 0 || slices.Equal(k.needed, noted) || !k.caughtUp(ctx) {
		return
	}
	k.shard.disk.note(keyKey, []byte(strings.Join(k.needed, " ")))
	wake.Signal(k.shard.flush)
}

// look announces the shard's keys, and reports whether it has learnt which the store needs.
func (k *keyKeeper) look(ctx context.Context, noted []string) bool {
	ctx, cancel := context.WithTimeout(ctx, reviewInterval)
	defer cancel()
	needed, at, err := membership.AnnounceKeys(ctx, k.shard.store, k.shard.id, noted)
	if err == nil && (!slices.Equal(needed, k.needed) || at.Epoch != k.since.Epoch) {
		k.needed, k.since = needed, at
	}
	return err == nil
}

// caughtUp reports whether the copy has come to need the same keys as the store.
func (k *keyKeeper) caughtUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, keysPatience)
	defer cancel()
	return k.shard.Await(ctx, k.since) == nil
}

// keys returns the ids of the keys that the copy needs: none, if it has never had a record.
func (d *disk) keys() (ids []string, err error) {
	err = d.view(func(t tables) error {
		note, err := t.meta.get(keyKey)
		ids = strings.Fields(string(note))
		return err
	})
	return ids, unlessEmpty(err)
}

// noteFirstKey gives a copy that has no note of its keys the one that seals.
func noteFirstKey(meta table, keyring *sealing.Keyring) error {
	if note, err := meta.get(keyKey); err != nil || note != nil {
		return err
	}
	return meta.put(keyKey, []byte(keyring.ID()))
}

// checkKeys refuses a keyring that would not open all of a copy. It needs no etcd.
func checkKeys(note []byte, keyring *sealing.Keyring) error {
	for id := range strings.FieldsSeq(string(note)) {
		if !keyring.Has(id) {
			return fmt.Errorf("%w: the key file does not hold key %q; if that key has been retired, remove the copy, and the shard reloads from etcd", sealing.ErrWrongKey, id)
		}
	}
	return nil
}
