package admin_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/store"
)

// standing sums a domain up as its state, proof and certificate's source.
func standing(d *pb.Domain, err error) string {
	check(err)
	text := fmt.Sprint(d.GetState(), d.GetProof(), d.GetCertificate().GetSource())
	return strings.NewReplacer(" PROOF_UNSPECIFIED", "", " SOURCE_UNSPECIFIED", "").Replace(text)
}

func TestOneOfTwoRacingClaimsWins(t *testing.T) {
	a := start(t)
	b := connect(t, a.server.Replica(t), a.secret)
	for range 20 {
		var (
			wg         sync.WaitGroup
			errA, errB error
		)
		wg.Go(func() { _, errA = a.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)) })
		wg.Go(func() { _, errB = b.addDomain(globex, "SHOP.example.com", vouchedOn(globexWeb)) })
		wg.Wait()
		winner, lost := acme, errB
		if errA != nil {
			winner, lost = globex, errA
			equal(t, errB, nil)
		}
		fails(t, lost, codes.AlreadyExists, "ALREADY_EXISTS", "served by another tenant")
		want := winner + "/domains/shop.example.com"
		equal(t, names(must(a.ListDomains(a.ctx, &pb.ListDomainsRequest{Parent: "tenants/-"})).GetDomains()), []string{want})
		equal(t, must(b.DeleteDomain(b.ctx, &pb.DeleteDomainRequest{Name: "tenants/-/domains/shop.example.com"})).GetName(), want)
	}
}

func TestPendingClaimsBlockNobody(t *testing.T) {
	c := start(t)
	const whoever, theirs = "tenants/-/domains/Shop.Example.com.", globex + "/domains/shop.example.com"
	fails(t, errOf(c.domain(whoever)), codes.NotFound, "NOT_FOUND")
	invalid(t, errOf(c.UpdateDomain(c.ctx, &pb.UpdateDomainRequest{Domain: &pb.Domain{Name: whoever, Site: acmeWeb}, AllowMissing: true})), "domain.name")

	equal(t, standing(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb})), "PENDING_VERIFICATION")
	equal(t, must(c.domain(whoever)).GetName(), shop)
	must(c.addDomain(globex, "shop.example.com", &pb.Domain{Site: globexWeb}))
	fails(t, errOf(c.domain(whoever)), codes.FailedPrecondition, "AMBIGUOUS_TENANT", "name the tenant")

	equal(t, standing(c.editDomain(&pb.Domain{Name: theirs, Vouched: true})), "PENDING_CERTIFICATE VOUCHED")
	equal(t, must(c.domain(whoever)).GetName(), theirs)
	fails(t, errOf(c.editDomain(&pb.Domain{Name: shop, Vouched: true})), codes.AlreadyExists, "ALREADY_EXISTS")

	equal(t, standing(c.editDomain(&pb.Domain{Name: whoever}, "vouched")), "PENDING_VERIFICATION")
	equal(t, standing(c.editDomain(&pb.Domain{Name: shop, Vouched: true})), "PENDING_CERTIFICATE VOUCHED")
}

func TestAWildcardProvesItsOwnTenantsNames(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	add := func(host string) string { return standing(c.addDomain(acme, host, &pb.Domain{Site: acmeWeb})) }
	const wildcard = acme + "/domains/*.example.com"
	must(operator.addDomain(globex, "taken.example.com", vouchedOn(globexWeb)))

	equal(t, add("*.example.com"), "PENDING_VERIFICATION")
	equal(t, add("early.example.com"), "PENDING_VERIFICATION")
	must(operator.editDomain(&pb.Domain{Name: wildcard, Vouched: true}))
	equal(t, add("shop.example.com"), "PENDING_CERTIFICATE OWN_WILDCARD")
	equal(t, add("taken.example.com"), "PENDING_VERIFICATION")
	equal(t, add("two.deep.example.com"), "PENDING_VERIFICATION")
	equal(t, add("*.deep.example.com"), "PENDING_VERIFICATION")
	equal(t, standing(c.domain(acme+"/domains/early.example.com")), "PENDING_CERTIFICATE OWN_WILDCARD")

	equal(t, standing(operator.editDomain(&pb.Domain{Name: shop, Vouched: true})), "PENDING_CERTIFICATE VOUCHED")
	equal(t, standing(operator.editDomain(&pb.Domain{Name: shop}, "vouched")), "PENDING_CERTIFICATE OWN_WILDCARD")
	equal(t, standing(operator.unverify(shop)), "PENDING_CERTIFICATE OWN_WILDCARD")
}

