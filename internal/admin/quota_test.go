package admin_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/model/quota"
)

func limits(text string) *pb.Quota {
	q := new(pb.Quota)
	must(quota.Parse(text, q))
	return q
}

// limit replaces the quota of acme.
func (c *client) limit(text string) { must(c.editTenant(&pb.Tenant{Name: acme, Quota: limits(text)})) }

func (c *client) acme() *pb.Tenant { return must(c.GetTenant(c.ctx, &pb.GetTenantRequest{Name: acme})) }

// exhausted checks that err names a limit, and returns its time to retry.
func exhausted(tb testing.TB, err error, reason, limit string) time.Duration {
	tb.Helper()
	fails(tb, err, codes.ResourceExhausted, reason)
	violations, retry := detail[*errdetails.QuotaFailure](err).GetViolations(), detail[*errdetails.RetryInfo](err).GetRetryDelay().AsDuration()
	if len(violations) != 1 || violations[0].GetQuotaId() != limit || retry <= 0 {
		tb.Errorf("got %v with %v and a retry after %v, want the limit %s", err, violations, retry, limit)
	}
	return retry
}

// race makes n calls, eight at a time and on each of clients in turn, and returns how
// many succeeded. The others must have met the limit.
func race(tb testing.TB, clients []*client, n int32, reason, limit string, call func(c *client, i int32) error) int32 {
	tb.Helper()
	var (
		group      sync.WaitGroup
		next, done atomic.Int32
	)
	for worker := range 8 {
		group.Go(func() {
			for i := next.Add(1); i <= n; i = next.Add(1) {
				if err := call(clients[worker%len(clients)], i); err == nil {
					done.Add(1)
				} else {
					exhausted(tb, err, reason, limit)
				}
			}
		})
	}
	group.Wait()
	return done.Load()
}

func (c *client) addBatch(label string, n int) error {
	batch := &pb.BatchCreateDomainsRequest{Parent: acme}
	for i := range n {
		batch.Requests = append(batch.Requests, &pb.CreateDomainRequest{
			DomainId: fmt.Sprintf("%s-%d.example.com", label, i), Domain: &pb.Domain{Site: acmeWeb}, RequestId: label,
		})
	}
	return errOf(c.BatchCreateDomains(c.ctx, batch))
}

// routed returns a site with n routes to one origin.
func routed(url string, n int) *pb.Site {
	s := webAt(url)
	for i := range n {
		s.Config.Routes = append(s.Config.Routes, &pb.Route{Match: &pb.RouteMatch{Prefix: fmt.Sprintf("/%d/", i)}, Origin: "app"})
	}
	return s
}

func TestQuotasAreExactUnderConcurrentWritesToTwoServers(t *testing.T) {
	operator := start(t)
	tenant, platform := operator.asTenant(acme), operator.asProvisioner()
	replica := operator.server.Replica(t)
	clients := []*client{tenant, connect(t, replica, tenant.secret), platform, connect(t, replica, operator.secret)}
	addSite := func(c *client, id string, s *pb.Site) error {
		return errOf(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: id, Site: s}))
	}
	for _, tt := range []struct {
		limit, quota string
		succeed      int32
		call         func(c *client, i int32) error
	}{
		{"domains", "domains=20", 6, func(c *client, i int32) error { return c.addBatch(fmt.Sprint("a", i), 3) }},
		{"domains", "domains=25", 7, func(c *client, i int32) error { return c.addBatch(fmt.Sprint("b", i), 1) }},
		{"sites", "sites=6", 5, func(c *client, i int32) error { return addSite(c, fmt.Sprint("s", i), site("https://app.example.net")) }},
		{"routes", "routes=9", 4, func(c *client, i int32) error {
			return addSite(c, fmt.Sprint("r", i), routed("https://APP.example.net:443", 2))
		}},
		{"origins", "origins=4", 3, func(c *client, i int32) error {
			return addSite(c, fmt.Sprint("o", i), site(fmt.Sprintf("https://o%d.example.net", i)))
		}},
	} {
		platform.limit(tt.quota)
		equal(t, race(t, clients, 24, "QUOTA_EXCEEDED", tt.limit, tt.call), tt.succeed)
	}
	got := tenant.acme()
	equal(t, []int32{got.GetDomainCount(), got.GetSiteCount(), got.GetRouteCount(), got.GetOriginCount()}, []int32{25, 13, 8, 4})
	equal(t, len(must(tenant.ListDomains(tenant.ctx, &pb.ListDomainsRequest{Parent: acme})).GetDomains()), 25)
}

