package catalog_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/catalog"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A rig is a store with the tenants "a" and "b", and a catalog of it.
type rig struct {
	*storetest.Fixture
	t       *testing.T
	path    string
	catalog *catalog.Catalog
	stop    func()
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := &rig{t: t, path: filepath.Join(t.TempDir(), "catalog.db")}
	r.newStore()
	r.start()
	return r
}

func (r *rig) newStore() {
	r.Fixture = storetest.New(r.t)
	r.AddTenant(r.t, "a")
	r.AddTenant(r.t, "b")
}

func (r *rig) start() {
	c := catalog.New(r.path, r.Replica(), slog.New(slog.NewTextHandler(r.t.Output(), nil)))
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { c.Run(ctx) })
	r.catalog, r.stop = c, func() { cancel(); running.Wait() }
	r.t.Cleanup(r.stop)
}

// expect checks the domains of a tenant, or of all, each as "hostname tenant".
func (r *rig) expect(tenant string, want ...string) {
	r.t.Helper()
	var at model.Position
	must(r.t, r.View(r.t.Context(), func(tx *store.Tx) error { at = tx.Position(); return nil }))
	var got []string
	must(r.t, r.catalog.Read(r.t.Context(), at, func(v *catalog.View) error {
		got = nil
		for row := range v.Search(catalog.Query{Table: catalog.Domains, Tenant: tenant, Keep: func(*catalog.Row) bool { return true }}).InOrder() {
			got = append(got, row.Ref().Name+" "+row.Ref().Tenant)
		}
		return nil
	}))
	if !slices.Equal(got, want) {
		r.t.Fatalf("the domains of %q are %q, want %q", tenant, got, want)
	}
}

// identity tells the file from any that replaces it, for as long as the test lasts.
func (r *rig) identity() os.FileInfo {
	r.t.Helper()
	f, err := os.Open(r.path)
	must(r.t, err)
	r.t.Cleanup(func() { f.Close() })
	info, err := f.Stat()
	must(r.t, err)
	return info
}

func TestTheCatalogFollowsRandomWritesThroughRestarts(t *testing.T) {
	r := newRig(t)
	r.expect("")
	first := r.identity()
	random, held := rand.New(rand.NewPCG(1, 2)), make(map[string]bool)
	for step := range 200 {
		host, tenant := fmt.Sprintf("n%d.test", random.IntN(8)), []string{"a", "b"}[random.IntN(2)]
		deletes, proof := random.IntN(4) == 0, []shinglev1.Domain_Proof{0, shinglev1.Domain_VOUCHED}[random.IntN(2)]
		r.Write(t, func(tx *store.Tx) error {
			d, err := domaindb.Claim(tx, tenant, host)
			switch {
			case err != nil:
				d, deletes = storetest.Domain(tenant, host), false
			case deletes:
				return domaindb.Delete(tx, d)
			}
			holder, err := domaindb.ServingNamed(tx, host)
			if proof != 0 && holder != nil && holder.GetTenant() != tenant { // a takeover, in which the two change keys
				holder.Proof = 0
				err = domaindb.Put(tx, holder)
			}
			d.Proof = proof
			return errors.Join(err, domaindb.Put(tx, d))
		})
		if held[host+" "+tenant] = true; deletes {
			delete(held, host+" "+tenant)
		}
		switch step % 50 {
		case 30:
			r.stop()
		case 40:
			r.start()
		}
		if step%50 < 30 && random.IntN(3) == 0 || step%50 == 49 {
			want := slices.Sorted(maps.Keys(held))
			r.expect("", want...)
			r.expect("b", slices.DeleteFunc(want, func(claim string) bool { return claim[len(claim)-1] != 'b' })...)
		}
	}
	if !os.SameFile(first, r.identity()) {
		t.Error("a restart loaded the file anew")
	}
}

func TestACatalogThatCannotBeTrustedIsLoadedAnew(t *testing.T) {
	rewrite := func(edit func([]byte) []byte) func(*rig) {
		return func(r *rig) {
			data, err := os.ReadFile(r.path)
			must(r.t, err)
			must(r.t, os.WriteFile(r.path, edit(data), 0o600))
		}
	}
	for name, harm := range map[string]func(*rig){
		"a name is altered": rewrite(func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("kept.test"), []byte("kelt.test")) }),
		"it is cut short":   rewrite(func(b []byte) []byte { return b[:3*os.Getpagesize()] }),
		"it is junk":        rewrite(func([]byte) []byte { return bytes.Repeat([]byte("junk"), 1<<14) }),
		"etcd has compacted": func(r *rig) {
			r.AddTenant(r.t, "c")
			r.Shrink(r.t)
		},
		"the store is adopted": func(r *rig) {
			_, err := r.Adopt(r.t.Context())
			must(r.t, err)
		},
		"it is of another store": func(r *rig) {
			r.newStore()
			r.Put(r.t, storetest.Domain("a", "kept.test"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Put(t, storetest.Domain("a", "kept.test"))
			r.Put(t, storetest.Domain("b", "gone.test"))
			r.expect("", "gone.test b", "kept.test a")
			r.stop()
			old := r.identity()
			r.Delete(t, "b", "gone.test")
			harm(r)
			r.start()
			r.expect("", "kept.test a")
			if os.SameFile(old, r.identity()) {
				t.Error("the file was kept")
			}
		})
	}
}

func TestARunningCatalogFollowsAnAdoptionAndPassesAnUnreadableRecord(t *testing.T) {
	r := newRig(t)
	r.Put(t, storetest.Domain("a", "first.test"))
	r.expect("a", "first.test a")
	_, err := r.Adopt(t.Context())
	must(t, err)
	r.expect("a", "first.test a")
	r.PutRaw(t, storetest.ServingKey(model.Key{Kind: model.KindDomain, ID: "first.test"}), "junk")
	r.Put(t, storetest.Domain("a", "second.test"))
	r.expect("a", "first.test a", "second.test a")
}

func TestTheFileHasNoCertificateOrConfiguration(t *testing.T) {
	r := newRig(t)
	d := storetest.Domain("a", "shop.test")
	r.Upload(t, d, storetest.Bundle(t, "shop.test"))
	s := r.Site(t, "a", "web")
	s.Config = &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"app": {Url: "https://origin.test"}}}
	s.Secrets = r.Keyring().Seal([]byte("secret"), schema.SiteContext(s.Key()))
	r.Write(t, func(tx *store.Tx) error { return sitedb.Put(tx, s) })
	r.expect("", "shop.test a")
	data, err := os.ReadFile(r.path)
	must(t, err)
	for _, part := range [][]byte{d.GetCertificate().GetLeaf(), d.GetCertificate().GetKey().GetBox(), s.GetSecrets().GetBox(), []byte("origin.test")} {
		if bytes.Contains(data, part) {
			t.Errorf("the file has %q", part)
		}
	}
}