func TestVouchingForAPendingClaimNeedsItsTenant(t *testing.T) {
	c := start(t)
	must(c.addDomain(globex, "shop.example.com", &pb.Domain{Site: globexWeb}))
	c.writesNothing(func() {
		_, err := c.editDomain(&pb.Domain{Name: "tenants/-/domains/shop.example.com", Vouched: true})
		fails(t, err, codes.FailedPrecondition, "AMBIGUOUS_TENANT", "globex")
	})
}

func TestARepeatedDeleteCanStillBeWaitedFor(t *testing.T) {
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	req := &pb.DeleteDomainRequest{Name: shop, AllowMissing: true}
	first := must(c.DeleteDomain(c.ctx, req))
	equal(t, must(c.DeleteDomain(c.ctx, req)), &pb.Domain{ChangeToken: first.GetChangeToken()})
}

func TestBadDomainsAreRefused(t *testing.T) {
	c := start(t)
	c.writesNothing(func() {
		for _, host := range []string{"", "co.uk", "*.co.uk", "https://shop.example.com", "a..example.com", "192.0.2.1"} {
			invalid(t, errOf(c.addDomain(acme, host, vouchedOn(acmeWeb))), "domain_id")
		}
		for _, name := range []string{"", "web", "acme/web", "tenants/-/sites/web", acme + "/sites/Web", acmeWeb + "/"} {
			invalid(t, errOf(c.addDomain(acme, "shop.example.com", vouchedOn(name))), "domain.site")
		}
		invalid(t, errOf(c.addDomain("tenants/-", "shop.example.com", vouchedOn(acmeWeb))), "parent")
		invalid(t, errOf(c.addDomain(acme, "shop.example.com", &pb.Domain{CertificateOnly: true, Shared: true})), "domain.certificate_only", "domain.shared")
		invalid(t, errOf(c.addDomain(acme, "*.example.com", &pb.Domain{CertificateOnly: true, Site: acmeWeb})), "domain.site")
		fails(t, errOf(c.addDomain(acme, "shop.example.com", vouchedOn(acme+"/sites/none"))), codes.FailedPrecondition, "NO_SUCH_SITE", "domain.site")
		fails(t, errOf(c.addDomain("tenants/nobody", "shop.example.com", vouchedOn(acmeWeb))), codes.NotFound, "NOT_FOUND", `tenant "nobody"`)
	})
}

func TestAWildcardCanStopServingNames(t *testing.T) {
	c := start(t)
	name := must(c.addDomain(acme, "*.example.com", vouchedOn(acmeWeb))).GetName()
	d := must(c.editDomain(&pb.Domain{Name: name, CertificateOnly: true}, "certificate_only", "site"))
	equal(t, []any{d.GetCertificateOnly(), d.GetSite()}, []any{true, ""})
	must(c.DeleteSite(c.ctx, &pb.DeleteSiteRequest{Name: acmeWeb}))
}

// batchOf returns a batch of vouched domains for acme, numbered from first.
func batchOf(first, n int) *pb.BatchCreateDomainsRequest {
	batch := &pb.BatchCreateDomainsRequest{Parent: acme}
	for i := first; i < first+n; i++ {
		batch.Requests = append(batch.Requests, &pb.CreateDomainRequest{DomainId: fmt.Sprintf("www.d%04d.example", i), Domain: vouchedOn(acmeWeb)})
	}
	return batch
}

