package store_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/backup"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/membership"
	"github.com/shingle-proxy/shingle/store/rotation"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sealing"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// A nextKey is one to rotate to.
type nextKey struct {
	file []byte
	rotation.Rotation
}

func newKey(t *testing.T) nextKey {
	t.Helper()
	file := keyfile.New()
	keyring, err := sealing.ParseKeyring(file)
	must(t, err)
	return nextKey{file, rotation.Rotation{KeyID: keyring.ID(), PerSecond: 1e6, Waiting: func(string) {}, Progress: func(int) {}}}
}

// beside returns the store as a process would have it that has its old key and this one.
func (k nextKey) beside(t *testing.T, f *storetest.Fixture) *store.Store {
	t.Helper()
	return f.WithKeys(t, slices.Concat(k.file, f.KeyFile))
}

// rotated rotates to a new key, and returns the store as a process would have it that has no other.
func rotated(t *testing.T, f *storetest.Fixture) *store.Store {
	t.Helper()
	k := newKey(t)
	must(t, rotation.Rotate(t.Context(), k.beside(t, f), k.Rotation))
	return f.WithKeys(t, k.file)
}

func TestRotationChangesEverySecretAndNothingElse(t *testing.T) {
	t.Parallel()
	f := everything(t)
	before := durable(t, f)
	useEverything(t, rotated(t, f))
	wantError(t, f.Check(t.Context()), sealing.ErrWrongKey, "does not hold key")

	after := durable(t, f)
	for key, value := range before {
		_, was, _, _ := inspect(key, value)
		_, is, _, _ := inspect(key, after[key])
		oldSecrets, _ := schema.KindOf(key).Secrets(was)
		secrets, _ := schema.KindOf(key).Secrets(is)
		for i, secret := range secrets {
			secret.KeyId, secret.Box = oldSecrets[i].GetKeyId(), oldSecrets[i].GetBox()
		}
		if !proto.Equal(was, is) || len(after) != len(before) || strings.Contains(after[key], testKeyID) {
			t.Errorf("%s has changed in more than its secret, or names the old key", key)
		}
	}
}

func TestRotationOutlastsInterruptionsAndOtherWriters(t *testing.T) {
	t.Parallel()
	f, k := everything(t), newKey(t)
	const moving = "moving.example.com"
	f.Upload(t, storetest.Domain("other", moving), storetest.Bundle(t, moving))
	stale, writer := f.Serving(t, moving), k.beside(t, f)

	ctx, cancel := context.WithCancel(t.Context())
	interrupted := k.Rotation
	interrupted.PerSecond, interrupted.Progress = 2, func(int) { cancel() }
	wantError(t, rotation.Rotate(ctx, k.beside(t, f), interrupted), context.Canceled, "keep both keys")
	useEverything(t, writer)
	wantError(t, f.WithKeys(t, k.file).Check(t.Context()), sealing.ErrWrongKey, "until its rotation has finished")
	status, err := rotation.StatusWithCount(t.Context(), writer)
	must(t, err)
	if status.Secrets[k.KeyID] != 2 || len(status.Uses(testKeyID, false)) == 0 || len(status.Problems()) != 1 {
		t.Errorf("in the middle, the status is %+v, %+v", status, status.SecretCount)
	}
	midway := backUp(t, writer)

	must(t, rotation.Rotate(t.Context(), k.beside(t, f), k.Rotation))
	must(t, writer.Update(t.Context(), put(stale))) // it was read under the old key
	status, err = rotation.StatusWithCount(t.Context(), f.WithKeys(t, k.file))
	must(t, err)
	if status.Secrets[k.KeyID] != 12 || len(status.Uses(testKeyID, false))+len(status.Problems()) > 0 {
		t.Errorf("at the end, the status is %+v, %+v", status, status.SecretCount)
	}

	must(t, restoreTo(t.Context(), writer, midway, backup.RestoreOptions{Replace: true}))
	useEverything(t, f.WithKeys(t, k.file))
}

func TestAWriteThatARotationOvertakesIsSealedAgain(t *testing.T) {
	t.Parallel()
	f, k := withTenants(t, "acme"), newKey(t)
	rotate := sync.OnceFunc(func() { must(t, rotation.Rotate(t.Context(), k.beside(t, f), k.Rotation)) })
	must(t, k.beside(t, f).Update(t.Context(), func(tx *store.Tx) error {
		d := storetest.Domain("acme", shop)
		must(t, domaindb.SetCertificate(tx, d, storetest.Bundle(t, shop), 0))
		must(t, domaindb.Put(tx, d))
		rotate()
		return nil
	}))
	status, err := rotation.StatusWithCount(t.Context(), f.WithKeys(t, k.file))
	must(t, err)
	if status.Secrets[k.KeyID] != 1 || status.Unreadable > 0 {
		t.Errorf("the secrets are %+v", status.SecretCount)
	}
}

