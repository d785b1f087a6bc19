package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/emptypb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

// methods returns every method of the API, so that a new one cannot escape these tests.
func methods() (all []protoreflect.MethodDescriptor) {
	protoregistry.GlobalFiles.RangeFilesByPackage("shingle.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			list := file.Services().Get(i).Methods()
			for j := range list.Len() {
				all = append(all, list.Get(j))
			}
		}
		return true
	})
	return all
}

func (c *client) invoke(m protoreflect.MethodDescriptor, req proto.Message) error {
	return c.conn.Invoke(c.ctx, fmt.Sprintf("/%s/%s", m.Parent().FullName(), m.Name()), req, new(emptypb.Empty))
}

func TestEveryMethodNeedsAToken(t *testing.T) {
	operator := start(t)
	wrong := operator.secret[:len(operator.secret)-1] + "x"
	for secret, reason := range map[string]string{
		"":        "TOKEN_MISSING",
		"letmein": "TOKEN_INVALID",
		wrong:     "TOKEN_INVALID",
		"shingle_" + strings.Repeat("0", 32) + "_0": "TOKEN_INVALID",
	} {
		c := connect(t, operator.server, secret)
		for _, m := range methods() {
			fails(t, c.invoke(m, dynamicpb.NewMessage(m.Input())), codes.Unauthenticated, reason)
		}
	}
}

func TestEveryMethodRefusesAnEmptyRequestOrAnswersIt(t *testing.T) {
	c := start(t)
	for _, m := range methods() {
		if m.Input().Fields().Len() == 0 && m.Name() != "GetCluster" { // it is complete
			continue
		}
		c.writesNothing(func() {
			if err := c.invoke(m, dynamicpb.NewMessage(m.Input())); err != nil || !strings.HasPrefix(string(m.Name()), "List") && m.Name() != "GetCluster" {
				fails(t, err, codes.InvalidArgument, "INVALID_FIELD")
			}
		})
	}
}

