package admin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func (c *client) setPolicy(resource string, p *pb.Policy) (*pb.Policies, error) {
	return c.SetPolicy(c.ctx, &pb.SetPolicyRequest{Resource: resource, Policy: p})
}

func (c *client) policies(resource string) *pb.Policies {
	return must(c.GetPolicies(c.ctx, &pb.GetPoliciesRequest{Resource: resource}))
}

func (c *client) ruleBytes(tenant string) int32 {
	return must(c.GetTenant(c.ctx, &pb.GetTenantRequest{Name: tenant})).GetRuleBytes()
}

func locked() *pb.Policy { return &pb.Policy{Passwords: map[string]string{"ann": "open sesame"}} }

func oneRedirect() *pb.RedirectList {
	return &pb.RedirectList{Redirects: []*pb.ListedRedirect{{From: "/old", To: "/new"}}}
}

// withRules returns an operator, and the token of acme, which has given shop a password and a redirect.
func withRules(t *testing.T) (operator, tenant *client) {
	t.Helper()
	operator = start(t)
	must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	tenant = operator.asTenant(acme)
	must(tenant.setPolicy(shop, locked()))
	must(tenant.SetRedirects(tenant.ctx, &pb.SetRedirectsRequest{Resource: shop, List: oneRedirect()}))
	return operator, tenant
}

func TestABadPolicyNamesItsFieldsAndChangesNothing(t *testing.T) {
	c := start(t)
	for field, p := range map[string]*pb.Policy{
		"policy.deny_ips[1]":             {DenyIps: []string{"192.0.2.1", "192.0.2"}},
		"policy.allow_ips":               {AllowIps: slices.Repeat([]string{"1::1-2::"}, 200)},
		"policy":                         {DenyCountries: []string{"DE"}}, // as there is no database
		`policy.passwords["ann"]`:        {Passwords: map[string]string{"ann": "$2y$05$abc"}},
		`policy.passwords["bob"]`:        {Passwords: map[string]string{"bob": "sealed:password:madeup"}},
		"policy.forward_auth.url":        {ForwardAuth: &pb.ForwardAuth{Url: "http://10.0.0.1/verify"}},
		"policy.rate_limit.per_ip":       {RateLimit: &pb.RateLimit{PerIp: "20"}},
		"policy.rate_limit":              {RateLimit: &pb.RateLimit{CountOnly: true}},
		"policy.max_body":                {MaxBody: "1,5MB"},
		"policy.max_concurrent_requests": {MaxConcurrentRequests: 5},
		"policy.maintenance_except":      {MaintenanceExcept: []string{"192.0.2.1"}},
		`policy.pages["500"]`:            {Pages: map[string]string{"500": "down"}},
		`policy.pages["503"]`:            {Pages: map[string]string{"503": strings.Repeat("x", 64<<10+1)}},
	} {
		c.writesNothing(func() { invalid(t, errOf(c.setPolicy(acmeWeb, p)), field) })
	}

	s := site("https://app.example.net")
	s.Name = acmeWeb
	for range 3 {
		s.Config.Routes = append(s.Config.Routes, &pb.Route{Origin: "app", Policy: &pb.Policy{DenyIps: slices.Repeat([]string{"1::1-2::"}, 100)}})
	}
	fails(t, errOf(c.editSite(s, "config")), codes.InvalidArgument, "INVALID_FIELD", "20000 CIDR ranges in all its policies")
}

