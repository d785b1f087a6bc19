package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store/backupfile"
)

// restoring holds the identity that a restore will end with. While it is there the store has
// none, so no process reads what is half written, and shards go on serving their copies.
func (l layout) restoring() string { return string(l) + "restoring" }

func (l layout) errRestoring() error {
	return errorf(ErrNoStore, "a restore to %s is under way or was interrupted; let it finish, or run `shingle store restore` again", l)
}

// unlessRestoring returns err, which says that there is no store, unless a restore is why.
func (tx *Tx) unlessRestoring(err error) error {
	if tx.load(tx.keys.restoring()) == nil && tx.reads[tx.keys.restoring()] != nil {
		return tx.keys.errRestoring()
	}
	return err
}

// RestoreOptions are those of [Store.Restore].
type RestoreOptions struct {
	// Replace lets the backup take the place of a store.
	Replace bool
	// AllTokens brings back those too that the store which is replaced shows to be revoked.
	AllTokens bool
	// Revoked, if set, is called for each token that is left out.
	Revoked func()
	// Progress, if set, is called with how many of the backup's entries have been taken in.
	Progress func(done int)
}

// Restore makes the store what a backup holds, and adopts it as a new epoch, which it returns.
// The roster is left as it is. info is what [Verify] made of the same file, with a keyring.
//
// Every secret ends up under one of the store's own keys, so a backup brings back no key that
// has been retired. That is the first that it has of these: the key of the store that is
// replaced, the backup's, and its key file's first.
//
// It writes nothing if a shard that is alive lacks that key, or if there is a store that it
// is not to replace, which is [ErrExists]. After an interruption there is no store until a
// later call succeeds.
func (s *Store) Restore(ctx context.Context, file io.Reader, info BackupInfo, o RestoreOptions) (epoch int64, err error) {
	if info.keyring == nil {
		return 0, errors.New("restore a backup: it has not been verified with its key")
	}
	l := &loader{store: s}
	identity := proto.CloneOf(info.identity)
	if l.mark, err = s.beginRestore(ctx, identity, o.Replace); err != nil {
		return 0, err
	}
	if identity.GetKnowsRevocations() && !o.AllTokens {
		l.revocations = &revocations{report: o.Revoked, byTenant: make(map[string]int32)}
	}
	identity.KnowsRevocations = false
	if err = l.load(ctx, file, info, identity.GetKeyCheck().GetKeyId(), o.Progress); err == nil {
		err = l.finish(ctx, identity)
	}
	if err != nil {
		return 0, fmt.Errorf("the restore has not finished, and there is no store until one does: %w", err)
	}
	return identity.GetEpoch(), nil
}

// beginRestore gives a backup's identity its epoch and its key, and puts that in place of any
// other as the mark of this restore. It returns the mark's revision.
func (s *Store) beginRestore(ctx context.Context, identity *model.Identity, replace bool) (mark int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = retry(ctx, func() (err error) {
		tx, old, interrupted := s.begin(ctx), new(model.Identity), new(model.Identity)
		if err := tx.load(tx.keys.identity(), tx.keys.restoring()); err != nil {
			return err
		}
		if !replace && tx.reads[tx.keys.restoring()] == nil {
			if err := s.checkEmpty(ctx, tx.revision); err != nil {
				return err
			}
		}
		for key, identity := range map[string]*model.Identity{tx.keys.identity(): old, tx.keys.restoring(): interrupted} {
			if _, err := tx.get(key, identity); errors.Is(err, ErrFormat) { // one that is damaged is what restores are for
				return fmt.Errorf("%w, or restore to another --etcd-prefix", err)
			}
		}
		key := s.keyring.firstOf(old, interrupted, identity)
		if err := tx.checkShards(key); err != nil {
			return err
		}
		if identity.KeyCheck, err = s.keyring.keyCheck([]string{key}); err != nil {
			return err
		}
		// What shards have seen is not known here, but no epoch is used before the clock has
		// reached it. See [loader.finish].
		latest := max(identity.GetEpoch(), old.GetEpoch(), interrupted.GetEpoch(), s.witness.latest().Epoch, time.Now().Unix())
		identity.Epoch, identity.Adopted = latest+1, true
		identity.KnowsRevocations = old.GetUid() == identity.GetUid() || interrupted.GetUid() == identity.GetUid() && interrupted.GetKnowsRevocations()
		written := new(model.Meta)
		tx.identity, tx.touched = identity, []*model.Meta{written}
		tx.witness = new(witness) // there is no store yet to have seen
		tx.delete(tx.keys.identity())
		if err := tx.put(tx.keys.restoring(), identity); err != nil {
			return err
		}
		err = tx.commit()
		mark = written.GetRevision()
		return err
	})
	return mark, err
}

