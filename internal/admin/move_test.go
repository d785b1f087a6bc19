package admin_test

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

const (
	movedShop    = globex + "/domains/shop.example.com"
	acmeWildcard = acme + "/domains/*.example.com"
)

// chained returns an upload with a chain that no other has.
func chained(tb testing.TB, host string) *pb.CertificateUpload {
	tb.Helper()
	return upload(certstest.NewCA(tb).Issue(tb, certstest.Spec{Names: []string{host}}))
}

// certified returns a domain that is served from a site at once.
func certified(tb testing.TB, site, host string) *pb.Domain {
	tb.Helper()
	return &pb.Domain{Site: site, Vouched: true, CertificateUpload: chained(tb, host)}
}

func toGlobex(name string) *pb.MoveDomainRequest {
	return &pb.MoveDomainRequest{Name: name, DestinationTenant: globex, DestinationSite: globexWeb}
}

func (c *client) domainCount(tenant string) int32 {
	return must(c.GetTenant(c.ctx, &pb.GetTenantRequest{Name: tenant})).GetDomainCount()
}

func TestAMoveBetweenTenantsIsOneWriteThatKeepsTheCertificate(t *testing.T) {
	operator := start(t)
	platform, from, to := operator.asProvisioner(), operator.asTenant(acme), operator.asTenant(globex)
	must(operator.addDomain(acme, "*.example.com", vouchedOn(acmeWeb)))
	before := must(operator.addDomain(acme, "shop.example.com", &pb.Domain{
		Site: acmeWeb, CertificateUpload: chained(t, "shop.example.com"), Metadata: map[string]string{"plan": "gold"},
	}))
	equal(t, before.GetProof(), pb.Domain_OWN_WILDCARD)
	must(to.addDomain(globex, "shop.example.com", &pb.Domain{Site: globexWeb}))

	req := toGlobex("tenants/-/domains/shop.example.com")
	operator.writesNothing(func() {
		fails(t, errOf(from.MoveDomain(from.ctx, req)), codes.PermissionDenied, "WRONG_TENANT")
		fails(t, errOf(to.MoveDomain(to.ctx, toGlobex(shop))), codes.PermissionDenied, "WRONG_TENANT")
		invalid(t, errOf(platform.MoveDomain(platform.ctx, req)), "metadata_policy")
		req.MetadataPolicy, req.ValidateOnly = pb.MoveDomainRequest_KEEP, true
		equal(t, must(platform.MoveDomain(platform.ctx, req)).GetMetadata(), before.GetMetadata())
		req.ValidateOnly, req.Etag = false, "stale"
		fails(t, errOf(platform.MoveDomain(platform.ctx, req)), codes.Aborted, "STALE_ETAG")
	})

	cursor, revision := operator.now(), operator.revision()
	req.MetadataPolicy, req.Etag = pb.MoveDomainRequest_REPLACE, before.GetEtag()
	moved := must(platform.MoveDomain(platform.ctx, req))
	equal(t, operator.revision(), revision+1)
	want := proto.CloneOf(before)
	want.Name, want.Site, want.Metadata, want.Vouched, want.Proof = movedShop, globexWeb, nil, true, pb.Domain_VOUCHED
	equal(t, moved, want, unstamped(moved))
	equal(t, must(to.domain(movedShop)), moved)
	fails(t, errOf(from.GetDomain(from.ctx, &pb.GetDomainRequest{Name: shop, ShowDeleted: true})), codes.NotFound, "NOT_FOUND")
	equal(t, []int32{operator.domainCount(acme), operator.domainCount(globex)}, []int32{1, 1})

	in := "MOVED_IN " + movedShop + " site,vouched,metadata,proof"
	equal(t, story(from.eventsAfter(cursor)), []string{"MOVED_OUT " + shop, "STOPPED_SERVING " + shop})
	equal(t, story(to.eventsAfter(cursor)), []string{"DELETED " + movedShop, in, "WENT_LIVE " + movedShop})
	equal(t, story(platform.eventsAfter(cursor)), []string{
		"DELETED " + movedShop, "MOVED_OUT " + shop + " " + movedShop, in + " " + shop, "STOPPED_SERVING " + shop, "WENT_LIVE " + movedShop,
	})
	req.Etag = ""
	operator.writesNothing(func() { equal(t, must(platform.MoveDomain(platform.ctx, req)), moved) })
}