func TestEachRoleWritesItsOwnPolicy(t *testing.T) {
	operator, tenant := withRules(t)
	provisioner := operator.asProvisioner()
	stale := operator.policies(shop).GetEtag()
	must(provisioner.setPolicy(shop, &pb.Policy{MaxBody: "1MB"}))
	fails(t, errOf(tenant.SetPolicy(tenant.ctx, &pb.SetPolicyRequest{Resource: shop, Etag: stale})), codes.Aborted, "STALE_ETAG")

	shown := tenant.policies(shop)
	contains(t, shown.GetTenantPolicy().GetPasswords()["ann"], "sealed:password:")
	for _, same := range []*pb.Policy{shown.GetTenantPolicy(), locked()} {
		tenant.writesNothing(func() { must(tenant.setPolicy(shop, same)) })
	}
	emptied := must(tenant.setPolicy(shop, nil))
	equal(t, emptied.GetTenantPolicy(), nil)
	equal(t, emptied.GetPlatformPolicy().GetMaxBody(), "1MB")

	for _, c := range []*client{provisioner, tenant} {
		fails(t, errOf(c.setPolicy("deployment", locked())), codes.PermissionDenied, "WRONG_ROLE")
	}
}

func TestRulesOfEveryLevelByREST(t *testing.T) {
	c, _ := withRules(t)
	for _, resource := range []string{"deployment", acme, acmeWeb, shop} {
		route := " /v1/" + resource + "/policy"
		check(c.rest("PUT"+route, `{"max_body": "1MB"}`).err())
		c.writesNothing(func() {
			fails(t, c.rest("PUT"+route, "").err(), codes.InvalidArgument, "MALFORMED_REQUEST", "has no body")
			fails(t, c.rest("PUT"+route+"?validate=true", "{}").err(), codes.InvalidArgument, "MALFORMED_REQUEST", "is not a query parameter")
			check(c.rest("PUT"+route+"?validate_only=true", "{}").err())
		})
		contains(t, fmt.Sprint(c.rest("GET"+route, "").object()["platform_policy"]), "max_body:1MB")
	}
	for _, resource := range []string{acmeWeb, shop} {
		route := " /v1/" + resource + "/redirects"
		check(c.rest("PUT"+route, `{"redirects": [{"from": "/a", "to": "/b"}, {"from": "/c", "to": "/d"}]}`).err())
		equal[any](t, c.rest("GET"+route, "").object()["count"], 2.0)
	}
}

func TestATenantCannotShedThePlatformsPolicy(t *testing.T) {
	operator := start(t)
	tenant := operator.asTenant(acme)
	for _, name := range []string{"*.example.com", "a.test", "shop.example.com"} {
		must(operator.addDomain(acme, name, vouchedOn(acmeWeb)))
	}
	must(operator.setPolicy(shop, locked()))
	operator.writesNothing(func() {
		fails(t, errOf(tenant.DeleteDomain(tenant.ctx, &pb.DeleteDomainRequest{Name: shop})), codes.PermissionDenied, "WRONG_ROLE")
		for _, dryRun := range []bool{true, false} {
			_, err := tenant.DeleteSite(tenant.ctx, &pb.DeleteSiteRequest{Name: acmeWeb, Force: true, ValidateOnly: dryRun})
			fails(t, err, codes.PermissionDenied, "WRONG_ROLE", "shop.example.com")
		}
	})
	www := must(tenant.addDomain(acme, "www.example.com", &pb.Domain{Site: acmeWeb}))
	must(tenant.DeleteDomain(tenant.ctx, &pb.DeleteDomainRequest{Name: www.GetName()}))
	must(operator.setPolicy(acme+"/domains/*.example.com", locked()))
	operator.writesNothing(func() {
		fails(t, errOf(tenant.addDomain(acme, "new.example.com", &pb.Domain{Site: acmeWeb})), codes.PermissionDenied, "WRONG_ROLE", "beneath it")
		fails(t, errOf(tenant.UndeleteDomain(tenant.ctx, &pb.UndeleteDomainRequest{Name: www.GetName()})), codes.PermissionDenied, "WRONG_ROLE", "beneath it")
	})
}

