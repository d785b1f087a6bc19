package store_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func discard(r store.Retention, tenant string, names ...string) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		for _, name := range names {
			d, err := domaindb.Get(tx, tenant, hostname.MustParse(name))
			if err != nil {
				return err
			}
			if _, err := deleteddb.Discard(tx, d, r, true); err != nil {
				return err
			}
		}
		return nil
	}
}

func restore(tenant, name string) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		k, err := deleteddb.Get(tx, tenant, hostname.MustParse(name))
		if err != nil {
			return err
		}
		return deleteddb.Restore(tx, k, proto.CloneOf(k.GetDomain()))
	}
}

func everyPartition(model.Partition) bool { return true }

// keysOf returns the last part of each key of the classes given.
func keysOf(t *testing.T, f *storetest.Fixture, classes ...string) (names []string) {
	t.Helper()
	for _, key := range slices.Sorted(maps.Keys(f.Dump(t))) {
		if class, _, _ := strings.Cut(key, "/"); slices.Contains(classes, class) {
			names = append(names, key[strings.LastIndexByte(key, '/')+1:])
		}
	}
	return names
}

func TestADeletedDomainComesBackWithItsKeyAndChain(t *testing.T) {
	f := withTenants(t, "acme", "other")
	bundle := storetest.Bundle(t, shop)
	f.Upload(t, storetest.Domain("acme", shop), bundle)
	before := f.Serving(t, shop)
	f.Write(t, discard(store.DefaultRetention, "acme", shop))
	checkDerived(t, f)
	if f.Serving(t, shop) != nil {
		t.Error("the deleted domain is served")
	}
	wantError(t, f.Update(t.Context(), restore("other", shop)), store.ErrNotFound, "no deleted domain")

	f.Put(t, storetest.Domain("other", shop))
	wantError(t, f.Update(t.Context(), restore("acme", shop)), store.ErrExists, "another tenant")
	f.Delete(t, "other", shop)
	f.Upload(t, pending("acme", shop), bundle)
	wantError(t, f.Update(t.Context(), restore("acme", shop)), store.ErrExists, "again")
	f.Delete(t, "acme", shop)
	f.Write(t, deleteSite("acme", "web"))
	wantError(t, f.Update(t.Context(), restore("acme", shop)), store.ErrNoSite, "acme/web")
	f.Write(t, func(tx *store.Tx) error { return sitedb.Put(tx, &model.Site{Tenant: "acme", Id: "web"}) })

	f.Write(t, restore("acme", shop))
	checkDerived(t, f)
	after := f.Serving(t, shop)
	key, err := f.Keyring().PrivateKey(after)
	must(t, err)
	if !bytes.Equal(key, bundle.Key) || !proto.Equal(after.GetCertificate(), before.GetCertificate()) ||
		after.GetMeta().GetUid() != before.GetMeta().GetUid() || after.GetMeta().GetGeneration() != 2 {
		t.Errorf("the domain was %v and is %v", before, after)
	}
	wantLines(t, keysOf(t, f, "deleted", "purge"))
}

func TestDeletedDomainsGoWithTheirTenant(t *testing.T) {
	f := withTenants(t, "acme", "acme2")
	for _, tenant := range []string{"acme", "acme2"} {
		f.Put(t, storetest.Domain(tenant, tenant+".example.com"))
		f.Write(t, discard(store.DefaultRetention, tenant, tenant+".example.com"))
	}
	f.Write(t, deleteSite("acme", "web"))
	f.Write(t, deleteTenant("acme"))
	f.AddTenant(t, "acme")
	wantError(t, f.Update(t.Context(), restore("acme", "acme.example.com")), store.ErrNotFound, "")
	wantLines(t, keysOf(t, f, "deleted"), "acme2.example.com")
	checkDerived(t, f)
}

