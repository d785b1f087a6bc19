package e2e

import (
	"crypto/x509"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
)

// A twoCAs adds a fallback to an acmeRig. Each CA has its own roots and external account.
type twoCAs struct {
	*acmeRig
	fallback *acmetest.CA
}

func TestNamesGoToTheNextCAAndAreRevokedWhereTheyWereIssued(t *testing.T) {
	var r twoCAs
	r.acmeRig = newACMERig(t, false, func(first *acmetest.Config) []string {
		first.TwoChains = true
		second := *first
		second.Identity = "fallback.test"
		r.fallback = acmetest.New(t, second)
		return []string{
			"--acme-limits", "orders=12/240h,certificates=1/168h", "--acme-preferred-chain", "shortest",
			"--acme-fallback", fmt.Sprintf("directory=%s,ca-file=%s,eab-key-id=%s,eab-key-file=%s,orders=8/240h,preferred-chain=No Such Root",
				r.fallback.Directory, r.fallback.TLSRootFile, r.fallback.EABKeyID, writeFile(t, r.fallback.EABKey)),
		}
	})
	r.nameFor(r.shard, "%d") // which waits for the shards

	r.point("a.one.test")
	r.awaitServed("a.one.test", r.acme, 1)
	r.expectChain("a.one.test", r.acme, 2)

	r.point("b.one.test") // which is one too many for the first
	r.awaitServed("b.one.test", r.fallback, 1)
	r.expectChain("b.one.test", r.fallback, 3)

	r.followCAA()
	r.outlastAnOutage()
	r.renewAtTheIssuer()
	r.revokeOne()
	r.revokeTheTenants()
	r.estimateABacklog()
}

// point adds a domain that leads to the edge.
func (r twoCAs) point(name string) {
	r.t.Helper()
	r.claim(name, "web", forTraffic)
}

// awaitServed waits until a visitor who trusts ca alone gets its nth certificate for name, and returns that order.
func (r twoCAs) awaitServed(name string, ca *acmetest.CA, n int) acmetest.Order {
	r.t.Helper()
	at := *r.acmeRig
	at.acme, at.public = ca, visitor{r.t, r.addr, ca.Roots}
	order := at.awaitOrder(name, name, n)
	if d := r.domain("globex", name); d.GetCertificate().GetAcmeDirectory() != ca.Directory || d.GetCertificate().GetRevokeTime() != nil || len(d.GetProblems()) > 0 {
		r.t.Errorf("the domain is %v", d)
	}
	return order
}

func (r twoCAs) expectChain(name string, ca *acmetest.CA, want int) {
	r.t.Helper()
	conn := must(visitor{r.t, r.addr, ca.Roots}.dial(patient(r.t), name, http1))(r.t)
	defer conn.Close()
	if got := len(conn.ConnectionState().PeerCertificates); got != want {
		r.t.Errorf("%s is served with %d certificates, want %d", name, got, want)
	}
}

func (r twoCAs) followCAA() {
	r.dns.Set("picky.test", `CAA 0 issue "fallback.test"`)
	r.point("www.picky.test")
	r.awaitServed("www.picky.test", r.fallback, 1)

	const name = "www.strict.test"
	r.dns.Set("strict.test", `CAA 0 issue "another-ca.test"`)
	r.point(name)
	eventually(r.t, "both CAs are ruled out", func() bool { return r.orderOf(name).GetFailure() == shinglev1.Problem_CAA_FORBIDS })
	r.checkDNS(name)
	if p := r.awaitProblem("globex", name, shinglev1.Problem_CAA_FORBIDS); !strings.Contains(p.GetMessage(), "ca.acmetest.example or fallback.test") {
		r.t.Errorf("the problem is %v", p)
	}
	r.dns.Set("strict.test", `CAA 0 issue "fallback.test"`)
	eventually(r.t, "the mended record is taken up", func() bool {
		_, _ = r.api.CheckDomain(patient(r.t), &shinglev1.CheckDomainRequest{Name: "tenants/globex/domains/" + name}) // it is refused if too soon
		return len(r.fallback.Orders(name)) > 0
	})
	r.awaitServed(name, r.fallback, 1)
	if n := len(r.acme.Orders("")); n != 1 {
		r.t.Errorf("the first CA has had %d orders", n)
	}
}

