package store_test

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantError checks the kind of an error, and a part of its text.
func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want kind %v and text %q", err, kind, text)
	}
}

// withTenants returns a store with the given tenants, each with its site "web".
func withTenants(t *testing.T, ids ...string) *storetest.Fixture {
	t.Helper()
	f := storetest.New(t)
	for _, id := range ids {
		f.AddTenant(t, id)
	}
	return f
}

// pending returns a claim that is not verified.
func pending(tenant, name string) *model.Domain {
	d := storetest.Domain(tenant, name)
	d.Proof = 0
	return d
}

func put(d *model.Domain) func(*store.Tx) error {
	return func(tx *store.Tx) error { return domaindb.Put(tx, d) }
}

func deleteTenant(id string) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, id)
		if err != nil {
			return err
		}
		return tenantdb.Delete(tx, tenant)
	}
}

func deleteSite(tenant, id string) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		site, err := sitedb.Get(tx, tenant, id)
		if err != nil {
			return err
		}
		return sitedb.Delete(tx, site)
	}
}

func shareSite(tenant, id string, shared bool) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		site, err := sitedb.Get(tx, tenant, id)
		if err != nil {
			return err
		}
		site.Shared = shared
		return sitedb.Put(tx, site)
	}
}

func createToken(tenant string, serial uint64) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		owner, err := tenantdb.Get(tx, tenant)
		if err != nil {
			return err
		}
		return tokendb.Create(tx, &model.Token{Id: tokendb.ID(owner, serial), Tenant: tenant})
	}
}