func TestAQuotaBelowTheUsageBlocksOnlyGrowth(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	check(c.addBatch("a", 3))
	must(c.editSite(routed("https://app.example.net", 5)))
	operator.limit("domains=1,sites=0,routes=2,origins=0")

	c.writesNothing(func() {
		err := c.addBatch("a", 4)
		exhausted(t, err, "QUOTA_EXCEEDED", "domains")
		contains(t, err.Error(), "requests[3]", "a quota of 1 for domains, and this would make it 4")
		check(c.addBatch("a", 3)) // a repeat
		exhausted(t, errOf(c.UpdateSite(c.ctx, &pb.UpdateSiteRequest{Site: routed("https://app.example.net", 6), ValidateOnly: true})), "QUOTA_EXCEEDED", "routes")
	})
	must(c.editSite(routed("https://other.example.net", 4)))
	exhausted(t, errOf(c.rollback(new(pb.RollbackSiteRequest))), "QUOTA_EXCEEDED", "routes")
	must(c.editDomain(&pb.Domain{Name: acme + "/domains/a-0.example.com", Redirect: &pb.DomainRedirect{Hostname: "example.org"}}, "site", "redirect"))
	check(c.rest("DELETE /v1/"+acme+"/domains/a-1.example.com", "").err())

	resp := c.rest("POST /v1/"+acme+"/domains?domain_id=new.example.com", `{"site": "`+acmeWeb+`"}`)
	equal(t, []any{resp.code, resp.header.Get("Retry-After")}, []any{429, "60"})
}

func TestWhoSetsQuotasAndWhoIsHeldToThem(t *testing.T) {
	operator := start(t, func(c *admin.Config) { c.Quota = limits("domains=1,sites=unlimited") })
	platform, tenant := operator.asProvisioner(), operator.asTenant(acme)
	check(operator.addBatch("bulk", 2))
	exhausted(t, platform.addBatch("a", 1), "QUOTA_EXCEEDED", "domains")
	exhausted(t, tenant.addBatch("a", 1), "QUOTA_EXCEEDED", "domains")

	const patch = "PATCH /v1/" + acme
	fails(t, tenant.rest(patch, `{"quota": {"domains": -1}}`).err(), codes.PermissionDenied, "WRONG_ROLE")
	invalid(t, platform.rest(patch, `{"quota": {"domains": -2, "writes_per_minute": 0}}`).err(), "tenant.quota.domains", "tenant.quota.writes_per_minute")
	check(platform.rest(patch, `{"quota": {"domains": -1}}`).err())
	check(platform.rest(patch, `{"quota": {"routes": 0}}`).err())
	check(tenant.addBatch("a", 1))
	equal(t, tenant.acme().GetEffectiveQuota(), quota.Effective(limits("domains=unlimited,sites=unlimited,routes=0")))
	tenant.writesNothing(func() { must(tenant.editTenant(tenant.acme(), "*")) })
	equal(t, names(must(platform.ListTenants(platform.ctx, &pb.ListTenantsRequest{Filter: "quota:* AND domain_count > 2"})).GetTenants()), []string{acme})

	check(platform.rest(patch, `{"quota": {"domains": null, "routes": null}}`).err())
	equal(t, tenant.acme().GetQuota(), nil)
}

func TestTheLargestSiteCanChangeEveryOrigin(t *testing.T) {
	c := start(t)
	for _, set := range []string{"a", "b"} {
		s := routed("https://"+set+".example.net", 1)
		for i := range 15 {
			s.Config.Origins[fmt.Sprint("o", i)] = &pb.Origin{Url: fmt.Sprintf("https://%s%d.example.net", set, i)}
		}
		must(c.editSite(s))
		equal(t, c.acme().GetOriginCount(), 16)
	}
}

func TestOriginsThatEnvoyKeepsApartCountApart(t *testing.T) {
	c, s := start(t), routed("https://app.example.net", 1)
	s.Config.Origins["same"] = &pb.Origin{Url: "https://app.example.net:443"}
	s.Config.Origins["h2"] = &pb.Origin{Url: "https://app.example.net", Protocol: pb.Origin_HTTP2}
	s.Config.Origins["named"] = &pb.Origin{Url: "https://app.example.net", Tls: &pb.OriginTls{ServerName: "other.example.net"}}
	must(c.editSite(s))
	equal(t, c.acme().GetOriginCount(), 3)
}
