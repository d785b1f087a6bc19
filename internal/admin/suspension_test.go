package admin_test

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

func TestASuspendedTenantReadsButDoesNotWrite(t *testing.T) {
	_, counting := withLedger(t)
	operator := start(t, counting)
	platform, tenant := operator.asProvisioner(), operator.asTenant(acme)
	must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	must(tenant.addHook(acme, "crm", "https://crm.example.net"))
	for _, want := range []*pb.Tenant{{Name: acme, Suspended: true}, {Name: acme, SuspendedStatus: 402}} {
		fails(t, errOf(tenant.editTenant(want)), codes.PermissionDenied, "WRONG_ROLE")
	}
	for _, status := range []int32{-1, 399, 600} {
		invalid(t, errOf(platform.editTenant(&pb.Tenant{Name: acme, SuspendedStatus: status})), "tenant.suspended_status")
	}
	equal(t, must(platform.editTenant(&pb.Tenant{Name: acme, Suspended: true})).GetSuspendedStatus(), 403)
	listed := must(platform.ListTenants(platform.ctx, &pb.ListTenantsRequest{Filter: "suspended = true AND suspended_status < 500"}))
	equal(t, names(listed.GetTenants()), []string{acme})

	requests := requestsFor("acme")
	requests["GetToken"] = &pb.GetTokenRequest{Name: "tokens/self"}
	for _, m := range methods() {
		name, req := string(m.Name()), requests[m.Name()]
		if req == nil || m.IsStreamingServer() {
			continue
		}
		operator.writesNothing(func() {
			err := tenant.invoke(m, proto.Clone(req))
			reads := []string{"Get", "List", "Wait", "Export", "Explain"}
			if slices.ContainsFunc(reads, func(verb string) bool { return strings.HasPrefix(name, verb) }) {
				check(err)
			} else {
				fails(t, err, codes.PermissionDenied, "TENANT_SUSPENDED")
			}
		})
	}

	must(platform.editSite(webAt("https://two.example.net")))
	must(platform.editTenant(&pb.Tenant{Name: acme}, "suspended"))
	must(tenant.editSite(webAt("https://three.example.net")))
}

func TestTheDomainsOfASuspendedTenantSaySo(t *testing.T) {
	t.Parallel()
	dns := dnstest.New(t)
	c := start(t, admintest.Checking(t, dns, firstEdge))
	must(c.addDomain(acme, "shop.example.com", certified(t, acmeWeb, "shop.example.com")))
	must(c.addDomain(globex, "other.example.com", vouchedOn(globexWeb)))
	dns.Set("shop.example.com", "A 127.0.0.1")

	must(c.editTenant(&pb.Tenant{Name: acme, Suspended: true}, "suspended"))
	listed := must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: everyTenant, Filter: "problems.code:TENANT_SUSPENDED"})).GetDomains()
	equal(t, names(listed), []string{shop})
	for _, d := range append(listed, must(c.domain(shop)), must(c.checkDomain(shop))) {
		equal(t, codesOf(d)[0], pb.Problem_TENANT_SUSPENDED)
		equal(t, d.GetProblems()[0].GetActor(), pb.Problem_OPERATOR)
	}

	must(c.editTenant(&pb.Tenant{Name: acme}, "suspended"))
	equal(t, slices.Contains(codesOf(must(c.domain(shop))), pb.Problem_TENANT_SUSPENDED), false)
}
