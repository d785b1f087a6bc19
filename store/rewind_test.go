package store_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/backup"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// overtake writes to f until it is past a position, and compacts away all its history.
func overtake(t *testing.T, f *storetest.Fixture, old model.Position) {
	t.Helper()
	var at model.Position
	for i := 0; !old.Before(at); i++ {
		at = addTenant(t, f.Store, fmt.Sprint("other", i))
	}
	_, err := f.Etcd.Compact(t.Context(), at.Revision)
	must(t, err)
}

func TestARewindIsNoticedAfterEtcdHasPassedTheOldRevision(t *testing.T) {
	t.Parallel()
	f := withTenants(t, "kept")
	saved := f.Backup(t)
	r := follow(t, f.Replica()) // of no partition, so the write is not among its records
	lost := addTenant(t, f.Store, "lost")
	r.reach(lost)
	overtake(t, saved, lost)
	overtake(t, f, lost)

	// The same mark, against an etcd that has merely moved on and one that was rewound.
	seen := r.store.Seen()
	restarted := func(on *storetest.Fixture) *store.Store {
		s := on.Replica()
		s.Expect(seen)
		return s
	}
	must(t, restarted(f).Check(t.Context()))
	wantError(t, restarted(saved).Check(t.Context()), store.ErrNoStore, "has gone back")
}

func TestAStopIsSharedWithProcessesThatSawNothing(t *testing.T) {
	t.Parallel()
	f := withTenants(t, "kept")
	saved := f.Backup(t)
	running := follow(t, saved.Replica(), partitionsOf("kept")...)
	running.reach(addTenant(t, saved.Store, "other"))
	addTenant(t, f.Store, "lost")

	must(t, f.Replica().Corroborate(t.Context(), f.Seen()))
	wantError(t, saved.Replica().Corroborate(t.Context(), f.Seen()), store.ErrNoStore, "has gone back")
	if err := running.failure(); err == nil {
		t.Error("a follower went on")
	}
	for _, s := range []*store.Store{running.store, saved.Store, saved.Replica()} {
		wantStopped(t, s, saved, "a shard has stopped the store: etcd has gone back")
		wantError(t, s.Check(t.Context()), store.ErrRewound, "")
	}
	_, err := backup.Write(t.Context(), saved.Replica(), io.Discard) // which would replace a newer one
	wantError(t, err, store.ErrNoStore, "`shingle store adopt`")

	running.reach(adopt(t, saved.Replica()))
	must(t, saved.Replica().Corroborate(t.Context(), f.Seen()))
	addTenant(t, saved.Store, "new")
}

func TestAStopWithNoLostWriteDoesNotSayThatEtcdIsRewound(t *testing.T) {
	t.Parallel()
	f := withTenants(t, "kept")
	identity := f.Dump(t)["identity"]
	_, err := f.Etcd.Delete(t.Context(), store.DefaultPrefix+"/v1/identity")
	must(t, err)
	wantError(t, f.Check(t.Context()), store.ErrNoStore, "has no store")
	f.PutRaw(t, "identity", identity)
	wantStopped(t, f.Store, f, "may lack writes")
	if err := f.Replica().Check(t.Context()); !errors.Is(err, store.ErrNoStore) || errors.Is(err, store.ErrRewound) {
		t.Errorf("another process is told: %v", err)
	}
}

func TestAStoreWithAnotherKeyIsNotStopped(t *testing.T) {
	t.Parallel()
	ours, theirs := withTenants(t, "ours"), storetest.Empty(t, keyfile.New())
	must(t, theirs.Init(t.Context()))
	stray := theirs.WithKeys(t, ours.KeyFile)
	stray.Expect(ours.Seen())
	wantError(t, stray.Check(t.Context()), store.ErrNoStore, "a different store")
	must(t, theirs.Check(t.Context()))
}
