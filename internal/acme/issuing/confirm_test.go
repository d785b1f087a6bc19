package issuing_test

import (
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

func TestNoOrderIsPlacedForANameThatIsLeftBeneathItsNextOwnersWildcard(t *testing.T) {
	const left = "login.example.com"
	t.Parallel()
	dns := dnstest.New(t)
	r := newACMERig(t, dns, acmetest.Config{})
	r.AddTenant(t, "buyer")
	r.Put(t, storetest.Domain("buyer", "*.example.com"))
	r.read(t, func(tx *store.Tx) error {
		buyer, err := tenantdb.Get(tx, "buyer")
		dns.Set("_shingle.example.com", "TXT shingle-tenant="+string(dnscheck.NewToken(tx.UID(), buyer.GetMeta().GetUid())))
		return err
	})
	dns.Set("*.example.com", "A 127.0.0.1")
	d := storetest.Domain("acme", left)
	d.Proof = shinglev1.Domain_OWN_WILDCARD
	r.Put(t, d)

	s := r.newScheduler(t)
	s.Confirm = (&ownership.Verifier{Store: s.Store, DNS: s.DNS.(*dnscheck.Checker), Log: s.Log}).Confirm
	stop := background(t, s.Run)
	eventually(t, "the name to give way", func() bool { return r.Serving(t, left) == nil })
	stop()
	r.wantOrders(t, left, 0)
}
