package ownership

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

const (
	pending = pb.Domain_PROOF_UNSPECIFIED
	byCNAME = pb.Domain_CNAME_RECORD
	byTXT   = pb.Domain_TXT_RECORD
)

func TestAClaimIsVerifiedByItsOwnProofAndThenLeavesNothingBehind(t *testing.T) {
	r := newRig(t)
	r.claim("globex", shop) // came first, and blocks nobody
	r.claim("acme", shop)
	r.expect("acme", shop, pending, pb.Problem_PROOF_MISSING, pb.Problem_RECORD_MISSING)
	before := r.revision()
	r.expect("acme", shop, pending, pb.Problem_PROOF_MISSING, pb.Problem_RECORD_MISSING)
	if r.revision() != before {
		t.Error("a check that found nothing new has written")
	}
	r.dns.Set(shop, "A 127.0.0.1")
	r.expect("acme", shop, pending, pb.Problem_PROOF_MISSING)
	r.dns.Set(shop, r.cname("acme"))
	r.expect("globex", shop, pending, pb.Problem_PROOF_WRONG)
	r.expect("acme", shop, byCNAME)

	r.store.Delete(t, "globex", shop)
	if n := r.stored("status") + r.stored("check"); n > 0 {
		t.Errorf("%d keys are left", n)
	}
}

func TestProofOutlastsItsRecordAndAFailureOfDNS(t *testing.T) {
	r := newRig(t)
	r.claim("acme", shop)
	r.dns.Set(shop, r.cname("acme"))
	r.expect("acme", shop, byCNAME)
	r.dns.Fail(shop)
	r.expect("acme", shop, byCNAME, pb.Problem_DNS_UNAVAILABLE)
	r.dns.Set(shop)
	r.expect("acme", shop, byCNAME, pb.Problem_RECORD_MISSING)
}

func TestANameIsTakenOverOnlyWhenItsHolderSurelyHasNoProof(t *testing.T) {
	r := newRig(t)
	held := storetest.Domain("globex", shop)
	held.Proof = byTXT
	r.store.Write(t, func(tx *store.Tx) error {
		return errors.Join(domaindb.SetCertificate(tx, held, storetest.Bundle(t, shop), pb.Certificate_LOCAL_CA), domaindb.Put(tx, held))
	})
	r.claim("acme", shop)
	r.expect("acme", shop, pending, pb.Problem_PROOF_MISSING, pb.Problem_RECORD_MISSING) // though the holder has none either

	r.dns.Set(shop, r.cname("acme"))
	r.dns.Set("_shingle.example.com", r.txt("globex"))
	r.expect("acme", shop, pending, pb.Problem_NAME_IN_USE)
	r.dns.Fail("_shingle.example.com")
	r.expect("acme", shop, pending, pb.Problem_DNS_UNAVAILABLE)
	r.dns.Set("_shingle.example.com")
	r.refresh("acme", shop)
	r.expect("acme", shop, byCNAME)

	winner := r.store.Serving(t, shop)
	loser, _ := r.domain("globex", shop)
	if winner.GetTenant() != "acme" || winner.GetCertificate() != nil || loser.Verified() || loser.GetCertificate() == nil {
		t.Errorf("the winner is %v, and the loser %v", winner, loser)
	}
	if a, b := winner.GetMeta().GetRevision(), loser.GetMeta().GetRevision(); a != b {
		t.Errorf("the swap was made at revisions %d and %d", a, b)
	}
	r.expect("globex", shop, pending, pb.Problem_PROOF_WRONG)

	// The claim that lost still stands, and can win the name back.
	r.store.Upload(t, winner, storetest.Bundle(t, shop))
	r.dns.Set(shop, r.cname("globex"))
	r.expect("globex", shop, byCNAME)
	loser, _ = r.domain("acme", shop)
	if !loser.Uploaded() || !proto.Equal(r.store.Serving(t, shop).GetCertificate(), held.GetCertificate()) {
		t.Error("a certificate did not stay with its own tenant")
	}
}

func TestDNSDoesNotOverruleTheOperator(t *testing.T) {
	r := newRig(t)
	r.Reserved = Reserved{hostname.MustParse("api.example.com")}
	shared, lent := storetest.Domain("globex", "*.shared.example.com"), storetest.Domain("globex", "a.own.example.com")
	shared.Shared, shared.Proof, lent.Proof = true, byTXT, pb.Domain_OWN_WILDCARD
	r.store.Put(t, shared)
	r.store.Put(t, storetest.Domain("globex", "*.own.example.com"))
	r.store.Put(t, lent)
	r.store.Put(t, storetest.Domain("globex", shop))
	r.dns.Set("_shingle.example.com", r.txt("acme"))
	r.dns.Set("*.example.com", "A 127.0.0.1")

	for _, name := range []string{shop, "a.own.example.com", "*.shared.example.com", "a.shared.example.com", "api.example.com", "v1.api.example.com", "*.example.com"} {
		r.claim("acme", name)
		r.expect("acme", name, pending, pb.Problem_VOUCHING_REQUIRED)
	}
	r.dns.Set("_shingle.example.com")
	for _, name := range []string{"b.own.example.com", "myapi.example.com"} {
		r.dns.Set("_shingle."+name, r.txt("acme"))
		r.dns.Set(name, "A 127.0.0.1")
		r.claim("acme", name)
		r.expect("acme", name, byTXT)
	}
}

