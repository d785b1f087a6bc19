package admin_test

import (
	"fmt"
	"net/netip"
	"regexp"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

var firstEdge = dnscheck.Edge{
	Target:    hostname.MustParse("edge.platform.test"),
	Addresses: []netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("::1")},
}

// recordsOf returns d's records, with an X for each part that is random.
func recordsOf(d *pb.Domain) (lines []string) {
	for _, r := range d.GetDnsRecords() {
		value := regexp.MustCompile(`[a-z2-7]{24,}`).ReplaceAllString(r.GetValue(), "X")
		lines = append(lines, fmt.Sprint(r.GetName(), " ", r.GetType(), " ", value, " ", r.GetOptional()))
	}
	return lines
}

func codesOf(d *pb.Domain) (codes []pb.Problem_Code) {
	for _, p := range d.GetProblems() {
		codes = append(codes, p.GetCode())
	}
	return codes
}

func (c *client) checkDomain(name string) (*pb.Domain, error) {
	return c.CheckDomain(c.ctx, &pb.CheckDomainRequest{Name: name})
}

func TestRecordsComeWithTheCreateAndStayWhileTheOperatorListsThem(t *testing.T) {
	dns := dnstest.New(t)
	c := start(t, admintest.Checking(t, dns, firstEdge))
	add := func(c *client, name string) *pb.Domain {
		return must(c.addDomain(acme, name, &pb.Domain{Site: acmeWeb}))
	}
	sub, apex := add(c, "shop.example.com"), add(c, "example.co.uk")
	equal(t, recordsOf(sub), []string{
		"shop.example.com CNAME X.edge.platform.test false",
		"_shingle.shop.example.com TXT shingle-tenant=X true",
		"_acme-challenge.shop.example.com CNAME X.acme.platform.test true",
	})
	equal(t, recordsOf(apex), []string{
		"example.co.uk A 127.0.0.1 false",
		"example.co.uk AAAA ::1 false",
		"_shingle.example.co.uk TXT shingle-tenant=X false",
		"_acme-challenge.example.co.uk CNAME X.acme.platform.test true",
	})
	equal(t, recordsOf(add(c, "*.example.com")), []string{
		"*.example.com CNAME X.edge.platform.test false",
		"_shingle.example.com TXT shingle-tenant=X false",
		"_acme-challenge.example.com CNAME X.acme.platform.test false",
	})
	equal(t, dns.Asked("shop.example.com"), 0)

	with := func(edge dnscheck.Edge) *client {
		return connect(t, c.server.Replica(t, admintest.Checking(t, dns, edge)), c.secret)
	}
	second := dnscheck.Edge{Target: hostname.MustParse("new.platform.test"), Addresses: []netip.Addr{netip.MustParseAddr("127.0.0.2")}}
	retired := with(second)
	second.OldAddresses, second.OldTargets = firstEdge.Addresses, firstEdge.Targets()
	later := with(second)
	equal(t, recordsOf(add(later, "new.example.com"))[0], "new.example.com CNAME X.new.platform.test false")
	for _, d := range []*pb.Domain{sub, apex} {
		equal(t, must(later.editDomain(&pb.Domain{Name: d.GetName(), Vouched: true}, "vouched")).GetDnsRecords(), d.GetDnsRecords())
	}
	equal(t, recordsOf(must(retired.domain(shop)))[0], "shop.example.com CNAME X.new.platform.test false")
	equal(t, recordsOf(must(retired.domain(apex.GetName())))[0], "example.co.uk A 127.0.0.2 false")
}

func TestACheckOnRequestShowsProblemsVerifiesAndIsLimited(t *testing.T) {
	dns, clock := dnstest.New(t), new(admintest.Clock)
	c := start(t, admintest.Checking(t, dns, firstEdge), clock.Attach)
	tenant := c.asTenant(acme)
	added := must(tenant.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	dns.Set("shop.example.com", "A 127.0.0.7")
	d := must(tenant.checkDomain("tenants/-/domains/shop.example.com"))
	equal(t, codesOf(d), []pb.Problem_Code{pb.Problem_PROOF_MISSING, pb.Problem_RECORD_WRONG})
	equal(t, d.GetEtag(), added.GetEtag())
	equal(t, d.GetProblems()[0].GetExpected(), added.GetDnsRecords()[:2])
	p := d.GetProblems()[1]
	equal(t, p.GetExpected(), added.GetDnsRecords()[:1])
	equal(t, p.GetSeen(), []*pb.DnsRecord{{Name: "shop.example.com", Type: "A", Value: "127.0.0.7"}})
	if p.GetActor() != pb.Problem_TENANT || !p.GetNextCheckTime().AsTime().After(p.GetStartTime().AsTime()) {
		t.Errorf("the problem is {%v}", p)
	}

	must(c.addDomain(acme, "well.example.com", vouchedOn(acmeWeb)))
	equal(t, must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, Filter: "problems:*"})).GetDomains(), []*pb.Domain{d}, protocmp.IgnoreFields(p, "next_check_time"))
	invalid(t, errOf(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, Filter: `problems = "x"`})), "filter")
	for filter, want := range map[string]int{"problems.code:RECORD_WRONG": 1, "problems.code:proof-missing": 1, "problems.code:STRAY_AAAA": 0, "NOT problems.code:*": 1} {
		equal(t, len(must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, Filter: filter})).GetDomains()), want)
	}
	for _, filter := range []string{"problems.code = RECORD_WRONG", "problems.code:NONSENSE"} {
		invalid(t, errOf(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, Filter: filter})), "filter")
	}

	dns.Set("_shingle.shop.example.com", "TXT "+added.GetDnsRecords()[1].GetValue())
	equal(t, tenant.rest("POST /v1/"+shop+":check", "{}").object()["proof"], "TXT_RECORD")
	for range 8 {
		equal(t, codesOf(must(tenant.checkDomain(shop))), []pb.Problem_Code{pb.Problem_RECORD_WRONG})
	}
	fails(t, errOf(c.checkDomain(shop)), codes.ResourceExhausted, "RATE_LIMITED", "10 times a minute")
	clock.Advance(time.Minute)

	// A full batch, each with the most that it can bring, still fits in a transaction.
	batch := &pb.BatchCreateDomainsRequest{Parent: acme}
	for i := range store.MaxBatch {
		host, id := fmt.Sprintf("a.d%d.example.com", i), fmt.Sprint("s", i)
		own := must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: id, Site: site("https://app.example.net")}))
		pair := certstest.NewCA(t).Issue(t, certstest.Spec{Names: []string{host}})
		batch.Requests = append(batch.Requests, &pb.CreateDomainRequest{DomainId: host, Domain: &pb.Domain{Site: own.GetName(), CertificateUpload: upload(pair)}})
	}
	many := must(tenant.BatchCreateDomains(tenant.ctx, batch)).GetDomains()
	for i := range 60 {
		must(tenant.checkDomain(many[i%len(many)].GetName()))
	}
	fails(t, errOf(tenant.checkDomain(shop)), codes.ResourceExhausted, "RATE_LIMITED", "60 checks a minute")
	must(c.checkDomain(shop))

	must(c.editTenant(&pb.Tenant{Name: acme, Suspended: true}, "suspended"))
	fails(t, errOf(tenant.checkDomain(shop)), codes.PermissionDenied, "TENANT_SUSPENDED")
}

