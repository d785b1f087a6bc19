package store_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

const shop = "shop.example.com"

func TestOneVerifiedClaimWinsAmongReplicas(t *testing.T) {
	tenants := []string{"a", "b", "c", "d", "e", "f"}
	f := withTenants(t, tenants...)

	// Every replica has seen the name free before any of them commits.
	var looked, done sync.WaitGroup
	looked.Add(len(tenants))
	errs := make([]error, len(tenants))
	for i, tenant := range tenants {
		meet := sync.OnceFunc(func() { looked.Done(); looked.Wait() })
		done.Go(func() {
			errs[i] = f.Replica().Update(t.Context(), func(tx *store.Tx) error {
				defer meet()
				return domaindb.Put(tx, storetest.Domain(tenant, shop))
			})
		})
	}
	done.Wait()

	owner := f.Serving(t, shop)
	for i, tenant := range tenants {
		if tenant == owner.GetTenant() {
			must(t, errs[i])
			continue
		}
		wantError(t, errs[i], store.ErrExists, "served by another tenant")
		wantError(t, f.Update(t.Context(), put(storetest.Domain(tenant, shop))), store.ErrExists, "served by another tenant")
	}
	if now := f.Serving(t, shop); now.GetMeta().Position() != owner.GetMeta().Position() {
		t.Errorf("the serving record went from %v to %v", owner, now)
	}
	checkDerived(t, f)
}

func TestPendingClaimsBlockNobody(t *testing.T) {
	f := withTenants(t, "a", "b", "c")
	claim := pending("a", shop)
	f.Put(t, claim)
	if d := f.Serving(t, shop); d != nil {
		t.Fatalf("a pending claim serves: %v", d)
	}
	f.Put(t, storetest.Domain("b", shop))
	f.Put(t, pending("c", shop))
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		got, err := domaindb.Claimants(tx, hostname.MustParse(shop), 10)
		if !slices.Equal(got, []string{"a", "c"}) {
			t.Errorf("claimants are %q", got)
		}
		return err
	}))

	uid := claim.GetMeta().GetUid()
	claim.Proof = shinglev1.Domain_VOUCHED
	wantError(t, f.Update(t.Context(), put(claim)), store.ErrExists, "another tenant")
	f.Delete(t, "c", shop)
	if got := f.Serving(t, shop).GetTenant(); got != "b" {
		t.Errorf("after another's claim was deleted, %q serves", got)
	}
	f.Delete(t, "b", shop)
	f.Put(t, claim)
	if meta := f.Serving(t, shop).GetMeta(); meta.GetUid() != uid || meta.GetGeneration() != 2 {
		t.Errorf("the verified claim has %v, want uid %d and generation 2", meta, uid)
	}
	checkDerived(t, f)
}

func TestRefusals(t *testing.T) {
	f := withTenants(t, "acme", "other")
	f.Put(t, pending("acme", shop))
	f.Write(t, func(tx *store.Tx) error {
		for serial := range uint64(tokendb.MaxPerTenant) {
			must(t, createToken("acme", serial)(tx))
		}
		return nil
	})
	onSite := func(tenant, id string) func(*store.Tx) error {
		d := storetest.Domain("acme", "new.example.com")
		d.Site = &model.SiteRef{Tenant: tenant, Id: id}
		return put(d)
	}
	for _, c := range []struct {
		write func(*store.Tx) error
		kind  error
		text  string
	}{
		{deleteSite("acme", "web"), store.ErrInUse, "used by 1 domain;"},
		{deleteTenant("acme"), store.ErrInUse, "1 site and 1 domain"},
		{deleteTenant("other"), store.ErrInUse, "1 site and 0 domains"},
		{func(tx *store.Tx) error { return tenantdb.Put(tx, &model.Tenant{Id: "acme"}) }, store.ErrExists, `tenant "acme"`},
		{func(tx *store.Tx) error { return sitedb.Put(tx, &model.Site{Tenant: "acme", Id: "web"}) }, store.ErrExists, `site "acme/web"`},
		{func(tx *store.Tx) error { return sitedb.Put(tx, &model.Site{Tenant: "nobody", Id: "web"}) }, store.ErrNotFound, `no tenant "nobody"`},
		{put(storetest.Domain("acme", shop)), store.ErrExists, "already has domain"},
		{put(storetest.Domain("nobody", shop)), store.ErrNotFound, `no tenant "nobody"`},
		{onSite("acme", "gone"), store.ErrNoSite, `no site "acme/gone"`},
		// Another tenant's private site cannot be told from a missing one.
		{onSite("other", "web"), store.ErrNoSite, `there is no shared site "other/web"`},
		{onSite("other", "gone"), store.ErrNoSite, `there is no shared site "other/gone"`},
		{createToken("acme", 0), store.ErrExists, "already exists"},
		{createToken("acme", tokendb.MaxPerTenant), store.ErrLimit, "100 tokens"},
	} {
		wantError(t, f.Update(t.Context(), c.write), c.kind, c.text)
	}
	checkDerived(t, f)
}