func TestAProofIsNotUsedOnRecordsThatChangedWhileDNSWasAsked(t *testing.T) {
	r := newRig(t)
	for name, change := range map[string]func(name string){
		"vouched.example.com": func(name string) { r.store.Put(t, storetest.Domain("globex", name)) },
		"deleted.example.com": func(name string) { r.store.Delete(t, "acme", name) },
		"again.example.com":   func(name string) { r.store.Delete(t, "acme", name); r.claim("acme", name) },
	} {
		r.claim("acme", name)
		var c claim
		r.view(func(tx *store.Tx) (err error) { c, err = loadClaim(tx, "acme", hostname.MustParse(name)); return err })
		change(name)
		if _, err := r.verify(t.Context(), c, byTXT); !errors.Is(err, errStale) || r.store.Serving(t, name).GetTenant() == "acme" {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestACAABanShowsUnlessTheCertificateIsUploaded(t *testing.T) {
	r := newRig(t)
	r.CAs = func() []dnscheck.CA { return []dnscheck.CA{{Identities: []string{"ca.test"}}} }
	r.claim("acme", shop)
	r.dns.Set("example.com", `CAA 0 issue "other.test"`)
	r.expect("acme", shop, pending, pb.Problem_PROOF_MISSING, pb.Problem_RECORD_MISSING) // not yet its to see
	r.dns.Set(shop, r.cname("acme"))
	r.expect("acme", shop, byCNAME, pb.Problem_CAA_FORBIDS)
	r.store.Upload(t, r.store.Serving(t, shop), storetest.Bundle(t, shop))
	r.expect("acme", shop, byCNAME)
}

func TestWhatKeepsVisitorsAwayIsAmongADomainsProblems(t *testing.T) {
	r := newRig(t)
	r.hold("acme", shop, byTXT)
	r.dns.Set(shop, "A 127.0.0.1", "AAAA ::1")
	r.expect("acme", shop, byTXT, pb.Problem_STRAY_AAAA)
	r.dns.Set("bare.edge.platform.test", "TXT nothing")
	r.dns.Set(shop, "CNAME bare.edge.platform.test")
	r.expect("acme", shop, byTXT, pb.Problem_TARGET_UNRESOLVED)

	key := []byte("key")
	r.DNS.Probe = func(_ context.Context, name hostname.Name) (challenge.Probe, error) {
		return challenge.NewProbe(key, name), nil
	}
	r.dns.Set(shop, "A 127.0.0.7")
	for code, cdn := range map[pb.Problem_Code]http.HandlerFunc{
		pb.Problem_CDN_IN_FRONT: func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("CF-Ray", "1") },
		pb.Problem_CDN_REDIRECT_LOOP: func(w http.ResponseWriter, req *http.Request) {
			reply, _ := challenge.ProbeReply(key, hostname.MustParse(shop), path.Base(req.URL.Path), false)
			fmt.Fprint(w, reply)
		},
	} {
		servers := map[uint16]*httptest.Server{80: httptest.NewServer(cdn), 443: httptest.NewTLSServer(cdn)}
		t.Cleanup(func() { servers[80].Close(); servers[443].Close() })
		r.DNS.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", servers[to.Port()].Listener.Addr().String())
		}
		r.expect("acme", shop, byTXT, code)
	}
}

func TestNeitherOtherAddressesNorAnOutageRewriteAStatusInTheBackground(t *testing.T) {
	r := newRig(t)
	r.claim("acme", shop)
	r.dns.Fail(shop)
	r.look(shop, scheduled)
	if !r.is("acme", shop, pending, pb.Problem_DNS_UNAVAILABLE) {
		t.Error("a first check that failed has left nothing to show")
	}
	r.dns.Set(shop, "A 127.0.0.7")
	r.look(shop, scheduled)
	before := r.revision()
	r.dns.Fail(shop)
	r.look(shop, scheduled)
	r.dns.Set(shop, "A 127.0.0.8")
	r.look(shop, scheduled)
	if r.revision() != before {
		t.Errorf("there were %d writes", r.revision()-before)
	}
	r.expect("acme", shop, pending, pb.Problem_PROOF_MISSING, pb.Problem_RECORD_WRONG)
	if _, problems := r.domain("acme", shop); problems[1].GetSeen()[0].GetValue() != "127.0.0.8" {
		t.Errorf("a check on request shows %v", problems[1])
	}
}

func TestTheRecheckStartsABackoffForANewProblemOnly(t *testing.T) {
	r := newRig(t)
	r.hold("acme", shop, byTXT)
	r.look(shop, rechecked)
	if r.stored("check") != 1 {
		t.Fatal("no backoff has started")
	}
	r.store.Write(t, func(tx *store.Tx) error {
		c, err := domaindb.Check(tx, "acme", shop)
		return errors.Join(err, domaindb.EndChecks(tx, c))
	})
	r.look(shop, rechecked)
	if r.stored("check") != 0 {
		t.Error("a backoff that ran out has started again")
	}
}