func TestAnOldBackupBringsBackNoRetiredKey(t *testing.T) {
	t.Parallel()
	f := everything(t)
	old := backUp(t, f.Store)
	s := rotated(t, f)
	wantError(t, restoreTo(t.Context(), s, old, backup.RestoreOptions{Replace: true}), sealing.ErrWrongKey, testKeyID)
	info, err := backup.Verify(t.Context(), bytes.NewReader(old), f.Keyring())
	must(t, err)
	f.Wipe(t)
	_, err = backup.Restore(t.Context(), s, bytes.NewReader(old), info, backup.RestoreOptions{})
	must(t, err)
	useEverything(t, s)
}

func TestRotationKeepsTheOldKeyForARecordThatCannotBeRead(t *testing.T) {
	t.Parallel()
	f, k := withTenants(t, "acme"), newKey(t)
	f.PutRaw(t, "claim/000/newer.example.com/acme", "\x03")
	wantError(t, rotation.Rotate(t.Context(), k.beside(t, f), k.Rotation), schema.ErrFormat, "claim/000/newer.example.com/acme")
	wantError(t, f.WithKeys(t, k.file).Check(t.Context()), sealing.ErrWrongKey, "until its rotation has finished")
}

func TestRotationWaitsForEveryShard(t *testing.T) {
	t.Parallel()
	f, k := withTenants(t, "acme"), newKey(t)
	oldID, operator := f.Keyring().ID(), k.beside(t, f)
	f.Write(t, func(tx *store.Tx) error {
		return membership.PutRoster(tx, &model.Roster{Members: []*model.Member{{Id: "one"}}})
	})
	refused := func(s *store.Store, kind error, why string) {
		t.Helper()
		before := f.Dump(t)
		wantError(t, rotation.Rotate(t.Context(), s, k.Rotation), kind, why)
		wantValues(t, f.Dump(t), before)
	}
	refused(f.WithKeys(t, k.file), sealing.ErrWrongKey, oldID)
	refused(f.Store, sealing.ErrWrongKey, k.KeyID)
	refused(operator, store.ErrInUse, "shard one is away")

	path := filepath.Join(t.TempDir(), "key")
	must(t, os.WriteFile(path, f.KeyFile, 0o600))
	keyring, err := sealing.ReadKeyFile(path)
	must(t, err)
	shard := store.New(f.Etcd, store.DefaultPrefix, keyring)
	lease, err := f.Etcd.Grant(t.Context(), 3600)
	must(t, err)
	_, err = f.Etcd.Put(t.Context(), store.DefaultPrefix+"/v1/cluster/alive/one", "", clientv3.WithLease(lease.ID))
	must(t, err)
	announce := func(keyFile []byte, copyNeeds string) {
		must(t, os.WriteFile(path, keyFile, 0o600))
		_, _, err := membership.AnnounceKeys(t.Context(), shard, "one", []string{copyNeeds})
		must(t, err)
	}
	refused(operator, store.ErrInUse, "shard one has not yet said")
	announce(f.KeyFile, oldID)
	refused(operator, store.ErrInUse, "shard one lacks key "+k.KeyID)
	foreign := storetest.Empty(t, k.file)
	must(t, foreign.Init(t.Context()))
	wantError(t, restoreTo(t.Context(), f.WithKeys(t, k.file), backUp(t, foreign.Store), backup.RestoreOptions{Replace: true}), sealing.ErrWrongKey, "shard one lacks key")
	announce([]byte("half a key"), oldID)
	refused(operator, store.ErrInUse, "line 1 is not a key")
	if status, err := rotation.Status(t.Context(), operator); err != nil || len(status.Problems()) != 1 {
		t.Errorf("with a damaged key file, the status is %+v, %v", status, err)
	}

	var waits []string
	k.Patience, k.Waiting = time.Minute, func(why string) {
		waits = append(waits, why)
		if len(waits) == 1 {
			announce(slices.Concat(f.KeyFile, k.file), oldID)
		} else {
			announce(slices.Concat(f.KeyFile, k.file), k.KeyID)
		}
	}
	must(t, rotation.Rotate(t.Context(), operator, k.Rotation))
	if len(waits) != 2 || waits[1] != "the copy of shard one has not caught up" || shard.Keyring().ID() != k.KeyID {
		t.Errorf("it waited as %q, and the shard seals with %s", waits, shard.Keyring().ID())
	}
}