func TestExpiredTokensMakeRoom(t *testing.T) {
	f := withTenants(t, "acme")
	f.Write(t, func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, "acme")
		must(t, err)
		for serial := uint64(1); serial < tokendb.MaxPerTenant; serial++ {
			must(t, tokendb.Create(tx, &model.Token{Id: tokendb.ID(tenant, serial), Tenant: "acme", ExpireUnixMilli: 1}))
		}
		return createToken("acme", 0)(tx)
	})
	f.Write(t, createToken("acme", tokendb.MaxPerTenant))
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		left, err := tokendb.List(tx, nil, "", tokendb.MaxPerTenant)
		if len(left) != 2 {
			t.Errorf("%d tokens are left, want the 2 that do not expire", len(left))
		}
		return err
	}))
	checkDerived(t, f)
}

func TestSiteStaysSharedWhileOthersUseIt(t *testing.T) {
	f := withTenants(t, "platform", "acme")
	f.Write(t, shareSite("platform", "web", true))
	f.Put(t, storetest.Domain("platform", "own.example.com"))
	d := storetest.Domain("acme", shop)
	d.Site.Tenant = "platform"
	f.Put(t, d)
	if got := d.GetSite().GetGeneration(); got != 2 {
		t.Errorf("the domain was checked against generation %d, want 2", got)
	}

	unshare := shareSite("platform", "web", false)
	wantError(t, f.Update(t.Context(), unshare), store.ErrInUse, "other tenants use it for 1 domain")
	d.Site.Tenant = "acme"
	f.Put(t, d)
	f.Write(t, unshare)
}

func TestDeletionLosesToADomainAddedMeanwhile(t *testing.T) {
	f := withTenants(t, "acme")
	interfere := sync.OnceFunc(func() { f.Put(t, storetest.Domain("acme", shop)) })
	err := f.Replica().Update(t.Context(), func(tx *store.Tx) error {
		defer interfere()
		return deleteSite("acme", "web")(tx)
	})
	wantError(t, err, store.ErrInUse, "1 domain")
}

func TestWorstBatchFits(t *testing.T) {
	f := withTenants(t, "acme")
	f.Write(t, createToken("acme", 1))
	f.Write(t, func(tx *store.Tx) error {
		for i := range 2 * store.MaxBatch {
			must(t, sitedb.Put(tx, &model.Site{Tenant: "acme", Id: fmt.Sprint("s", i)}))
		}
		return nil
	})
	batch := func(size int) func(*store.Tx) error {
		return func(tx *store.Tx) error {
			tenant, err := tenantdb.Get(tx, "acme")
			must(t, err)
			_, err = tokendb.Get(tx, tokendb.ID(tenant, 1)) // the caller's
			must(t, err)
			for i := range size {
				d := storetest.Domain("acme", fmt.Sprintf("www.d%d.example.com", i))
				d.Site.Id = fmt.Sprint("s", i)
				must(t, domaindb.Preload(tx, "acme", hostname.MustParse(d.GetHostname())))
				must(t, domaindb.SetCertificate(tx, d, storetest.Bundle(t, d.GetHostname()), shinglev1.Certificate_UPLOADED))
				must(t, domaindb.Put(tx, d))
			}
			return nil
		}
	}
	wantError(t, f.Update(t.Context(), batch(2*store.MaxBatch)), store.ErrLimit, "too large")
	f.Write(t, batch(store.MaxBatch))
	checkDerived(t, f)
}
