package store_test

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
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
	return func(tx *store.Tx) error { return tx.PutDomain(d) }
}

func deleteTenant(id string) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		tenant, err := tx.Tenant(id)
		if err != nil {
			return err
		}
		return tx.DeleteTenant(tenant)
	}
}

func deleteSite(tenant, id string) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		site, err := tx.Site(tenant, id)
		if err != nil {
			return err
		}
		return tx.DeleteSite(site)
	}
}

func shareSite(tenant, id string, shared bool) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		site, err := tx.Site(tenant, id)
		if err != nil {
			return err
		}
		site.Shared = shared
		return tx.PutSite(site)
	}
}

func createToken(tenant string, serial uint64) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		owner, err := tx.Tenant(tenant)
		if err != nil {
			return err
		}
		return tx.CreateToken(&model.Token{Id: store.TokenID(owner, serial), Tenant: tenant})
	}
}
