package store_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

func TestFullEtcdRefusesWritesWholeAndRecovers(t *testing.T) {
	const batch = 20
	f := storetest.WithQuota(t, 6<<20)
	f.AddTenant(t, "acme")
	empty := f.Shrink(t)
	for range 200 { // history, which is what can be freed
		must(t, succeeds(f.Etcd.Put(t.Context(), "ballast", strings.Repeat("x", 8<<10))))
	}
	must(t, succeeds(f.Etcd.Delete(t.Context(), "ballast")))

	ca, err := certs.NewCA("test", time.Now())
	must(t, err)
	name := func(i int) string { return fmt.Sprintf("shop.customer-%06d.example.com", i) }
	add := func(first int) error {
		return f.Update(t.Context(), func(tx *store.Tx) error {
			for i := first; i < first+batch; i++ {
				bundle, err := ca.Issue(time.Now(), 24*time.Hour, hostname.MustParse(name(i)))
				must(t, err)
				d := storetest.Domain("acme", name(i))
				must(t, domaindb.SetCertificate(tx, d, bundle, shinglev1.Certificate_UPLOADED))
				must(t, domaindb.Put(tx, d))
			}
			return nil
		})
	}
	acknowledged := 0
	for err = add(0); err == nil; err = add(acknowledged) {
		acknowledged += batch
	}
	wantError(t, err, store.ErrFull, "out of space; compact and defragment")

	var (
		stored int
		head   model.Position
	)
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		usage, err := usagedb.Get(tx, model.TenantKey("acme"))
		stored, head = int(usage.GetDomains()), tx.Position()
		return err
	}))
	if stored == 0 || stored != acknowledged && stored != acknowledged+batch {
		t.Fatalf("%d domains are counted, and %d were acknowledged", stored, acknowledged)
	}
	wantError(t, add(stored), store.ErrFull, "out of space")
	r := follow(t, f.Replica(), allPartitions()...)
	r.reach(head)
	indexed := 0
	for key := range f.Dump(t) {
		if strings.HasPrefix(key, "index/") {
			indexed++
		}
	}
	const others = 3 // the tenant, the site and the chain
	if served := len(r.records) - others; served != stored || indexed != stored || f.Serving(t, name(stored-1)) == nil {
		t.Errorf("%d domains are counted, %d served and %d indexed", stored, served, indexed)
	}

	t.Logf("each of %d domains takes %d bytes of etcd, with a leaf of %d bytes",
		stored, (f.Shrink(t)-empty)/int64(stored), len(f.Serving(t, name(0)).GetCertificate().GetLeaf()))
	must(t, succeeds(f.Etcd.AlarmDisarm(t.Context(), new(clientv3.AlarmMember))))
	must(t, add(stored))
	r.reach(f.Serving(t, name(stored)).GetMeta().Position())
	if served := len(r.records) - others; served != stored+batch {
		t.Errorf("%d domains are served, want %d; Follow failed with %v", served, stored+batch, r.failures)
	}
}