// requestsFor returns a valid request about a tenant for each method, or nil for
// one that names no tenant.
func requestsFor(id string) map[protoreflect.Name]proto.Message {
	tenant := "tenants/" + id
	web, domain, hook := tenant+"/sites/web", tenant+"/domains/shop.example.com", tenant+"/webhooks/crm"
	create := &pb.CreateDomainRequest{Parent: tenant, DomainId: "new.example.com", Domain: &pb.Domain{Site: web}}
	return map[protoreflect.Name]proto.Message{
		"CreateTenant":         &pb.CreateTenantRequest{TenantId: id},
		"GetTenant":            &pb.GetTenantRequest{Name: tenant},
		"ListTenants":          nil,
		"DismissMissing":       nil,
		"ExplainUrl":           &pb.ExplainUrlRequest{Url: "shop.example.com", Tenant: tenant},
		"UpdateTenant":         &pb.UpdateTenantRequest{Tenant: &pb.Tenant{Name: tenant, DisplayName: "Mine"}, AllowMissing: true},
		"DeleteTenant":         &pb.DeleteTenantRequest{Name: tenant, AllowMissing: true},
		"CreateSite":           &pb.CreateSiteRequest{Parent: tenant, SiteId: "new", Site: site("https://app.example.net")},
		"GetSite":              &pb.GetSiteRequest{Name: web},
		"ListSites":            &pb.ListSitesRequest{Parent: tenant},
		"UpdateSite":           &pb.UpdateSiteRequest{Site: &pb.Site{Name: web}, ValidateOnly: true},
		"DeleteSite":           &pb.DeleteSiteRequest{Name: web, AllowMissing: true},
		"GetSiteVersion":       &pb.GetSiteVersionRequest{Name: web + "/versions/1"},
		"ListSiteVersions":     &pb.ListSiteVersionsRequest{Parent: web},
		"RollbackSite":         &pb.RollbackSiteRequest{Name: web, Version: 1},
		"GetChangeStatus":      &pb.GetChangeStatusRequest{ChangeToken: model.Change{Key: model.TenantKey(id)}.Token()},
		"CreateDomain":         create,
		"BatchCreateDomains":   &pb.BatchCreateDomainsRequest{Parent: tenant, Requests: []*pb.CreateDomainRequest{create}},
		"GetDomain":            &pb.GetDomainRequest{Name: domain},
		"CheckDomain":          &pb.CheckDomainRequest{Name: domain},
		"CreateSetupLink":      &pb.CreateSetupLinkRequest{Name: domain},
		"ListDomains":          &pb.ListDomainsRequest{Parent: tenant},
		"UpdateDomain":         &pb.UpdateDomainRequest{Domain: &pb.Domain{Name: domain, Site: web}, AllowMissing: true},
		"DeleteDomain":         &pb.DeleteDomainRequest{Name: domain, AllowMissing: true},
		"MoveDomain":           &pb.MoveDomainRequest{Name: domain, DestinationTenant: acme, DestinationSite: acmeWeb},
		"UnverifyDomain":       &pb.UnverifyDomainRequest{Name: domain},
		"ReinstateDomain":      &pb.ReinstateDomainRequest{Name: domain},
		"RelabelTenant":        &pb.RelabelTenantRequest{Name: tenant, DnsLabel: strings.Repeat("a", 24)},
		"UndeleteDomain":       &pb.UndeleteDomainRequest{Name: domain},
		"GetPolicies":          &pb.GetPoliciesRequest{Resource: domain},
		"SetPolicy":            &pb.SetPolicyRequest{Resource: web, Policy: &pb.Policy{MaxBody: "1MB"}},
		"GetRedirects":         &pb.GetRedirectsRequest{Resource: web},
		"SetRedirects":         &pb.SetRedirectsRequest{Resource: domain},
		"GetUsage":             &pb.GetUsageRequest{Parent: tenant},
		"ListEvents":           &pb.ListEventsRequest{Parent: tenant},
		"WatchEvents":          &pb.WatchEventsRequest{Parent: "tenants/-", Resource: domain},
		"ExportEntries":        &pb.ExportEntriesRequest{Parent: tenant},
		"ImportEntries":        nil, // which refuses entry by entry
		"CreateWebhook":        &pb.CreateWebhookRequest{Parent: tenant, Webhook: &pb.Webhook{Url: "https://app.example.net"}},
		"GetWebhook":           &pb.GetWebhookRequest{Name: hook},
		"ListWebhooks":         &pb.ListWebhooksRequest{Parent: tenant},
		"UpdateWebhook":        &pb.UpdateWebhookRequest{Webhook: &pb.Webhook{Name: hook, Disabled: true}},
		"DeleteWebhook":        &pb.DeleteWebhookRequest{Name: hook, AllowMissing: true},
		"RotateWebhookSecret":  &pb.RotateWebhookSecretRequest{Name: hook},
		"SendWebhookMessage":   &pb.SendWebhookMessageRequest{Name: hook},
		"ReplayWebhook":        &pb.ReplayWebhookRequest{Name: hook, After: "now"},
		"ListWebhookAttempts":  &pb.ListWebhookAttemptsRequest{Parent: hook},
		"ApplyDeclarations":    nil, // likewise
		"ListManagedResources": nil,
		"CreateToken":          &pb.CreateTokenRequest{Token: &pb.Token{Role: pb.Token_TENANT, Tenant: tenant}},
		"GetToken":             nil,
		"GetCluster":           nil,
		"LocateHostname":       nil,
		"CheckCluster":         nil,
		"GetIssuing":           nil,
		"PauseIssuing":         nil,
		"ResumeIssuing":        nil,
		"StartReissue":         nil,
		"CancelReissue":        nil,
		"ImportAcmeAccount":    nil,
		"RevokeCertificates":   nil,
		"ListTokens":           nil,
		"DeleteToken":          nil,
		"WaitForChange":        &pb.WaitForChangeRequest{ChangeToken: model.Change{Key: model.SiteKey(id, "web")}.Token()},
	}
}

