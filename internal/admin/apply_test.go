package admin_test

import (
	"fmt"
	"strings"
	"testing"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func declared(name string, d *pb.Domain) *pb.Declaration {
	d.Name = name
	return &pb.Declaration{Resource: &pb.Declaration_Domain{Domain: d}}
}

func (c *client) declare(req *pb.ApplyDeclarationsRequest) []*pb.DeclarationResult {
	req.Manager = "git"
	return must(pb.NewApplyServiceClient(c.conn).ApplyDeclarations(c.ctx, req)).GetResults()
}

func (c *client) declareOne(d *pb.Declaration) *pb.DeclarationResult {
	return c.declare(&pb.ApplyDeclarationsRequest{Declarations: []*pb.Declaration{d}})[0]
}

// managed lists in pages of one.
func (c *client) managed() (resources []string) {
	req := &pb.ListManagedResourcesRequest{Manager: "git", PageSize: 1}
	for more := true; more; more = req.GetPageToken() != "" {
		page := must(pb.NewApplyServiceClient(c.conn).ListManagedResources(c.ctx, req))
		for _, m := range page.GetManagedResources() {
			resources = append(resources, m.GetResource())
		}
		req.PageToken = page.GetNextPageToken()
	}
	return resources
}

func TestADeclarationIsWrittenWholeOrNotAtAllAndMayBeRepeated(t *testing.T) {
	t.Parallel()
	c := start(t)
	d := declared(shop, vouchedOn(acmeWeb))
	d.PlatformPolicy, d.Redirects = locked(), oneRedirect()
	d.Fingerprint = c.declare(&pb.ApplyDeclarationsRequest{Declarations: []*pb.Declaration{d}, ValidateOnly: true})[0].GetFingerprint()

	created := c.declareOne(d)
	equal(t, created.GetOutcome(), pb.EntryResult_CREATED)
	equal(t, created.GetChangeToken(), must(c.domain(shop)).GetChangeToken())
	c.writesNothing(func() {
		equal(t, c.declareOne(d).GetOutcome(), pb.EntryResult_UNCHANGED) // though its fingerprint is stale
		d.PlatformPolicy, d.Redirects = nil, nil
		equal(t, c.declareOne(d).GetFailure().GetReason(), "STALE_ETAG")
		equal(t, c.declareOne(declared(shop, certified(t, acmeWeb, "shop.example.com"))).GetFailure().GetField(), "domain.certificate_upload")
	})
}

func TestATenantsManagerNeitherClearsNorBlocksWhatIsThePlatforms(t *testing.T) {
	t.Parallel()
	operator := start(t)
	tenant := operator.asTenant(acme)
	tenant.declareOne(declared(shop, &pb.Domain{Site: acmeWeb}))
	equal(t, tenant.managed(), []string{shop})
	equal(t, operator.managed(), nil)

	noted := declared(shop, &pb.Domain{Metadata: map[string]string{"plan": "pro"}, Vouched: true})
	noted.PlatformPolicy = locked()
	equal(t, operator.declareOne(noted).GetOutcome(), pb.EntryResult_UPDATED)
	operator.writesNothing(func() {
		equal(t, tenant.declareOne(declared(shop, &pb.Domain{Site: acmeWeb})).GetOutcome(), pb.EntryResult_UNCHANGED)
		equal(t, tenant.declareOne(declared(globex+"/domains/a.example.com", &pb.Domain{Site: globexWeb})).GetFailure().GetReason(), "WRONG_TENANT")
	})
}

func TestWhatIsDeletedOrMovedLeavesNoMark(t *testing.T) {
	t.Parallel()
	c := start(t)
	const moved = acme + "/domains/moved.example.com"
	c.declare(&pb.ApplyDeclarationsRequest{Adopt: true, Declarations: []*pb.Declaration{
		{Resource: &pb.Declaration_Tenant{Tenant: &pb.Tenant{Name: acme}}},
		{Resource: &pb.Declaration_Site{Site: webAt("https://app.example.net")}},
		{Resource: &pb.Declaration_DeploymentPolicy{DeploymentPolicy: locked()}},
		declared(shop, vouchedOn(acmeWeb)), declared(moved, vouchedOn(acmeWeb)),
	}})
	equal(t, c.managed(), []string{"deployment", acme, moved, shop, acmeWeb})

	must(c.MoveDomain(c.ctx, &pb.MoveDomainRequest{Name: moved, DestinationTenant: globex, DestinationSite: globexWeb}))
	must(c.DeleteTenant(c.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true}))
	must(c.SetPolicy(c.ctx, &pb.SetPolicyRequest{Resource: "deployment"}))
	for key := range c.server.Store.Dump(t) {
		if strings.HasPrefix(key, "managed/") {
			t.Errorf("%s is left", key)
		}
	}
}

func TestADryRunsReplyIsBounded(t *testing.T) {
	t.Parallel()
	c := start(t)
	large := &pb.Policy{Pages: make(map[string]string)}
	for key := range strings.FieldsSeq("401 403 404 413 429 502 503 504") {
		large.Pages[key] = strings.Repeat("x", 64<<10)
	}
	var bare []*pb.Declaration
	for i := range 8 {
		d := declared(fmt.Sprintf("%s/domains/n%d.example.com", acme, i), vouchedOn(acmeWeb))
		d.PlatformPolicy = large
		c.declareOne(d)
		d.PlatformPolicy, bare = nil, append(bare, d)
	}
	results := c.declare(&pb.ApplyDeclarationsRequest{Declarations: bare, ValidateOnly: true})
	equal(t, len(results), 6)
	equal(t, results[5].GetBefore().GetPlatformPolicy(), large)
}