func TestATenantKeepsOnlyItsLatestDeletions(t *testing.T) {
	f := withTenants(t, "acme", "other")
	keep := store.Retention{DeletedFor: time.Hour, DeletedPerTenant: 3}
	add := func(tenant string, names ...string) {
		for _, name := range names {
			f.Put(t, storetest.Domain(tenant, name))
		}
		f.Write(t, discard(keep, tenant, names...))
		keep.DeletedFor += time.Second // as if that had passed
		checkDerived(t, f)
	}
	add("other", "z.test")
	for _, name := range []string{"d.test", "c.test", "b.test", "d.test", "a.test"} {
		add("acme", name)
	}
	wantLines(t, keysOf(t, f, "deleted"), "a.test", "b.test", "d.test", "z.test")
	add("acme", "e.test", "f.test", "g.test", "h.test", "i.test")
	wantLines(t, keysOf(t, f, "deleted"), "e.test", "f.test", "g.test", "h.test", "i.test", "z.test") // as many as it had
}

func TestNoDeletionPushesOutAnUploadedKey(t *testing.T) {
	t.Parallel()
	const room = 1 + 100 // the limit, and the least overflow
	f := withTenants(t, "acme")
	keep, bundle := store.Retention{DeletedFor: time.Hour, DeletedPerTenant: 1}, storetest.Bundle(t, shop)
	for i := range room {
		name := fmt.Sprintf("d%d.test", i)
		f.Upload(t, storetest.Domain("acme", name), bundle)
		f.Write(t, discard(keep, "acme", name))
	}
	f.Put(t, storetest.Domain("acme", shop))
	wantError(t, f.Update(t.Context(), discard(keep, "acme", shop)), store.ErrLimit, "purge")
	if kept := len(keysOf(t, f, "deleted")); kept != room {
		t.Errorf("%d keys are kept", kept)
	}
	checkDerived(t, f)
}

func TestDeletedDomainsAreSweptWhenDueByThoseWhoHoldThem(t *testing.T) {
	f := withTenants(t, "acme", "other")
	add := func(tenant, name string, d time.Duration) {
		f.Put(t, storetest.Domain(tenant, name))
		f.Write(t, discard(store.Retention{DeletedFor: d, DeletedPerTenant: 100}, tenant, name))
	}
	for i := range store.MaxBatch + 5 {
		add("acme", fmt.Sprintf("d%d.test", i), time.Hour)
	}
	add("acme", "late.test", 3*time.Hour)
	add("other", "theirs.test", time.Nanosecond)
	wantError(t, f.Update(t.Context(), restore("other", "theirs.test")), store.ErrNotFound, "still be restored")

	own := func(p model.Partition) bool { return p == model.PartitionOf("acme") }
	wantNoWrite(t, f, "an early sweep", func() { must(t, deleteddb.Sweep(t.Context(), f.Store, time.Now().Add(time.Hour/2), own)) })
	must(t, deleteddb.Sweep(t.Context(), f.Store, time.Now().Add(2*time.Hour), own))
	wantLines(t, keysOf(t, f, "deleted"), "late.test", "theirs.test")
	checkDerived(t, f)
	must(t, deleteddb.Sweep(t.Context(), f.Store, time.Now().Add(4*time.Hour), everyPartition))
	wantLines(t, keysOf(t, f, "deleted", "purge", "sweep"))
	checkDerived(t, f)
	if got := strings.Count(strings.Join(story(t, f), " "), "/domains/"); got != store.MaxBatch+7 {
		t.Errorf("the log has the purges of %d domains", got)
	}
}

func TestDeletedDomainsShareChainsAndLetGoOfThem(t *testing.T) {
	const chains, referred = 70, 16 // more than one transaction could let go of
	f := withTenants(t, "acme")
	bundle := storetest.Bundle(t, shop)
	for i := range chains + 1 {
		name := fmt.Sprintf("d%d.test", i)
		bundle.Intermediates = [][]byte{fmt.Append(nil, "an intermediate ", i%chains)}
		f.Upload(t, storetest.Domain("acme", name), bundle)
		f.Write(t, discard(store.DefaultRetention, "acme", name))
	}
	checkDerived(t, f)
	copies := 0
	for key, value := range f.Dump(t) {
		if strings.HasPrefix(key, "deleted/") && strings.Contains(value, "an intermediate") {
			copies++
		}
	}
	if copies != chains-referred {
		t.Errorf("%d deleted domains have a copy of their chain", copies)
	}
	for _, name := range []string{"d1.test", "d50.test"} {
		f.Write(t, restore("acme", name))
		checkDerived(t, f)
		f.Delete(t, "acme", name)
	}
	f.Write(t, deleteEverything)
	checkDerived(t, f)
}

