package store_test

import (
	"testing"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// readSite returns the reading of a view of acme's site.
func readSite(t *testing.T, s *store.Store) *store.Reading {
	t.Helper()
	var r *store.Reading
	must(t, s.View(t.Context(), func(tx *store.Tx) error {
		r = tx.Reading()
		_, err := sitedb.Get(tx, "acme", "web")
		return err
	}))
	return r
}

func TestAResumedWriteCommitsNothingThatIsStale(t *testing.T) {
	for name, attempts := range map[string]int{"this process": 1, "another process": 2} {
		t.Run(name, func(t *testing.T) {
			f := withTenants(t, "acme")
			reading, other := readSite(t, f.Store), f.Store
			if attempts > 1 {
				other = f.Replica()
			}
			must(t, other.Update(t.Context(), deleteSite("acme", "web")))

			tried := 0
			err := f.UpdateFor(t.Context(), store.Caller{From: reading}, func(tx *store.Tx) error {
				tried++
				return domaindb.Put(tx, storetest.Domain("acme", shop))
			})
			wantError(t, err, store.ErrNoSite, "acme/web")
			if tried != attempts {
				t.Errorf("it took %d attempts, want %d", tried, attempts)
			}
		})
	}
}

func TestOnlyOneTransactionResumesAReading(t *testing.T) {
	f := withTenants(t, "acme")
	reading := readSite(t, f.Store)
	must(t, f.Replica().Update(t.Context(), func(tx *store.Tx) error { return tenantdb.Put(tx, &model.Tenant{Id: "later"}) }))
	find := func(tx *store.Tx) error { _, err := tenantdb.Get(tx, "later"); return err }
	wantError(t, f.ViewFrom(t.Context(), reading, find), store.ErrNotFound, "later")
	must(t, f.ViewFrom(t.Context(), reading, find))
}
