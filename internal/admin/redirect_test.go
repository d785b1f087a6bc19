package admin_test

import (
	"fmt"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/store"
)

func redirectTo(host string) *pb.Domain {
	return &pb.Domain{Vouched: true, Redirect: &pb.DomainRedirect{Hostname: host}}
}

func TestARedirectTakesThePlaceOfASite(t *testing.T) {
	c := start(t)
	d := redirectTo("WWW.Example.com.")
	d.CertificateUpload = upload(pairFor(t, "shop.example.com"))
	d = must(c.addDomain(acme, "shop.example.com", d))
	equal(t, []any{d.GetRedirect().GetHostname(), d.GetState(), d.GetCertificateOnly()}, []any{"www.example.com", pb.Domain_ACTIVE, false})
	equal(t, must(c.GetTenant(c.ctx, &pb.GetTenantRequest{Name: acme})).GetDomainCount(), 1)
	equal(t, names(must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, Filter: `redirect.hostname = "WWW.*"`})).GetDomains()), []string{shop})
	c.writesNothing(func() { must(c.editDomain(d, "*")) })

	const patch = "PATCH /v1/" + shop
	invalid(t, c.rest(patch, `{"site": "`+acmeWeb+`"}`).err(), "domain.redirect")
	invalid(t, c.rest(patch, `{"redirect": {"status": 200}}`).err(), "domain.redirect.status")
	invalid(t, c.rest(patch, `{"redirect": null}`).err(), "domain.site")
	check(c.rest(patch, `{"site": "`+acmeWeb+`", "redirect": null}`).err())
	equal(t, c.webSite().GetDomainCount(), 1)
	check(c.rest(patch, `{"site": "", "redirect": {"hostname": "example.org"}}`).err())
	equal(t, c.webSite().GetDomainCount(), 0)
}

func TestRedirectLoopsAreRefused(t *testing.T) {
	c := start(t)
	add := func(host, target string) error { return errOf(c.addDomain(acme, host, redirectTo(target))) }
	loops := func(err error) {
		t.Helper()
		fails(t, err, codes.FailedPrecondition, "REDIRECT_LOOP", "domain.redirect.hostname")
	}
	invalid(t, add("example.com", "EXAMPLE.com"), "domain.redirect.hostname")
	check(add("example.com", "www.example.com"))
	loops(add("www.example.com", "example.com"))
	loops(add("*.example.com", "www.example.com"))
	loops(add("*.example.com", "example.com"))

	must(c.addDomain(acme, "www.example.com", vouchedOn(acmeWeb)))
	check(add("*.example.com", "example.com"))
	loops(errOf(c.editDomain(&pb.Domain{Name: acme + "/domains/example.com", Redirect: &pb.DomainRedirect{Hostname: "any.example.com"}})))

	// A claim is judged again when it comes to be served.
	pending := redirectTo("b.example.org")
	pending.Vouched = false
	pending = must(c.addDomain(acme, "a.example.org", pending))
	check(add("b.example.org", "a.example.org"))
	loops(errOf(c.editDomain(&pb.Domain{Name: pending.GetName(), Vouched: true})))
	must(c.editDomain(&pb.Domain{Name: pending.GetName(), Metadata: map[string]string{"a": "b"}}))
}

func TestAFullBatchOfRedirectsFitsATransaction(t *testing.T) {
	c := start(t)
	batch := &pb.BatchCreateDomainsRequest{Parent: acme}
	for i := range store.MaxBatch {
		host := fmt.Sprintf("www.from%d.example", i)
		d := redirectTo(fmt.Sprintf("www.to%d.example", i))
		d.CertificateUpload = upload(certstest.NewCA(t).Issue(t, certstest.Spec{Names: []string{host}}))
		batch.Requests = append(batch.Requests, &pb.CreateDomainRequest{DomainId: host, Domain: d})
	}
	equal(t, len(must(c.BatchCreateDomains(c.ctx, batch)).GetDomains()), store.MaxBatch)
}
