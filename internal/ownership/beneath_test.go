package ownership

import (
	"fmt"
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

const (
	wild       = "*.example.com"
	byWildcard = pb.Domain_OWN_WILDCARD
)

func (r *rig) review(tenant string) {
	r.t.Helper()
	_, err := Reviewer{Store: r.Store, Verifier: r.Verifier}.Review(r.t.Context(), tenant)
	r.must(err)
}

func TestTheNamesBeneathAWildcardGoWithItUnlessTheyHaveProofOrWereVouchedFor(t *testing.T) {
	const own, lent, vouched, deeper = "own.example.com", "lent.example.com", "vouched.example.com", "a.b.example.com"
	r := newRig(t)
	r.hold("acme", wild, byTXT)
	r.hold("acme", own, byCNAME)
	r.hold("acme", lent, byWildcard)
	r.hold("acme", vouched, pb.Domain_VOUCHED)
	r.hold("acme", deeper, byTXT)
	nth := func(i int) string { return fmt.Sprintf("d%d.example.com", i) }
	for i := range reviewBatch + 1 {
		r.hold("acme", nth(i), byWildcard)
	}
	r.dns.Set(own, r.cname("acme"))
	r.dns.Set(lent, r.cname("acme"))
	r.dns.Set(wild, "A 127.0.0.1")
	r.dns.Set("_shingle.example.com", r.txt("globex"))
	r.claim("globex", wild)
	r.refresh("globex", wild, r.txt("globex"))
	r.expect("globex", wild, byTXT)

	var waiting []string
	r.must(domaindb.TenantsInReview(t.Context(), r.Store, func(tenant string) { waiting = append(waiting, tenant) }))
	for _, tenant := range waiting {
		r.review(tenant)
	}
	for i := range reviewBatch + 1 {
		if !r.is("acme", nth(i), pending) {
			t.Errorf("%s has kept its proof", nth(i))
		}
	}
	r.expect("acme", lent, byCNAME)
	if !r.is("acme", own, byCNAME) || !r.is("acme", deeper, byTXT) || !r.is("acme", vouched, pb.Domain_VOUCHED) {
		t.Error("a name with proof, or one that the wildcard does not cover, gave way")
	}
	if len(waiting) != 2 || r.stored("review") != 0 {
		t.Errorf("%q were in review, and %d reviews are left", waiting, r.stored("review"))
	}

	r.look(own, scheduled) // which must not be its last check
	r.Schedule = brisk
	r.Schedule.Shortest *= 10
	r.Schedule.Longest *= 10
	r.run(model.AllPartitions())
	r.dns.Set(own, "A 127.0.0.1")
	r.await("the name whose proof has gone gives way", func() bool { return r.store.Serving(t, own) == nil })
}

func TestANameGivesWayToAWildcardOnlyOnDefiniteAnswers(t *testing.T) {
	const www = "www.example.com"
	r := newRig(t)
	r.hold("globex", wild, byTXT)
	r.hold("acme", shop, byCNAME)
	r.hold("acme", www, byWildcard)
	confirm := func(name string) *pb.Problem {
		p, err := r.Confirm(t.Context(), "acme", hostname.MustParse(name))
		r.must(err)
		return p
	}
	if p := confirm(shop); p != nil || !r.is("acme", shop, byCNAME) {
		t.Errorf("though neither has proof, got {%v}", p)
	}
	r.dns.Set(wild, r.cname("globex"))
	for name, proof := range map[string]pb.Domain_Proof{shop: byCNAME, www: byWildcard} {
		r.dns.Fail("_shingle." + name)
		if p := confirm(name); !dnscheck.Unknown(p) || !r.is("acme", name, proof) {
			t.Errorf("though DNS has failed, got {%v}", p)
		}
		r.dns.Set("_shingle." + name)
		r.look(name, rechecked)
		if !r.is("acme", name, pending, pb.Problem_PROOF_WRONG) {
			t.Errorf("the patrol has left %s", name)
		}
	}
}
