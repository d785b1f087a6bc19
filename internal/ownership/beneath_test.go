package ownership

import (
	"fmt"
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/dnscheck"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	wild       = "*.example.com"
	byWildcard = pb.Domain_OWN_WILDCARD
)

func TestTheNamesBeneathAWildcardGoWithItUnlessTheyHaveProofOrWereVouchedFor(t *testing.T) {
	const own, vouched, deeper = "own.example.com", "vouched.example.com", "a.b.example.com"
	r := newRig(t)
	r.hold("acme", wild, byTXT)
	r.hold("acme", own, byCNAME)
	r.hold("acme", vouched, pb.Domain_VOUCHED)
	r.hold("acme", deeper, byTXT)
	nth := func(i int) string { return fmt.Sprintf("d%d.example.com", i) }
	for i := range startBatch + 1 {
		r.hold("acme", nth(i), byWildcard)
	}
	r.dns.Set(own, r.cname("acme"))
	r.dns.Set(wild, r.cname("globex"))
	r.dns.Set("_shingle.example.com", r.txt("globex"))
	r.claim("globex", wild)
	r.expect("globex", wild, byTXT)

	r.look(own, scheduled) // which must not be its last check
	r.expect("acme", vouched, pb.Domain_VOUCHED)
	r.Schedule = brisk
	r.Schedule.Shortest *= 10
	r.Schedule.Longest *= 10
	r.run(model.AllPartitions())
	for i := range startBatch + 1 {
		r.await(nth(i)+" gives way", func() bool { return r.is("acme", nth(i), pending, pb.Problem_PROOF_WRONG) })
	}
	if !r.is("acme", own, byCNAME) || !r.is("acme", deeper, byTXT) {
		t.Error("a name with proof, or one that the wildcard does not cover, gave way")
	}
	r.dns.Set(own, r.cname("globex"))
	r.await("the name whose proof has gone gives way", func() bool { return r.store.Serving(t, own) == nil })
}

func TestANameGivesWayToAWildcardOnlyOnDefiniteAnswers(t *testing.T) {
	r := newRig(t)
	r.hold("globex", wild, byTXT)
	r.hold("acme", shop, byWildcard)
	r.dns.Set(wild, "A 127.0.0.1")
	confirm := func() *pb.Problem {
		p, err := r.Confirm(t.Context(), "acme", hostname.MustParse(shop))
		r.must(err)
		return p
	}
	if p := confirm(); p != nil || !r.is("acme", shop, byWildcard) {
		t.Errorf("though neither has proof, got {%v}", p)
	}
	r.dns.Set("_shingle.example.com", r.txt("globex"))
	r.dns.Fail("_shingle." + shop)
	if p := confirm(); !dnscheck.Unknown(p) || !r.is("acme", shop, byWildcard) {
		t.Errorf("though DNS has failed, got {%v}", p)
	}
	r.dns.Set("_shingle." + shop)
	if r.look(shop, patrolled); !r.is("acme", shop, pending, pb.Problem_PROOF_MISSING) {
		t.Error("the patrol has left it")
	}
}