func TestAMovedWildcardIsNotVouchedForAndIsToldOnceToDelegateAgain(t *testing.T) {
	dns := dnstest.New(t)
	var st *store.Store
	c := start(t, admintest.Checking(t, dns, firstEdge), func(c *admin.Config) {
		st, c.Verifier.CAs = c.Store, func() []dnscheck.CA { return nil }
	})
	records := must(c.addDomain(acme, "*.example.com", &pb.Domain{Site: acmeWeb})).GetDnsRecords()
	dns.Set("*.example.com", "A 127.0.0.1")
	dns.Set(records[1].GetName(), "TXT "+records[1].GetValue())
	equal(t, codesOf(must(c.checkDomain(acmeWildcard))), []pb.Problem_Code{pb.Problem_DELEGATION_MISSING})
	dns.Set(records[2].GetName(), "CNAME "+records[2].GetValue())
	equal(t, codesOf(must(c.checkDomain(acmeWildcard))), nil)

	moved := must(c.MoveDomain(c.ctx, toGlobex(acmeWildcard)))
	equal(t, []any{moved.GetProof(), moved.GetVouched()}, []any{pb.Domain_MOVED, false})
	equal(t, st.Update(c.ctx, func(tx *store.Tx) error {
		if must(domaindb.Check(tx, "globex", "*.example.com")) == nil {
			t.Error("the move started no check")
		}
		return domaindb.SetIssuerProblem(tx, must(domaindb.Serving(tx, hostname.MustParse("*.example.com"))), &pb.Problem{Code: pb.Problem_DELEGATION_MISSING})
	}), nil)
	equal(t, codesOf(must(c.checkDomain(moved.GetName()))), []pb.Problem_Code{pb.Problem_DELEGATION_WRONG})
}

func TestAReservedNameIsRefusedUnlessVouchedFor(t *testing.T) {
	c := start(t, func(c *admin.Config) { c.Reserved = append(c.Reserved, hostname.MustParse("shop.example.com")) })
	tenant := c.asTenant(acme)
	for _, name := range []string{"SHOP.example.com.", "a.b.shop.example.com", "*.shop.example.com", "*.example.com"} {
		invalid(t, errOf(tenant.addDomain(acme, name, &pb.Domain{Site: acmeWeb})), "domain_id")
	}
	invalid(t, errOf(tenant.UpdateDomain(tenant.ctx, &pb.UpdateDomainRequest{Domain: &pb.Domain{Name: shop, Site: acmeWeb}, AllowMissing: true})), "domain.name")
	must(tenant.addDomain(acme, "myshop.example.com", &pb.Domain{Site: acmeWeb}))
	equal(t, recordsOf(must(c.asProvisioner().addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))), nil)
	fails(t, errOf(tenant.checkDomain(shop)), codes.FailedPrecondition, "CHECKS_OFF", "--cname-target")
}

func TestACheckThatFindsDNSMendedDropsTheIssuersProblem(t *testing.T) {
	t.Parallel()
	dns := dnstest.New(t)
	c := start(t, admintest.Checking(t, dns, firstEdge), withACME)
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	check(c.server.Store.Update(c.ctx, func(tx *store.Tx) error {
		return domaindb.SetIssuerProblem(tx, must(domaindb.Serving(tx, hostname.MustParse("shop.example.com"))), &pb.Problem{Code: pb.Problem_RECORD_MISSING})
	}))
	equal(t, codesOf(must(c.domain(shop))), []pb.Problem_Code{pb.Problem_RECORD_MISSING})
	dns.Set("shop.example.com", "A 127.0.0.1")
	equal(t, codesOf(must(c.checkDomain(shop))), nil)
}
