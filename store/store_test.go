package store_test

import (
	"errors"
	"maps"
	"testing"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/watch"
)

func TestDryRunsAndFailuresWriteNothing(t *testing.T) {
	f := withTenants(t, "acme", "other")
	before := f.Dump(t)
	write := func(tx *store.Tx) error {
		return errors.Join(put(storetest.Domain("acme", shop))(tx), deleteSite("other", "web")(tx), deleteTenant("other")(tx))
	}
	must(t, f.View(t.Context(), write))
	err := f.Update(t.Context(), func(tx *store.Tx) error {
		must(t, write(tx))
		return deleteSite("acme", "web")(tx)
	})
	wantError(t, err, store.ErrInUse, "1 domain")
	if !maps.Equal(f.Dump(t), before) {
		t.Error("the store has changed")
	}
}

func TestOnlyInitMakesAStore(t *testing.T) {
	f := storetest.New(t)
	wantError(t, f.Init(t.Context()), store.ErrExists, "/shingle/v1/")
	f.Wipe(t)
	f.Store = f.Replica() // which has never seen a store

	create := func(tx *store.Tx) error { return tenantdb.Put(tx, &model.Tenant{Id: "acme"}) }
	wantError(t, f.Check(t.Context()), store.ErrNoStore, "shingle store init")
	wantError(t, f.Update(t.Context(), create), store.ErrNoStore, "shingle store init")
	wantError(t, watch.Follow(t.Context(), f.Store, watch.Checkpoint{}, nil, nil), store.ErrNoStore, "shingle store init")
	if left := f.Dump(t); len(left) > 0 {
		t.Errorf("etcd holds %q", left)
	}
	must(t, f.Init(t.Context()))
	f.Write(t, create)
}

func TestNewerFormatIsNeitherReadNorOverwritten(t *testing.T) {
	f := withTenants(t, "acme")
	key := storetest.Domain("acme", shop).Key()
	f.PutRaw(t, storetest.ServingKey(key), "\x03new")
	wantError(t, f.Update(t.Context(), put(storetest.Domain("acme", shop))), nil, "has format 3")
	_, err := schema.DecodeServed(key, []byte("\x03new"))
	wantError(t, err, nil, "has format 3")
}

func TestRecordMadeAgainHasANewUID(t *testing.T) {
	f := withTenants(t, "acme")
	d := storetest.Domain("acme", shop)
	created, uid := f.Put(t, d), d.GetMeta().GetUid()
	if read := f.Serving(t, shop).GetMeta().Position(); read != created {
		t.Errorf("written at %v, but read with %v", created, read)
	}
	if deleted := f.Delete(t, "acme", shop); deleted.Revision != created.Revision+1 {
		t.Errorf("created at %v and deleted at %v", created, deleted)
	}
	f.Put(t, d)
	if d.GetMeta().GetUid() == uid || d.GetMeta().GetGeneration() != 1 {
		t.Errorf("the new record has %v, and the old had uid %d", d.GetMeta(), uid)
	}
}

func TestARecordThatCannotBeEncodedIsNotDeleted(t *testing.T) {
	f := withTenants(t, "acme")
	f.Write(t, func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, "acme")
		must(t, err)
		tenant.DisplayName = "\xff" // protobuf refuses a string that is not UTF-8
		wantError(t, tenantdb.Put(tx, tenant), nil, "encode a record")
		return nil
	})
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		_, err := tenantdb.Get(tx, "acme")
		return err
	}))
}