func TestEveryMethodRefusesAnotherTenantWhetherOrNotItExists(t *testing.T) {
	operator := start(t)
	must(operator.addDomain(globex, "shop.example.com", vouchedOn(globexWeb)))
	c := operator.asTenant(acme)
	present, absent := requestsFor("globex"), requestsFor("nobody")
	equal(t, len(methods()), len(present))
	for _, m := range methods() {
		req, listed := present[m.Name()]
		if !listed {
			t.Errorf("%s is missing from requestsFor", m.Name())
		}
		if req == nil {
			continue
		}
		c.writesNothing(func() {
			err := c.invoke(m, req)
			fails(t, err, codes.PermissionDenied, "WRONG_TENANT")
			equal(t, status.Convert(c.invoke(m, absent[m.Name()])).Proto(), status.Convert(err).Proto())
		})
	}
}

func TestRoles(t *testing.T) {
	operator := start(t)
	roles := []*client{operator, operator.asProvisioner(), operator.asTenant(acme)}
	const (
		operatorOnly = iota + 1
		platform
		everyone
	)
	shared := site("https://app.example.net")
	shared.Shared = true
	must(operator.CreateSite(operator.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "common", Site: shared}))
	must(operator.CreateSite(operator.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "spare", Site: site("https://app.example.net")}))
	must(operator.CreateTenant(operator.ctx, &pb.CreateTenantRequest{TenantId: "idle"}))
	must(operator.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	must(operator.addDomain(acme, "pending.example.com", &pb.Domain{Site: acmeWeb}))
	must(operator.addDomain(acme, "*.own.example", vouchedOn(acmeWeb)))
	must(operator.addDomain(acme, "*.common.example", &pb.Domain{Vouched: true, Shared: true, CertificateOnly: true}))

	const web, origins = `"site": "` + acmeWeb + `"`, `"config": {"origins": {"a": {"url": "https://other.example.net"}}}`
	for _, tt := range []struct {
		who        int // how many of roles may
		line, body string
	}{
		{platform, "POST /v1/tenants?tenant_id=new", ""},
		{platform, "PATCH /v1/tenants/new?allow_missing=true", ""},
		{platform, "DELETE /v1/tenants/idle", ""},
		{everyone, "PATCH /v1/tenants/acme", `{"display_name": "Acme"}`},

		{everyone, "POST /v1/tenants/acme/sites?site_id=new", "{" + origins + "}"},
		{everyone, "PATCH /v1/tenants/acme/sites/web", "{" + origins + "}"},
		{everyone, "DELETE /v1/tenants/acme/sites/spare", ""},
		{operatorOnly, "POST /v1/tenants/acme/sites?site_id=new", `{"shared": true, ` + origins + "}"},
		{operatorOnly, "PATCH /v1/tenants/acme/sites/new?allow_missing=true", `{"shared": true, ` + origins + "}"},
		{operatorOnly, "PATCH /v1/tenants/acme/sites/web", `{"shared": true}`},
		{operatorOnly, "PATCH /v1/tenants/acme/sites/common", `{"shared": false}`},
		{operatorOnly, "PATCH /v1/tenants/acme/sites/common", "{" + origins + "}"},
		{operatorOnly, "DELETE /v1/tenants/acme/sites/common", ""},

		{everyone, "POST /v1/tenants/acme/domains?domain_id=new.example.com", "{" + web + "}"},
		{everyone, "PATCH /v1/" + shop, `{"vouched": true, "site": "tenants/acme/sites/common"}`},
		{platform, "PATCH /v1/" + shop, `{"metadata": {"plan": "pro"}}`},
		{platform, "PATCH /v1/" + acme, `{"metadata": {"plan": "pro"}}`},
		{platform, "POST /v1/tenants/acme/domains?domain_id=new.example.com", `{"metadata": {"plan": "pro"}, ` + web + "}"},
		{everyone, "DELETE /v1/" + shop, ""},
		{platform, "POST /v1/tenants/acme/domains?domain_id=new.example.com", `{"vouched": true, ` + web + "}"},
		{platform, "PATCH /v1/tenants/acme/domains/new.example.com?allow_missing=true", `{"vouched": true, ` + web + "}"},
		{platform, "PATCH /v1/tenants/acme/domains/pending.example.com", `{"vouched": true}`},
		{platform, "PATCH /v1/" + shop, `{"vouched": false}`},
		{operatorOnly, "POST /v1/tenants/acme/domains?domain_id=*.new.example", `{"shared": true, ` + web + "}"},
		{operatorOnly, "PATCH /v1/tenants/acme/domains/*.own.example", `{"shared": true}`},
		{operatorOnly, "PATCH /v1/tenants/acme/domains/*.common.example", `{"metadata": {"a": "b"}}`},
		{operatorOnly, "DELETE /v1/tenants/acme/domains/*.common.example", ""},

		{everyone, "POST /v1/tokens", `{"role": "TENANT", "tenant": "tenants/acme"}`},
		{platform, "POST /v1/tokens", `{"role": "TENANT", "tenant": "tenants/globex"}`},
		{operatorOnly, "POST /v1/tokens", `{"role": "PROVISIONER"}`},
		{operatorOnly, "POST /v1/tokens", `{"role": "OPERATOR"}`},
		{everyone, "DELETE /v1/tokens/self", ""},
	} {
		dryRun := tt.line + "?validate_only=true"
		if strings.Contains(tt.line, "?") {
			dryRun = tt.line + "&validate_only=true"
		}
		for i, c := range roles {
			line, want := dryRun, codes.OK
			if i >= tt.who {
				line, want = tt.line, codes.PermissionDenied
			}
			c.writesNothing(func() {
				if err := c.rest(line, tt.body).err(); status.Code(err) != want {
					t.Errorf("role %d: %s %s: got %v, want %v", i, line, tt.body, err, want)
				}
			})
		}
	}

	c := roles[2]
	fails(t, c.rest("DELETE /v1/"+acme, "").err(), codes.PermissionDenied, "WRONG_ROLE")
	batch := `{"requests": [{"domain_id": "new.example.com", "domain": {"vouched": true, ` + web + `}}]}`
	fails(t, c.rest("POST /v1/tenants/acme/domains:batchCreate", batch).err(), codes.PermissionDenied, "WRONG_ROLE", "requests[0]")
}

