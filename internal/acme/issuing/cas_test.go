package issuing_test

import (
	"crypto/x509"
	"net/http"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

func (r *acmeRig) addFallback(t *testing.T, c acmetest.Config) *acmetest.CA {
	t.Helper()
	pebble, ca := newCA(t, c)
	r.fallbacks = append(r.fallbacks, ca)
	return pebble
}

func (r *acmeRig) wantFrom(t *testing.T, ca *acmetest.CA, c *model.Certificate) {
	t.Helper()
	if got := r.fleet(t).Account(c.GetAccount()).GetDirectory(); got != ca.Directory {
		t.Errorf("%s is from %s, want %s", leafOf(t, c).DNSNames, got, ca.Directory)
	}
}

func TestNameGoesToTheNextCAWhenTheFirstSaysNo(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{ARIRetry: time.Second})
	second := r.addFallback(t, acmetest.Config{RequireEAB: true})
	events := r.watchEvents(t)
	r.schedule(t)
	kept := r.wantIssued(t, "kept.test")
	r.wantFrom(t, r.pebble, kept)

	r.pebble.ForbidByCAA("late.test", true)
	r.wantFrom(t, second, r.wantIssued(t, "late.test"))
	r.pebble.RefuseNext(acmetest.NewOrder, http.StatusBadRequest, "rejectedIdentifier", "not by our policy")
	r.wantFrom(t, second, r.wantIssued(t, "policy.test"))
	r.wantFrom(t, r.pebble, r.wantIssued(t, "ordinary.test"))

	r.pebble.RefuseOrders(time.Hour)
	for _, name := range []string{"a.test", "b.test"} {
		r.wantFrom(t, second, r.wantIssued(t, name))
	}
	if n := r.pebble.RateLimited(); n != 1 {
		t.Errorf("the first CA has had to refuse %d orders", n)
	}

	r.renewNow(t, kept)
	r.wantFrom(t, second, r.awaitNew(t, "kept.test", kept))
	if orders := second.Orders("kept.test"); len(orders) != 1 || orders[0].Replaces != "" {
		t.Errorf("the orders for another CA's certificate are %+v", orders)
	}
	r.awaitMetric(t, `shingle_issuing_ca_stopped{ca="`+r.Directory+`"} 1`)
	r.awaitMetric(t, `shingle_issuing_stopped{reason="ca"} 0`)
	if failures := append(events(shinglev1.Event_CERTIFICATE_FAILED), events(shinglev1.Event_PROBLEM_STARTED)...); len(failures) > 0 {
		t.Errorf("the tenant is told %q", failures)
	}
}

func TestCAThatIsDownFromTheStartHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{})
	second := r.addFallback(t, acmetest.Config{})
	r.pebble.SetDown(true)
	r.schedule(t)
	r.wantFrom(t, second, r.wantIssued(t, "during.test"))

	r.pebble.SetDown(false)
	r.awaitMetric(t, `shingle_issuing_ca_stopped{ca="`+r.Directory+`"} 0`)
	r.wantFrom(t, r.pebble, r.wantIssued(t, "after.test"))
}

func TestPreferredChain(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{TwoChains: true})
	for name, tt := range map[string]struct {
		preferred string
		short     bool
	}{
		"default.test": {"", false}, "shortest.test": {issuing.ShortestChain, true}, "named.test": {r.pebble.ShortRoot, true}, "unknown.test": {"No Such Root", false},
	} {
		r.PreferredChain = tt.preferred
		stop := r.schedule(t)
		r.wantIssued(t, name)
		stop()
		r.read(t, func(tx *store.Tx) error {
			chain, err := domaindb.ChainOf(tx, r.Serving(t, name))
			must(t, err)
			issuer, err := x509.ParseCertificate(chain.GetCertificates()[0])
			if n := len(chain.GetCertificates()); (n == 1) != tt.short || (issuer.Issuer.CommonName == r.pebble.ShortRoot) != tt.short {
				t.Errorf("%s has %d intermediates, and the first is by %s", name, n, issuer.Issuer)
			}
			return err
		})
	}
}

func TestRevoker(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{})
	stop := r.schedule(t)
	leaf := leafOf(t, r.wantIssued(t, "shop.test"))
	stop()
	revoke := func(fleet model.Issuing, reason shinglev1.RevokeCertificatesRequest_Reason) error {
		revoker := r.acme().NewRevoker(fleet, r.Keyring(), reason)
		defer revoker.Close()
		return revoker.Revoke(t.Context(), r.Serving(t, "shop.test"))
	}
	const superseded, compromised = shinglev1.RevokeCertificatesRequest_SUPERSEDED, shinglev1.RevokeCertificatesRequest_KEY_COMPROMISE
	disowned := r.fleet(t)
	disowned.Accounts[0].Refusal = "deactivated"

	r.pebble.SetDown(true)
	down := revoke(r.fleet(t), superseded)
	r.pebble.SetDown(false)
	r.pebble.RefuseNext(acmetest.Revoke, http.StatusBadRequest, "badRevocationReason", "no")
	refused := revoke(r.fleet(t), superseded)
	if orphan := revoke(disowned, superseded); down == nil || refused == nil || orphan == nil || r.pebble.Revocation(leaf).Revoked {
		t.Fatalf("the errors are %v, %v and %v", down, refused, orphan)
	}
	for range 2 { // the second time, the CA has done so already
		must(t, revoke(disowned, compromised))
	}
	if got := r.pebble.Revocation(leaf); got != (acmetest.Revocation{Revoked: true, Reason: 1}) {
		t.Errorf("at the CA it is %+v", got)
	}
}