func TestABatchIsAllOrNothing(t *testing.T) {
	c := start(t)
	must(c.addDomain(globex, "taken.example.com", vouchedOn(globexWeb)))
	try := func(spoil func(last *pb.CreateDomainRequest)) error {
		batch := batchOf(0, 4)
		spoil(batch.GetRequests()[3])
		return errOf(c.BatchCreateDomains(c.ctx, batch))
	}
	c.writesNothing(func() {
		invalid(t, try(func(r *pb.CreateDomainRequest) { r.DomainId = "WWW.d0001.example" }), "requests[3].domain_id")
		invalid(t, try(func(r *pb.CreateDomainRequest) { *r = pb.CreateDomainRequest{Parent: globex, ValidateOnly: true} }),
			"requests[3].parent", "requests[3].validate_only", "requests[3].domain_id", "requests[3].domain.site")
		fails(t, try(func(r *pb.CreateDomainRequest) { r.DomainId = "taken.example.com" }), codes.AlreadyExists, "ALREADY_EXISTS", "requests[3]: ")
		fails(t, try(func(r *pb.CreateDomainRequest) { r.Domain.Site = globexWeb }), codes.FailedPrecondition, "NO_SUCH_SITE", "requests[3].domain.site: ")
		invalid(t, errOf(c.BatchCreateDomains(c.ctx, batchOf(0, store.MaxBatch+1))), "requests")

		dryRun := batchOf(0, 2)
		dryRun.ValidateOnly = true
		equal(t, names(must(c.BatchCreateDomains(c.ctx, dryRun)).GetDomains()), []string{acme + "/domains/www.d0000.example", acme + "/domains/www.d0001.example"})
	})
}

func TestAFullBatchThatSharesNothingFitsAndCanBeRepeated(t *testing.T) {
	c := start(t)
	batch := batchOf(0, store.MaxBatch)
	for i, req := range batch.GetRequests() {
		req.RequestId = "import"
		req.Domain.Site = must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: fmt.Sprint(i), Site: site("https://app.example.net")})).GetName()
		req.Domain.CertificateUpload = upload(certstest.NewCA(t).Issue(t, certstest.Spec{Names: []string{req.GetDomainId()}}))
	}
	alone := proto.CloneOf(batch.GetRequests()[7])
	alone.Parent = acme
	first := must(c.CreateDomain(c.ctx, alone))

	created := must(c.BatchCreateDomains(c.ctx, batch))
	for i, d := range created.GetDomains() {
		equal(t, d.GetHostname(), batch.GetRequests()[i].GetDomainId())
		equal(t, standing(d, nil), "ACTIVE VOUCHED UPLOADED")
	}
	equal(t, created.GetDomains()[7], first)
	c.writesNothing(func() { equal(t, must(c.BatchCreateDomains(c.ctx, batch)), created) })
}

func BenchmarkBatchCreateDomainsWithUploads(b *testing.B) {
	c, ca := start(b), certstest.NewCA(b)
	n := 0
	for ; b.Loop(); n += store.MaxBatch {
		b.StopTimer()
		batch := batchOf(n, store.MaxBatch)
		for _, req := range batch.GetRequests() {
			req.Domain.CertificateUpload = upload(ca.Issue(b, certstest.Spec{Names: []string{req.GetDomainId()}}))
		}
		b.StartTimer()
		must(c.BatchCreateDomains(c.ctx, batch))
	}
	b.ReportMetric(float64(n)/b.Elapsed().Seconds(), "domains/s")
}

func TestARepeatedDeleteSparesAnotherTenantsClaim(t *testing.T) {
	c := start(t)
	const theirs = globex + "/domains/shop.example.com"
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	must(c.addDomain(globex, "shop.example.com", &pb.Domain{Site: globexWeb}))
	req := &pb.DeleteDomainRequest{Name: "tenants/-/domains/shop.example.com", AllowMissing: true}

	equal(t, must(c.DeleteDomain(c.ctx, req)).GetName(), shop)
	c.writesNothing(func() {
		fails(t, errOf(c.DeleteDomain(c.ctx, req)), codes.FailedPrecondition, "AMBIGUOUS_TENANT", `"globex"`, "name the tenant")
	})
	owner := c.asTenant(globex)
	equal(t, must(owner.DeleteDomain(owner.ctx, req)).GetName(), theirs)
	equal(t, must(c.DeleteDomain(c.ctx, req)).GetName(), "")
}
