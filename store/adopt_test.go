package store_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sealing"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/watch"
)

// wantStopped checks that s neither reads, writes nor follows the etcd of f.
func wantStopped(t *testing.T, s *store.Store, f *storetest.Fixture, why string) {
	t.Helper()
	contents := func() map[string]string {
		values := f.Dump(t)
		delete(values, "identity") // which says that the store is stopped
		return values
	}
	before := contents()
	for _, err := range []error{
		s.Check(t.Context()),
		s.Update(t.Context(), func(tx *store.Tx) error { return tenantdb.Put(tx, &model.Tenant{Id: "refused"}) }),
		follow(t, s).failure(),
	} {
		wantError(t, err, store.ErrNoStore, why)
		wantError(t, err, store.ErrNoStore, "`shingle store adopt`")
	}
	if !maps.Equal(contents(), before) {
		t.Error("the store has changed")
	}
}

func adopt(t *testing.T, s *store.Store) model.Position {
	t.Helper()
	epoch, err := s.Adopt(t.Context())
	must(t, err)
	return model.Position{Epoch: epoch}
}

func TestRewoundStoreStaysStoppedUntilAdopted(t *testing.T) {
	f := withTenants(t, "kept")
	backup, relay := f.Backup(t), relaytest.New(t, f.Listen(t))
	writer, r := f.Via(t, relay.Addr()), follow(t, f.Via(t, relay.Addr()), allPartitions()...)
	lost := addTenant(t, writer, "lost") // which writer knows of only by its commit
	r.reach(lost)
	r.wantTenants("kept", "lost")

	relay.Retarget(backup.Listen(t))
	restarted := follow(t, backup.Replica()) // which knows only by its checkpoint
	restarted.checkpoint = watch.Checkpoint{Store: r.checkpoint.Store, Positions: maps.Clone(r.checkpoint.Positions)}
	wantError(t, restarted.failure(), store.ErrNoStore, "has gone back")
	relay.Cut()
	relay.Restore()
	stores := []*store.Store{writer, r.store}
	for _, s := range stores {
		wantStopped(t, s, backup, fmt.Sprint("has gone back to before revision ", lost.Revision))
	}

	for range lost.Revision { // which takes etcd past the revision that was lost
		backup.PutRaw(t, "elsewhere", "")
	}
	for _, s := range append(stores, restarted.store, backup.Store) {
		wantStopped(t, s, backup, "`shingle store adopt`")
	}

	start := time.Now().Unix()
	adopted := adopt(t, backup.Replica())
	if adopted.Epoch <= lost.Epoch || adopted.Epoch < start {
		t.Errorf("the epoch went from %d to %d at time %d", lost.Epoch, adopted.Epoch, start)
	}
	written := addTenant(t, writer, "new")
	r.snapshots = 0
	r.reach(written)
	r.wantTenants("kept", "new")
	if written.Epoch != adopted.Epoch || r.snapshots != model.Partitions {
		t.Errorf("wrote in epoch %d of %d, and got %d snapshots", written.Epoch, adopted.Epoch, r.snapshots)
	}
	must(t, restarted.store.Check(t.Context()))
}

func TestNewStoreIsRefusedUntilAdopted(t *testing.T) {
	f := storetest.New(t)
	r := follow(t, f.Replica(), partitionsOf("old", "new")...)
	r.reach(addTenant(t, f.Store, "old"))

	f.Wipe(t)
	wantStopped(t, r.store, f, "has no store")
	_, err := f.Replica().Adopt(t.Context())
	wantError(t, err, store.ErrNoStore, "first restore a backup")

	must(t, f.Replica().Init(t.Context()))
	// This one meets the new store before it hears of the copy.
	restarted := follow(t, f.Replica())
	addTenant(t, restarted.store, "new")
	restarted.checkpoint = r.checkpoint
	wantError(t, restarted.failure(), store.ErrNoStore, "a different store")
	wantStopped(t, restarted.store, f, "a different store")
	wantStopped(t, r.store, f, "a different store")

	_, err = f.WithKeys(t, keyfile.New()).Adopt(t.Context())
	wantError(t, err, sealing.ErrWrongKey, "open the store")
	r.reach(adopt(t, f.Replica()))
	r.wantTenants("new")
	must(t, restarted.store.Check(t.Context()))
}

func TestAdoptGoesAboveAnEpochThatTheBackupLacks(t *testing.T) {
	f := storetest.New(t)
	backup := f.Dump(t)["identity"]
	adopt(t, f.Store)
	latest := adopt(t, f.Store)
	f.PutRaw(t, "identity", backup)
	wantStopped(t, f.Store, f, "has gone back to epoch")
	if again := adopt(t, f.Store); !latest.Before(again) {
		t.Errorf("epoch %d follows %d", again.Epoch, latest.Epoch)
	}
	must(t, f.Check(t.Context()))
}
