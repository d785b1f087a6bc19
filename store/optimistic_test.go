package store_test

import (
	"testing"

	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

func TestAWriteMadeAsideHoldsUpNoOtherAndLosesNone(t *testing.T) {
	f := storetest.New(t)
	f.AddTenant(t, "acme")
	rename := func(tx *store.Tx, suffix string) error {
		tenant, err := tenantdb.Get(tx, "acme")
		must(t, err)
		tenant.DisplayName += suffix
		return tenantdb.Put(tx, tenant)
	}
	attempts := 0
	must(t, f.UpdateFor(t.Context(), store.Caller{Name: "slow", Optimistic: true}, func(tx *store.Tx) error {
		err := rename(tx, "slow")
		attempts++
		if attempts == 1 { // which could not finish if this write had the turn
			f.Write(t, func(tx *store.Tx) error { return rename(tx, "quick, ") })
		}
		return err
	}))
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, "acme")
		if got := tenant.GetDisplayName(); got != "quick, slow" || attempts != 2 {
			t.Errorf("the name is %q after %d attempts", got, attempts)
		}
		return err
	}))
}
