package backup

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
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/backupfile"
	"github.com/shingle-proxy/shingle/store/membership"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// RestoreOptions are those of [Restore].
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
// is not to replace, which is [store.ErrExists]. After an interruption there is no store until a
// later call succeeds.
func Restore(ctx context.Context, s *store.Store, file io.Reader, info Info, o RestoreOptions) (epoch int64, err error) {
	if info.keyring == nil {
		return 0, errors.New("restore a backup: it has not been verified with its key")
	}
	l := &loader{store: s}
	identity := proto.CloneOf(info.identity)
	l.mark, err = beginRestore(ctx, s, identity, o.Replace)
	if err != nil {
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
func beginRestore(ctx context.Context, s *store.Store, identity *model.Identity, replace bool) (mark int64, err error) {
	return s.Override(ctx, func(tx *store.Tx) (err error) {
		old, interrupted := new(model.Identity), new(model.Identity)
		if err := tx.Load(schema.Identity.Key(), schema.Restoring.Key()); err != nil {
			return err
		}
		if !replace && tx.Stored(schema.Restoring.Key()) == nil {
			if err := checkEmpty(ctx, s, tx.Position().Revision); err != nil {
				return err
			}
		}
		for key, identity := range map[string]*model.Identity{schema.Identity.Key(): old, schema.Restoring.Key(): interrupted} {
			if _, err := tx.Get(key, identity); errors.Is(err, schema.ErrFormat) { // one that is damaged is what restores are for
				return fmt.Errorf("%w, or restore to another --etcd-prefix", err)
			}
		}
		key := s.Keyring().FirstOf(old, interrupted, identity)
		if err := checkShards(tx, key); err != nil {
			return err
		}
		identity.KeyCheck, err = s.Keyring().KeyCheck([]string{key})
		if err != nil {
			return err
		}
		// What shards have seen is not known here, but no epoch is used before the clock has
		// reached it. See [loader.finish].
		latest := max(identity.GetEpoch(), old.GetEpoch(), interrupted.GetEpoch(), s.Seen().GetEpoch(), time.Now().Unix())
		identity.Epoch, identity.Adopted = latest+1, true
		identity.KnowsRevocations = old.GetUid() == identity.GetUid() || interrupted.GetUid() == identity.GetUid() && interrupted.GetKnowsRevocations()
		tx.Delete(schema.Identity.Key())
		return tx.Put(schema.Restoring.Key(), identity)
	})
}

func checkEmpty(ctx context.Context, s *store.Store, revision int64) error {
	return s.Scan(ctx, "", revision, func(key string, _ *mvccpb.KeyValue) error {
		if schema.KindOf(key).Transient {
			return nil
		}
		return store.Errorf(store.ErrExists, "there is a store at %s already", s.Root())
	})
}

// checkShards fails if a shard that is alive has said that it lacks a key.
func checkShards(tx *store.Tx, id string) error {
	kvs, err := store.Beneath(tx, schema.ShardKeys.Key(), 0)
	if err != nil {
		return err
	}
	var shards []membership.ShardKeys
	for _, kv := range kvs {
		if p := new(model.Presence); schema.Decode(kv.GetValue(), p) == nil {
			shards = append(shards, membership.ShardKeys{ID: strings.TrimPrefix(string(kv.GetKey()), schema.ShardKeys.Key()), Alive: true, Presence: p})
		}
	}
	if reasons := membership.Lacking(shards, id, true); len(reasons) > 0 {
		return store.Errorf(sealing.ErrWrongKey, "%s; give the shards' own key file as --key-file, and the backup's as --backup-key-file", strings.Join(reasons, "; "))
	}
	return nil
}

// load reads the file a second time, and makes etcd agree with it, but for sealing with keyID.
func (l *loader) load(ctx context.Context, file io.Reader, info Info, keyID string, progress func(int)) error {
	defer l.open(ctx)()
	keyring, headers, done := info.keyring.With(l.store.Keyring()), 0, 0
	rekey := len(info.Secrets) > 1 || info.Secrets[keyID] == 0
	trailer, err := backupfile.Read(file, func(*model.BackupHeader) error { headers++; return nil }, func(e *model.BackupEntry) error {
		if headers != info.headers || !inBackup(string(e.GetKey())) {
			return nil
		}
		done++
		if progress != nil {
			progress(done)
		}
		if rekey {
			kind := schema.KindOf(string(e.GetKey()))
			if record, err := kind.Decode(e.GetValue()); err == nil && keyring.Reseal(kind, record, keyID) {
				e.Value, err = schema.Encode(record)
				if err != nil {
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
	value, err := schema.Encode(identity)
	if err != nil {
		return err
	}
	return l.replaceMark(ctx, value)
}