func TestATenantSeesOnlyItself(t *testing.T) {
	operator := start(t)
	must(operator.addDomain(globex, "shop.example.com", vouchedOn(globexWeb)))
	c := operator.asTenant(acme)

	fails(t, errOf(c.domain("tenants/-/domains/shop.example.com")), codes.NotFound, "NOT_FOUND")
	held := must(c.addDomain("tenants/-", "shop.example.com", &pb.Domain{Site: "tenants/-/sites/web"}))
	equal(t, held, &pb.Domain{Name: shop, Hostname: "shop.example.com", Site: acmeWeb, State: pb.Domain_PENDING_VERIFICATION}, unstamped(held))
	equal(t, must(c.domain("tenants/-/domains/shop.example.com")), held)

	equal(t, names(must(c.ListTenants(c.ctx, &pb.ListTenantsRequest{PageSize: 1})).GetTenants()), []string{acme})
	equal(t, names(must(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: "tenants/-"})).GetSites()), []string{acmeWeb})
	equal(t, names(must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: "tenants/-"})).GetDomains()), []string{shop})
}

func TestASharedSiteCanBeUsedButNotRead(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	for _, name := range []string{globexWeb, globex + "/sites/none", "tenants/nobody/sites/web"} {
		fails(t, errOf(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: name})), codes.FailedPrecondition, "NO_SUCH_SITE", "domain.site: there is no shared site")
	}

	must(operator.editSite(&pb.Site{Name: globexWeb, Shared: true}))
	equal(t, must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: globexWeb})).GetSite(), globexWeb)
	fails(t, errOf(c.GetSite(c.ctx, &pb.GetSiteRequest{Name: globexWeb})), codes.PermissionDenied, "WRONG_TENANT")
	fails(t, errOf(operator.editSite(&pb.Site{Name: globexWeb}, "shared")), codes.FailedPrecondition, "IN_USE", "must stay shared")
}
