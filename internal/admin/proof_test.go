package admin_test

import (
	"encoding/json"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

// setRecord puts in DNS the first of records that has a type.
func setRecord(dns *dnstest.Server, records []*pb.DnsRecord, kind string) {
	for _, r := range records {
		if r.GetType() == kind {
			dns.Set(r.GetName(), kind+" "+r.GetValue())
			return
		}
	}
	panic("there is no record of the type " + kind)
}

// provedByCNAME has a tenant serve shop.example.com with an upload.
func (c *client) provedByCNAME(dns *dnstest.Server, tenant string) *pb.Domain {
	d := must(c.addDomain(tenant, "shop.example.com", &pb.Domain{Site: tenant + "/sites/web", CertificateUpload: chained(c.tb, "shop.example.com")}))
	setRecord(dns, d.GetDnsRecords(), "CNAME")
	return must(c.checkDomain(d.GetName()))
}

func (c *client) unverify(name string) (*pb.Domain, error) {
	return c.UnverifyDomain(c.ctx, &pb.UnverifyDomainRequest{Name: name})
}

func (c *client) reinstate(name string) (*pb.Domain, error) {
	return c.ReinstateDomain(c.ctx, &pb.ReinstateDomainRequest{Name: name})
}

func TestOnlyACallOfItsOwnWithdrawsAProofByDNS(t *testing.T) {
	t.Parallel()
	dns := dnstest.New(t)
	c := start(t, admintest.Checking(t, dns, firstEdge))
	c.provedByCNAME(dns, acme)
	read := c.rest("GET /v1/"+shop, "").object()
	read["metadata"] = map[string]string{"plan": "pro"}
	check(c.rest("PATCH /v1/"+shop, string(must(json.Marshal(read)))).err())
	equal(t, standing(c.domain(shop)), "ACTIVE CNAME_RECORD UPLOADED")

	fails(t, errOf(c.asTenant(acme).unverify(shop)), codes.PermissionDenied, "WRONG_ROLE")
	cursor := c.now()
	equal(t, standing(c.unverify(shop)), "PENDING_VERIFICATION UPLOADED")
	c.writesNothing(func() { must(c.unverify(shop)) })
	equal(t, story(c.eventsAfter(cursor)), []string{"UNVERIFIED " + shop, "STOPPED_SERVING " + shop})
}

func TestATakeoverIsUndoneWithTheKey(t *testing.T) {
	t.Parallel()
	dns := dnstest.New(t)
	c := start(t, admintest.Checking(t, dns, firstEdge))
	before := c.provedByCNAME(dns, acme)
	c.provedByCNAME(dns, globex)
	equal(t, standing(c.domain(shop)), "PENDING_VERIFICATION UPLOADED")
	fails(t, errOf(c.asTenant(acme).reinstate(shop)), codes.PermissionDenied, "WRONG_ROLE")
	invalid(t, errOf(c.reinstate("tenants/-/domains/shop.example.com")), "name")

	after := must(c.reinstate(shop))
	equal(t, standing(after, nil), "ACTIVE VOUCHED UPLOADED")
	equal(t, after.GetCertificate(), before.GetCertificate())
	equal(t, standing(c.checkDomain(movedShop)), "PENDING_VERIFICATION UPLOADED")

	stranger := must(c.addDomain(globex, "www.example.com", &pb.Domain{Site: globexWeb}))
	fails(t, errOf(c.reinstate(stranger.GetName())), codes.FailedPrecondition, "NEVER_VERIFIED")
}

func TestAProofEndsWithTheWildcardThatItRestedOn(t *testing.T) {
	t.Parallel()
	const login = acme + "/domains/login.example.com"
	c := start(t)
	own := c.asTenant(acme)
	must(c.addDomain(acme, "*.example.com", vouchedOn(acmeWeb)))
	must(c.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
	must(own.addDomain(acme, "login.example.com", &pb.Domain{Site: acmeWeb, CertificateUpload: chained(t, "login.example.com")}))
	vouch := func() { must(c.editDomain(&pb.Domain{Name: acmeWildcard, Vouched: true})) }
	for way, steps := range map[string][2]func(){
		"deleted":   {func() { own.deleteDomain(acmeWildcard) }, func() { must(c.undelete(acmeWildcard)) }},
		"withdrawn": {func() { must(c.unverify(acmeWildcard)) }, vouch},
		"unvouched": {func() { must(c.editDomain(&pb.Domain{Name: acmeWildcard}, "vouched")) }, vouch},
		"moved": {func() { must(c.MoveDomain(c.ctx, toGlobex(acmeWildcard))) }, func() {
			must(c.MoveDomain(c.ctx, &pb.MoveDomainRequest{Name: globex + "/domains/*.example.com", DestinationTenant: acme, DestinationSite: acmeWeb}))
		}},
	} {
		steps[0]()
		equal(t, []string{way, standing(c.domain(login)), standing(c.domain(shop))}, []string{way, "PENDING_VERIFICATION UPLOADED", "ACTIVE VOUCHED UPLOADED"})
		steps[1]()
		equal(t, []string{way, standing(c.domain(login))}, []string{way, "ACTIVE OWN_WILDCARD UPLOADED"})
	}

	own.deleteDomain(login)
	must(c.unverify(acmeWildcard))
	equal(t, standing(c.undelete(login)), "PENDING_VERIFICATION UPLOADED")
}

func TestACheckPromotesAClaimBeneathItsOwnWildcardWithoutDNS(t *testing.T) {
	t.Parallel()
	c := start(t)
	must(c.addDomain(globex, "shop.example.com", vouchedOn(globexWeb)))
	must(c.addDomain(acme, "*.example.com", vouchedOn(acmeWeb)))
	must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	fails(t, errOf(c.checkDomain(shop)), codes.FailedPrecondition, "CHECKS_OFF")
	c.deleteDomain(movedShop)
	equal(t, standing(c.checkDomain(shop)), "PENDING_CERTIFICATE OWN_WILDCARD")
}

func TestProofsAndDNSRecordsTravelWithAnExport(t *testing.T) {
	t.Parallel()
	dns := dnstest.New(t)
	from, to := start(t, admintest.Checking(t, dns, firstEdge)), start(t, admintest.Checking(t, dns, firstEdge))
	before := from.provedByCNAME(dns, acme)
	entries := must(pb.NewTransferServiceClient(from.conn).ExportEntries(from.ctx, &pb.ExportEntriesRequest{Parent: acme})).GetEntries()
	equal(t, to.asTenant(acme).bring(entries...), []string{"WRONG_ROLE", "UNCHANGED", "WRONG_ROLE"})
	equal(t, to.bring(entries...), []string{"UPDATED", "UNCHANGED", "CREATED"})
	after := must(to.domain(shop))
	equal(t, after.GetProof(), pb.Domain_CNAME_RECORD)
	equal(t, after.GetDnsRecords(), before.GetDnsRecords())

	must(to.unverify(shop))
	equal(t, must(to.checkDomain(shop)).GetProof(), pb.Domain_CNAME_RECORD)
	entries[0].GetTenant().Name = "tenants/copy"
	equal(t, to.bring(entries[0]), []string{"ALREADY_EXISTS"})
	equal(t, from.bring(entries[0]), []string{"ALREADY_EXISTS"})
}

func TestATenantThatIsCreatedAgainCanHaveItsLabelBack(t *testing.T) {
	t.Parallel()
	dns := dnstest.New(t)
	c := start(t, admintest.Checking(t, dns, firstEdge))
	before, old := c.provedByCNAME(dns, acme), must(c.GetTenant(c.ctx, &pb.GetTenantRequest{Name: acme}))
	req := &pb.RelabelTenantRequest{Name: globex, DnsLabel: old.GetDnsLabel(), DelegationUid: old.GetDelegationUid()}
	fails(t, errOf(c.RelabelTenant(c.ctx, req)), codes.AlreadyExists, "ALREADY_EXISTS", `"acme"`)
	must(c.DeleteTenant(c.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true}))

	must(c.CreateTenant(c.ctx, &pb.CreateTenantRequest{TenantId: "acme"}))
	must(c.addDomain(acme, "shop.example.com", &pb.Domain{Redirect: &pb.DomainRedirect{Hostname: "example.org"}}))
	req.Name = acme
	own := c.asTenant(acme)
	fails(t, errOf(own.RelabelTenant(own.ctx, req)), codes.PermissionDenied, "WRONG_ROLE")
	invalid(t, errOf(c.RelabelTenant(c.ctx, &pb.RelabelTenantRequest{Name: acme, DnsLabel: strings.ToUpper(old.GetDnsLabel()), DelegationUid: "7"})), "dns_label", "delegation_uid")
	must(c.RelabelTenant(c.ctx, req))
	after := must(c.checkDomain(shop))
	equal(t, after.GetProof(), pb.Domain_CNAME_RECORD)
	equal(t, after.GetDnsRecords(), before.GetDnsRecords())
}
