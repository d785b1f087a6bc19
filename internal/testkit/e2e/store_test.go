package e2e

import (
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func position(t *testing.T, f *storetest.Fixture) (p model.Position) {
	t.Helper()
	check(t, f.View(patient(t), func(tx *store.Tx) error {
		p = tx.Position()
		return nil
	}))
	return p
}

func TestEnvoyConvergesOnARestoredStoreOnceItIsAdopted(t *testing.T) {
	const kept, edited, deleted, added = "kept.test", "edited.test", "deleted.test", "added.test"
	r := newRig(t)
	r.serveOwn(kept, "kept")
	r.serveOwn(edited, "edited")
	r.serveOwn(deleted, "deleted")
	backup := r.store.Backup(t)

	late := newOrigin(t, "late")
	r.site("acme/kept", late)
	r.site("acme/edited", late)
	r.serveOwn(added, "added")
	r.run("domain delete --wait " + deleted)
	var tenant *shinglev1.Tenant
	for _, name := range numbered("Acme %d", 100) {
		tenant = must(r.api.UpdateTenant(patient(t), &shinglev1.UpdateTenantRequest{Tenant: &shinglev1.Tenant{Name: "tenants/acme", DisplayName: name}}))(t)
	}
	check(t, r.api.Wait(patient(t), tenant))
	r.expect(kept, "late")
	r.expect(edited, "late")
	lost := position(t, r.store)

	restored := backup.Listen(t)
	r.shard.etcd.Retarget(restored)
	r.shard.etcd.Cut()
	r.shard.etcd.Restore()
	r.shard.await("etcd has gone back")
	r.shard.await("shingle store adopt")
	r.refuse(6, "an older one", "tenant create refused")
	r.expect(kept, "late")
	r.expect(added, "added") // which Envoy has not asked for until now

	r.run("store adopt --etcd", restored, "--key-file", r.shard.KeyFile)
	r.site("acme/edited", newOrigin(t, "adopted"))
	r.expect(edited, "adopted")
	if now := position(t, backup); now.Epoch <= lost.Epoch || now.Revision >= lost.Revision {
		t.Errorf("the store went from %+v to %+v, want a later epoch and a revision that repeats", lost, now)
	}

	for _, e := range []*edge{r.edge, r.newEdge("second", r.xds.Addr())} {
		eventually(t, "Envoy serves the restored store", func() bool {
			return e.visit(kept) == "kept" && e.visit(deleted) == "deleted" && e.visit(added) != "added"
		})
		e.expect(edited, "adopted")
	}
	r.refuse(3, "no tenant", "tenant get refused")
}