func TestAFullQuotaKeepsOutOnlyTheTenantsRules(t *testing.T) {
	operator, tenant := withRules(t)
	must(operator.editTenant(&pb.Tenant{Name: acme, Quota: &pb.Quota{RuleBytes: new(operator.ruleBytes(acme))}}, "quota"))
	fails(t, errOf(tenant.setPolicy(acmeWeb, locked())), codes.ResourceExhausted, "QUOTA_EXCEEDED", "rule-bytes")
	must(operator.asProvisioner().setPolicy(acme, &pb.Policy{Maintenance: new(true)}))
	must(tenant.setPolicy(shop, nil))
}

func TestRulesFollowTheirDomainUntilItIsPurged(t *testing.T) {
	c, _ := withRules(t)
	want, size := c.policies(shop).GetTenantPolicy(), c.ruleBytes(acme)
	must(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: shop}))
	must(c.UndeleteDomain(c.ctx, &pb.UndeleteDomainRequest{Name: shop}))
	equal(t, c.ruleBytes(acme), size)

	move := &pb.MoveDomainRequest{Name: shop, DestinationTenant: globex, DestinationSite: globexWeb}
	invalid(t, errOf(c.MoveDomain(c.ctx, move)), "keep_rules")
	move.KeepRules = true
	moved := must(c.MoveDomain(c.ctx, move)).GetName()
	equal(t, c.policies(moved).GetTenantPolicy(), want)
	c.writesNothing(func() { // so its secret has come too
		must(c.SetPolicy(c.ctx, &pb.SetPolicyRequest{Resource: moved, Policy: locked(), AsTenant: true}))
	})
	equal(t, must(c.GetRedirects(c.ctx, &pb.GetRedirectsRequest{Resource: moved})).GetCount(), 1)

	must(c.DeleteDomain(c.ctx, &pb.DeleteDomainRequest{Name: moved, Purge: true}))
	equal(t, [2]int32{c.ruleBytes(acme), c.ruleBytes(globex)}, [2]int32{})
}

func TestATenantCannotSendASecretHeaderToItself(t *testing.T) {
	operator := start(t)
	s := site("https://app.example.net")
	s.Name, s.Config.Origins["app"].SecretHeader = acmeWeb, &pb.SecretHeader{Name: "x-edge", Value: "known to the platform alone"}
	s = must(operator.editSite(s, "config"))
	s.Etag, s.Config.Origins["app"].Url = "", "https://mine.example.net"
	invalid(t, errOf(operator.asTenant(acme).editSite(s, "config")), `site.config.origins["app"].secret_header.value`)
	must(operator.editSite(s, "config"))
}

func TestRulesGoToAnotherDeploymentOnlyWithTheirSecrets(t *testing.T) {
	from, _ := withRules(t)
	for _, resource := range []string{"deployment", acme, acmeWeb} {
		must(from.setPolicy(resource, locked()))
	}
	failures := func(c *client, entries []*pb.Entry) (n int) {
		resp := must(pb.NewTransferServiceClient(c.conn).ImportEntries(c.ctx, &pb.ImportEntriesRequest{Entries: entries}))
		return len(slices.DeleteFunc(resp.GetResults(), func(r *pb.EntryResult) bool { return r.GetFailure() == nil }))
	}
	sealed, whole := from.exportAll("tenants/-", 1, false).GetEntries(), from.exportAll("tenants/-", 1, true).GetEntries()
	if strings.Contains(fmt.Sprint(sealed), "{SHA}") {
		t.Error("an export without keys has a digest")
	}
	from.writesNothing(func() { equal(t, failures(from, sealed), 0) })

	to := start(t)
	equal(t, failures(to, sealed), 5) // the four policies, and the list of the domain that is not made
	equal(t, failures(to, whole), 0)
	rulesOf := func(entries []*pb.Entry) (rules []proto.Message) {
		for _, e := range entries {
			rules = append(rules, e.GetDeploymentPolicy(), e.GetPlatformPolicy(), e.GetTenantPolicy(), e.GetRedirects())
		}
		return rules
	}
	equal(t, rulesOf(to.exportAll("tenants/-", 100, true).GetEntries()), rulesOf(whole))
}
