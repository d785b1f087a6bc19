package shard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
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

// step does what is due. It fails only if the disk does: the follower logs what is wrong with etcd.
func (k *keyKeeper) step(ctx context.Context) error {
	if time.Since(k.looked) < keysInterval {
		return nil
	}
	k.looked = time.Now()
	noted, err := k.shard.disk.keys()
	if err != nil {
		return err
	}
	if !k.look(ctx, noted) || len(noted) == 0 || slices.Equal(k.needed, noted) || !k.caughtUp(ctx) {
		return nil
	}
	return k.shard.disk.noteKeys(k.needed)
}

// look announces the shard's keys, and reports whether it has learnt which the store needs.
func (k *keyKeeper) look(ctx context.Context, noted []string) bool {
	ctx, cancel := context.WithTimeout(ctx, reviewInterval)
	defer cancel()
	needed, at, err := k.shard.store.Announce(ctx, k.shard.id, noted)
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
	err = d.db.View(func(tx *bolt.Tx) error {
		ids = notedKeys(tx.Bucket(metaBucket))
		return nil
	})
	return ids, err
}

func (d *disk) noteKeys(ids []string) error {
	return d.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(keyKey, []byte(strings.Join(ids, " "))) })
}

func notedKeys(meta *bolt.Bucket) []string { return strings.Fields(string(meta.Get(keyKey))) }

// noteFirstKey gives a copy that has no note of its keys the one that seals.
func noteFirstKey(meta *bolt.Bucket, keyring *store.Keyring) error {
	if meta.Get(keyKey) != nil {
		return nil
	}
	return meta.Put(keyKey, []byte(keyring.ID()))
}

// checkKeys refuses a keyring that would not open all of a copy. It needs no etcd.
func checkKeys(meta *bolt.Bucket, keyring *store.Keyring) error {
	for _, id := range notedKeys(meta) {
		if !keyring.Has(id) {
			return fmt.Errorf("%w: the key file does not hold key %q; if that key has been retired, remove the copy, and the shard reloads from etcd", store.ErrWrongKey, id)
		}
	}
	return nil
}
