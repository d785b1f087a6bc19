package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/store"
)

// addMany gives a tenant n batches of domains on a site.
func (c *client) addMany(tenant, site, label string, n int) {
	for i := range n {
		batch := &pb.BatchCreateDomainsRequest{Parent: tenant}
		for j := range store.MaxBatch {
			batch.Requests = append(batch.Requests, &pb.CreateDomainRequest{
				DomainId: fmt.Sprintf("%s-%d-%d.example.com", label, i, j), Domain: &pb.Domain{Site: site, Vouched: j%4 > 0},
			})
		}
		must(c.BatchCreateDomains(c.ctx, batch))
	}
}

// hurried gives each call to a server time for one step of a cascade.
func hurried(c *admin.Config) {
	var clock admintest.Clock
	clock.Attach(c)
	now := c.Now
	c.Now = func() time.Time { clock.Advance(time.Minute); return now() }
}

// untilFinished repeats a forced deletion, and returns how many calls it took.
func untilFinished(t *testing.T, call func(attempt int) error) int {
	t.Helper()
	for n := 1; n < 20; n++ {
		if err := call(n); detail[*errdetails.ErrorInfo](err).GetReason() != "DELETE_UNFINISHED" {
			check(err)
			return n
		}
	}
	t.Fatal("the deletion makes no progress")
	return 0
}

func TestASitesCascadeGoesOnWhereItStoppedOnAnyServer(t *testing.T) {
	c := start(t, hurried, func(c *admin.Config) { c.Retention.DeletedPerTenant = 25 })
	servers := []*client{c, connect(t, c.server.Replica(t, hurried, func(c *admin.Config) { c.Retention.DeletedPerTenant = 25 }), c.secret)}
	blog := must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "blog", Site: site("https://app.example.net")})).GetName()
	c.addMany(acme, acmeWeb, "stays", 25)
	c.addMany(acme, blog, "goes", 2)
	for i := range 12 { // each takes the most operations that one can
		host := fmt.Sprintf("own%d.example.com", i)
		c.deleteDomain(must(c.addDomain(acme, host, vouchedOn(blog))).GetName())
		must(c.addDomain(acme, host, certified(t, blog, host)))
	}
	req := &pb.DeleteSiteRequest{Name: blog, Force: true, ValidateOnly: true}
	c.writesNothing(func() { equal(t, must(c.DeleteSite(c.ctx, req)).GetDomainCount(), 52) })

	req.ValidateOnly = false
	calls := untilFinished(t, func(n int) error { return errOf(servers[n%2].DeleteSite(c.ctx, req)) })
	equal(t, calls, 4) // three pages of names, and the site
	equal(t, c.domainCount(acme), 500)
	equal(t, len(c.deletedDomains(acme)), 52)
	fails(t, errOf(c.DeleteSite(c.ctx, req)), codes.NotFound, "NOT_FOUND")
	req.AllowMissing = true
	must(c.DeleteSite(c.ctx, req))

	cursor := c.now()
	untilFinished(t, func(n int) error {
		return errOf(servers[n%2].DeleteTenant(c.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true}))
	})
	for key := range c.server.Store.Dump(t) {
		if (strings.Contains(key, "acme") || strings.Contains(key, "example.com")) && !strings.HasPrefix(key, "sweep/") {
			t.Errorf("%s is left", key)
		}
	}
	events := story(c.eventsAfter(cursor))
	equal(t, events[len(events)-2:], []string{"DELETED " + acmeWeb + " v1", "DELETED " + acme})
	if n := strings.Count(strings.Join(events, " "), "/domains/"); n != 500 || len(events) > 50 {
		t.Errorf("%d events tell of %d domains", len(events), n)
	}
}

func TestOnlyTheOperatorsCascadeOfASharedSiteReachesOtherTenants(t *testing.T) {
	operator := start(t)
	platform, owner, user := operator.asProvisioner(), operator.asTenant(acme), operator.asTenant(globex)
	must(operator.editSite(&pb.Site{Name: acmeWeb, Shared: true}))
	must(operator.addDomain(acme, "www.example.com", vouchedOn(acmeWeb)))
	must(operator.addDomain(globex, "shop.example.com", vouchedOn(acmeWeb)))
	must(operator.addDomain(globex, "stays.example.com", vouchedOn(globexWeb)))
	site, tenant := &pb.DeleteSiteRequest{Name: acmeWeb, Force: true}, &pb.DeleteTenantRequest{Name: acme, Force: true}
	operator.writesNothing(func() {
		for _, c := range []*client{platform, owner} {
			fails(t, errOf(c.DeleteSite(c.ctx, site)), codes.PermissionDenied, "WRONG_ROLE")
			fails(t, errOf(c.DeleteTenant(c.ctx, tenant)), codes.PermissionDenied, "WRONG_ROLE")
		}
		fails(t, errOf(operator.DeleteTenant(operator.ctx, tenant)), codes.FailedPrecondition, "IN_USE", `other tenants' domains use site "acme/web"`)
		fails(t, errOf(operator.DeleteSite(operator.ctx, &pb.DeleteSiteRequest{Name: acmeWeb, Force: true, Etag: "stale"})), codes.Aborted, "STALE_ETAG")
	})
	cursor := user.now()
	must(operator.DeleteSite(operator.ctx, site))
	equal(t, operator.deletedDomains(everyTenant), []string{acme + "/domains/www.example.com", movedShop})
	equal(t, story(user.eventsAfter(cursor)), []string{"DELETED " + movedShop})
	equal(t, operator.domainCount(globex), 1)
}

func TestACascadeThatWouldMeetASharedWildcardDeletesNothing(t *testing.T) {
	operator := start(t)
	platform, c := operator.asProvisioner(), operator.asTenant(acme)
	operator.addMany(acme, acmeWeb, "d", 2)
	must(operator.addDomain(acme, "*.example.net", &pb.Domain{Site: acmeWeb, Vouched: true, Shared: true}))
	site := &pb.DeleteSiteRequest{Name: acmeWeb, Force: true}
	operator.writesNothing(func() {
		fails(t, errOf(c.DeleteSite(c.ctx, site)), codes.PermissionDenied, "WRONG_ROLE", `"*.example.net" would be deleted too`)
		fails(t, errOf(platform.DeleteTenant(platform.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true})), codes.PermissionDenied, "WRONG_ROLE", "*.example.net")
	})
	must(operator.editDomain(&pb.Domain{Name: acme + "/domains/*.example.net", CertificateOnly: true}, "site", "certificate_only"))
	must(c.DeleteSite(c.ctx, site))
	equal(t, c.domainCount(acme), 1)
}