func TestDamageHoldsUpNoSweep(t *testing.T) {
	f := withTenants(t, "acme", "broken", "other")
	for i, tenant := range []string{"broken", "acme", "other"} {
		f.Put(t, storetest.Domain(tenant, tenant+".test"))
		f.Write(t, discard(store.Retention{DeletedFor: time.Duration(i+1) * time.Hour, DeletedPerTenant: 1}, tenant, tenant+".test"))
	}
	usage := fmt.Sprintf("usage/tenant/%03x/broken", model.PartitionOf("broken"))
	sound := f.Dump(t)[usage]
	f.PutRaw(t, usage, "damaged")
	f.PutRaw(t, "deleted/00c/acme/acme.test", "damaged")
	later := time.Now().Add(4 * time.Hour)
	wantError(t, deleteddb.Sweep(t.Context(), f.Store, later, everyPartition), nil, `tenant "broken"`)
	wantLines(t, keysOf(t, f, "deleted"), "broken.test")
	wantLines(t, story(t, f), "PURGED tenants/acme/domains/acme.test", "PURGED tenants/other/domains/other.test")

	f.PutRaw(t, usage, sound)
	must(t, deleteddb.Sweep(t.Context(), f.Store, later, everyPartition))
	wantLines(t, keysOf(t, f, "deleted", "purge", "sweep"))
	checkDerived(t, f)
}

func TestAMovedDomainsKeyIsSealedToItsNewTenant(t *testing.T) {
	f := withTenants(t, "acme", "other")
	bundle := storetest.Bundle(t, shop)
	f.Upload(t, storetest.Domain("acme", shop), bundle)
	f.Write(t, func(tx *store.Tx) error {
		old, err := domaindb.Get(tx, "acme", hostname.MustParse(shop))
		must(t, err)
		return domaindb.Move(tx, old, storetest.Domain("other", shop))
	})
	checkDerived(t, f)
	moved := f.Serving(t, shop)
	key, err := f.Keyring().PrivateKey(moved)
	must(t, err)
	if moved.GetTenant() != "other" || !bytes.Equal(key, bundle.Key) || moved.GetCertificate().GetChainId() == "" {
		t.Errorf("the domain is %v", moved)
	}
	moved.Tenant = "acme"
	_, err = f.Keyring().PrivateKey(moved)
	wantError(t, err, nil, "damaged")
}

func TestEventsAndDeletedDomainsAreStillRead(t *testing.T) {
	f := sample(t, "format1-events.json")
	checkDerived(t, f)
	events, _, err := eventsAfter(t, f.Store, eventlog.Cursor{})
	must(t, err)
	if len(events) != 1 || events[0].Author != "alice" || events[0].UnixMilli == 0 || !proto.Equal(events[0].Event, sampleEvent) {
		t.Errorf("the events are %v", events)
	}
	for _, name := range []string{shop, "www.example.com"} { // with a copy of its chain, and without
		f.Write(t, restore("acme", name))
		checkDerived(t, f)
		if key, err := f.Keyring().PrivateKey(f.Serving(t, name)); err != nil || string(key) != "the key" {
			t.Errorf("the key of %s is %q: %v", name, key, err)
		}
	}
}

var sampleEvent = &model.Event{
	Action: 2, Resources: []string{"a", "b"}, Tenant: "acme", TenantUid: 7, ChangedFields: []string{"site"}, SiteVersion: 3, Counterpart: "c", Detail: "d",
	ResourceUids: []uint64{8, 9},
}