// firstOf returns the id of the first key that k has of those that seal in some stores, or else its own.
func (k *Keyring) firstOf(stores ...*model.Identity) string {
	for _, identity := range stores {
		if id := identity.GetKeyCheck().GetKeyId(); id != "" && k.Has(id) {
			return id
		}
	}
	return k.ID()
}

func (s *Store) checkEmpty(ctx context.Context, revision int64) error {
	return s.scan(ctx, "", revision, func(key string, _ *mvccpb.KeyValue) error {
		if kindOf(key).transient {
			return nil
		}
		return errorf(ErrExists, "there is a store at %s already", s.keys)
	})
}

// checkShards fails if a shard that is alive has said that it lacks a key.
func (tx *Tx) checkShards(id string) error {
	kvs, err := tx.beneath(tx.keys.presence(""), 0)
	if err != nil {
		return err
	}
	var shards []ShardKeys
	for _, kv := range kvs {
		if p := new(model.Presence); decode(kv.GetValue(), p) == nil {
			shards = append(shards, ShardKeys{ID: strings.TrimPrefix(string(kv.GetKey()), tx.keys.presence("")), Alive: true, Presence: p})
		}
	}
	if reasons := lacking(shards, id, true); len(reasons) > 0 {
		return errorf(ErrWrongKey, "%s; give the shards' own key file as --key-file, and the backup's as --backup-key-file", strings.Join(reasons, "; "))
	}
	return nil
}

// load reads the file a second time, and makes etcd agree with it, but for sealing with keyID.
func (l *loader) load(ctx context.Context, file io.Reader, info BackupInfo, keyID string, progress func(int)) error {
	defer l.open(ctx)()
	keyring, headers, done := info.keyring.With(l.store.keyring), 0, 0
	rekey := len(info.Secrets) > 1 || info.Secrets[keyID] == 0
	trailer, err := backupfile.Read(file, func(*model.BackupHeader) error { headers++; return nil }, func(e *model.BackupEntry) error {
		if headers != info.headers || !inBackup(string(e.GetKey())) {
			return nil
		}
		if done++; progress != nil {
			progress(done)
		}
		if rekey {
			if record, err := kindOf(string(e.GetKey())).decode(e.GetValue()); err == nil && keyring.reseal(record, keyID) {
				if e.Value, err = encode(record); err != nil {
					return err
				}
			}
		}
		return l.add(ctx, e)
	})
	if err != nil {
		return err
	}
	if !bytes.Equal(trailer.GetDigest(), info.digest) {
		return errors.New("the file has changed since it was checked")
	}
	return l.close(ctx)
}

// finish gives the store its identity, once the clock has reached its epoch. So the next
// restore picks a later one, though it be into another etcd and only a moment later.
func (l *loader) finish(ctx context.Context, identity *model.Identity) error {
	wake.Sleep(ctx, min(time.Until(time.Unix(identity.GetEpoch(), 0)), 2*time.Second))
	value, err := encode(identity)
	if err != nil {
		return err
	}
	return l.replaceMark(ctx, value)
}