// The first CA goes down with one order half done.
func (r twoCAs) outlastAnOutage() {
	hold := r.acme.Hold("www.midway.test", acmetest.Challenge, acmetest.After)
	r.point("www.midway.test")
	r.awaitHolds(hold)
	r.acme.SetDown(true)
	hold.Release()
	r.point("www.during.test")
	r.awaitServed("www.midway.test", r.fallback, 1)
	r.awaitServed("www.during.test", r.fallback, 1)
	eventually(r.t, "the operator is told", func() bool {
		return strings.Contains(r.run("issuing status"), "1. "+r.acme.Directory+", held up: the CA is not answering")
	})
	if status := r.run("issuing status"); strings.Contains(status, "Problem") || !strings.Contains(status, "2. "+r.fallback.Directory+", 3 orders left") {
		r.t.Errorf("the status is\n%s", status)
	}
	if checkup := r.run("doctor"); !strings.Contains(checkup, "CA_HELD_UP") {
		r.t.Errorf("the doctor says\n%s", checkup)
	}
	r.acme.SetDown(false)
}

func (r twoCAs) renewAtTheIssuer() {
	const name = "www.during.test"
	first := r.awaitServed(name, r.fallback, 1)
	r.fallback.SuggestRenewal(first.Leaf, time.Now().Add(-time.Minute), time.Now().Add(time.Second))
	if second := r.awaitServed(name, r.fallback, 2); second.Replaces == "" || second.Account != first.Account {
		r.t.Errorf("the orders are %+v and %+v", first, second)
	}
}

func (r twoCAs) revokeOne() {
	const name = "b.one.test"
	old := r.awaitServed(name, r.fallback, 1)
	defer visitor{r.t, r.addr, r.fallback.Roots}.traffic(name, "web")()
	r.run("issuing revoke --reason key-compromise --domain " + name)
	if got := r.fallback.Revocation(old.Leaf); got != (acmetest.Revocation{Revoked: true, Reason: 1}) {
		r.t.Errorf("at the CA it is %+v", got)
	}
	if next := r.awaitServed(name, r.fallback, 2); string(next.Leaf.RawSubjectPublicKeyInfo) == string(old.Leaf.RawSubjectPublicKeyInfo) {
		r.t.Error("the replacement has the same key")
	}
	if events := r.run("events --tenant globex"); !strings.Contains(events, "KEY_COMPROMISE") {
		r.t.Errorf("the events are\n%s", events)
	}
}

func (r twoCAs) revokeTheTenants() {
	type issued struct {
		ca      *acmetest.CA
		leaf    *x509.Certificate
		account string
	}
	held := make(map[string]issued)
	for _, ca := range []*acmetest.CA{r.acme, r.fallback} {
		for _, o := range ca.Orders("") {
			if o.Leaf != nil {
				held[o.Name] = issued{ca, o.Leaf, o.Account}
			}
		}
	}
	r.run("domain delete www.picky.test --tenant globex")
	r.run("issuing revoke --tenant globex --reason superseded --yes")
	for name, c := range held {
		if got := c.ca.Revocation(c.leaf); got != (acmetest.Revocation{Revoked: true, Reason: 4, Account: c.account}) {
			r.t.Errorf("that of %s is %+v", name, got)
		}
	}
	r.run("domain restore www.picky.test --tenant globex")
	r.awaitServed("www.picky.test", r.fallback, 2)
	for name, c := range held {
		eventually(r.t, name+" has another certificate", func() bool {
			return r.domain("globex", name).GetCertificate().GetRevokeTime() == nil
		})
		if c.leaf.Equal(must(x509.ParseCertificate(r.store.Serving(r.t, name).GetCertificate().GetLeaf()))(r.t)) {
			r.t.Errorf("%s has kept its certificate", name)
		}
	}
}

func (r twoCAs) estimateABacklog() {
	names := numbered("www.bulk%d.test", 40)
	for _, name := range names {
		r.dns.Set(name, "CNAME acme.edge.platform.test")
	}
	r.site("acme/web", newOrigin(r.t, "bulk"))
	status := func() (m *shinglev1.Issuing, ordersLeft int32) {
		m = must(shinglev1.NewIssuingServiceClient(r.api).GetIssuing(patient(r.t), new(shinglev1.GetIssuingRequest)))(r.t)
		return m, m.GetCas()[0].GetOrdersLeft() + m.GetCas()[1].GetOrdersLeft()
	}
	_, atOnce := status()
	r.addBatch("web", names)
	eventually(r.t, "both CAs are spent, and the rest are to go at two a day", func() bool {
		m, left := status()
		waiting, days := m.GetCounts().GetWaiting(), time.Until(m.GetBacklogEndTime().AsTime()).Hours()/24
		return left == 0 && waiting == 40-atOnce && math.Abs(days-float64(waiting)/2) < 1.5
	})
	if status := r.run("issuing status"); !strings.Contains(status, "Backlog ends") {
		r.t.Errorf("the status is\n%s", status)
	}
}