func TestATenantMovesADomainBetweenItsSites(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	before := must(operator.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb, Vouched: true, Metadata: map[string]string{"plan": "gold"}}))
	blog := must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "blog", Site: site("https://app.example.net")})).GetName()
	invalid(t, errOf(c.MoveDomain(c.ctx, &pb.MoveDomainRequest{Name: shop, Metadata: before.GetMetadata()})), "destination_site", "metadata")
	fails(t, errOf(c.MoveDomain(c.ctx, &pb.MoveDomainRequest{Name: shop, DestinationSite: globexWeb})), codes.FailedPrecondition, "NO_SUCH_SITE", "destination_site")
	fails(t, errOf(c.MoveDomain(c.ctx, &pb.MoveDomainRequest{Name: shop, DestinationSite: blog, MetadataPolicy: pb.MoveDomainRequest_REPLACE})), codes.PermissionDenied, "WRONG_ROLE")
	cursor := c.now()
	moved := must(c.MoveDomain(c.ctx, &pb.MoveDomainRequest{Name: shop, DestinationSite: blog}))
	equal(t, []any{moved.GetSite(), moved.GetUid(), moved.GetMetadata()}, []any{blog, before.GetUid(), before.GetMetadata()})
	equal(t, story(c.eventsAfter(cursor)), []string{"UPDATED " + shop + " site"})
}

func TestAMoveThatWouldFailRequestsIsRefused(t *testing.T) {
	operator := start(t)
	c := operator.asProvisioner()
	refused := func(req *pb.MoveDomainRequest, code codes.Code, reason string, parts ...string) {
		t.Helper()
		c.writesNothing(func() { fails(t, errOf(c.MoveDomain(c.ctx, req)), code, reason, parts...) })
	}
	outage := func(req *pb.MoveDomainRequest, parts ...string) {
		t.Helper()
		refused(req, codes.FailedPrecondition, "REQUESTS_WOULD_FAIL", parts...)
	}
	must(c.addDomain(acme, "*.example.com", certified(t, acmeWeb, "*.example.com")))
	must(c.addDomain(acme, "a.b.example.com", vouchedOn(acmeWeb)))
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	outage(toGlobex(shop), `borrows the certificate of "*.example.com"`)
	outage(toGlobex(acmeWildcard), `"shop.example.com" borrows this wildcard's certificate`)

	must(operator.editDomain(&pb.Domain{Name: acmeWildcard, Shared: true}))
	refused(toGlobex(acmeWildcard), codes.PermissionDenied, "WRONG_ROLE")
	dry := toGlobex(shop)
	dry.ValidateOnly = true
	equal(t, must(c.MoveDomain(c.ctx, dry)).GetCertificate().GetSource(), pb.Certificate_BORROWED)
	must(operator.editDomain(&pb.Domain{Name: acmeWildcard}, "shared"))
	must(c.editDomain(&pb.Domain{Name: shop, CertificateUpload: chained(t, "shop.example.com")}))

	refused(&pb.MoveDomainRequest{Name: shop, DestinationTenant: globex}, codes.FailedPrecondition, "NO_SUCH_SITE", `no shared site "acme/web"`)
	refused(&pb.MoveDomainRequest{Name: shop, DestinationTenant: "tenants/nobody"}, codes.NotFound, "NOT_FOUND", "nobody")
	untried := site("https://app.example.net")
	untried.Config.Envoy = must(structpb.NewStruct(map[string]any{"include_request_attempt_count": true}))
	raw := must(operator.CreateSite(operator.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "raw", Site: untried}))
	outage(&pb.MoveDomainRequest{Name: shop, DestinationSite: raw.GetName()}, "no version that Envoy is known to accept")
	must(c.editTenant(&pb.Tenant{Name: globex, Suspended: true}))
	outage(toGlobex(shop), `"globex" is suspended`)
	must(c.editTenant(&pb.Tenant{Name: globex, Quota: &pb.Quota{Domains: proto.Int32(1)}}, "suspended", "quota"))

	must(c.MoveDomain(c.ctx, toGlobex(acmeWildcard)))
	refused(toGlobex(shop), codes.ResourceExhausted, "QUOTA_EXCEEDED", `"globex"`)
}

func TestAPendingClaimIsMovedWithoutBeingVouchedFor(t *testing.T) {
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	equal(t, must(c.MoveDomain(c.ctx, toGlobex(shop))).GetState(), pb.Domain_PENDING_VERIFICATION)
	must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	fails(t, errOf(c.MoveDomain(c.ctx, toGlobex(shop))), codes.AlreadyExists, "ALREADY_EXISTS", `"globex" already has`)
}
