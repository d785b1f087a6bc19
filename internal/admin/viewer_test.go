package admin_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/hooktest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

// canary is in everything that a viewer must not see.
const canary = "hunter2"

func (c *client) asViewer() *client { return c.as(&pb.Token{Role: pb.Token_VIEWER}) }

// asStored returns a client with a token that the API would not create.
func (c *client) asStored(t *model.Token) *client {
	secret := auth.Issue(t)
	c.server.Store.Write(c.tb, func(tx *store.Tx) error { return tokendb.Create(tx, t) })
	return connect(c.tb, c.server, secret)
}

// withCredentials returns the operator of a server on which acme has a credential wherever one
// can be put, and an Envoy has quoted one.
func withCredentials(t *testing.T, receiver string) *client {
	t.Helper()
	_, counting := withLedger(t)
	c := start(t, counting)
	policy := &pb.Policy{Passwords: map[string]string{"ann": canary}, ForwardAuth: &pb.ForwardAuth{Url: "https://auth.example.net/check?key=" + canary}}
	headers := &pb.HeaderChanges{Set: map[string]string{"x-api-key": canary}, Add: map[string]string{"x-other-key": canary}}
	raw := must(structpb.NewStruct(map[string]any{"metadata": map[string]any{"filter_metadata": map[string]any{canary: map[string]any{"key": canary}}}}))
	web := site("https://app.example.net")
	web.Name = acmeWeb
	web.Config.Origins["app"].SecretHeader = &pb.SecretHeader{Name: "x-edge", Value: canary + "-and-long-enough"}
	web.Config.RequestHeaders, web.Config.Policy, web.Config.Envoy = headers, policy, raw
	web.Config.Routes = []*pb.Route{{Origin: "app", RequestHeaders: headers, Policy: policy, Envoy: raw}}
	must(c.editSite(web))
	c.server.Judge(t, "acme", "web", nil)
	c.server.Judge(t, "acme", "web", &model.Rejection{Envoy: "edge-1", Reason: "bad value " + canary})
	c.serve(acme, "shop.example.com", acmeWeb)
	for _, resource := range []string{"deployment", acme, acmeWeb, shop} {
		must(c.setPolicy(resource, policy))
	}
	must(c.addHook(acme, "crm", receiver+"/"+canary+"?key="+canary))
	return c
}

// requestsOnAcme makes requests that mostly name what [withCredentials] has made.
func requestsOnAcme(tokens ...*client) *admintest.Generator {
	g := &admintest.Generator{
		Rand: rand.New(rand.NewPCG(1, 0)),
		IDs:  map[string][]string{"tenants": {"acme", "acme", "acme", "-"}, "sites": {"web"}, "webhooks": {"crm"}, "versions": {"2"}, "domains": {"shop.example.com"}},
		Strings: map[string][]string{
			"site": {acmeWeb}, "tenant": {acme}, "hostname": {"shop.example.com"}, "url": {"shop.example.com"}, "resource": {acmeWeb, shop},
			"change_token": {model.Change{Key: model.SiteKey("acme", "web")}.Token()}, "manager": {"git"},
		},
		Samples: []proto.Message{site("https://one.example.net").GetConfig(), locked(), oneRedirect()},
	}
	for _, c := range tokens {
		g.IDs["tokens"] = append(g.IDs["tokens"], strings.TrimPrefix(c.tokenName(), "tokens/"))
	}
	return g
}

func TestAViewerMakesEveryReadAndNoOtherCallAndSeesNoSecret(t *testing.T) {
	t.Parallel()
	receiver := hooktest.New(t)
	operator := withCredentials(t, receiver.URL)
	viewer, g := operator.asViewer(), requestsOnAcme(operator.asTenant(acme))
	var revealing []string // the methods that show the operator a credential
	for _, m := range admintest.Methods() {
		name := string(m.Name())
		isRead := slices.ContainsFunc([]string{"Get", "List", "Watch", "Wait", "Explain", "Locate", "CheckCluster"}, func(verb string) bool { return strings.HasPrefix(name, verb) })
		answered := false
		for i := range 30 {
			req := g.Request(m)
			operator.writesNothing(func() {
				reply, err := viewer.send(m, req, i%2 == 0)
				if strings.Contains(reply, canary) {
					t.Errorf("the reply has a secret: %s", reply)
				}
				if detail[*errdetails.ErrorInfo](err).GetReason() == "MALFORMED_REQUEST" { // which REST finds first
					return
				}
				if !isRead {
					fails(t, err, codes.PermissionDenied, "WRONG_ROLE", "a viewer's token")
					return
				}
				answered = answered || err == nil
				if theirs, _ := operator.send(m, req, false); strings.Contains(theirs, canary) {
					revealing = append(revealing, name)
				}
			})
			if t.Failed() {
				t.Fatalf("after %s %v", name, req)
			}
			if !isRead && i == 5 {
				break
			}
		}
		if isRead && !answered {
			t.Fatalf("%s never answered a viewer; give requestsOnAcme values for its fields", name)
		}
	}
	contains(t, fmt.Sprint(revealing), "GetSite ", "ListSites", "GetSiteVersion", "ListSiteVersions", "GetPolicies", "GetWebhook", "ListWebhooks", "ExplainUrl", "GetDomain")
	equal(t, len(receiver.Count(0)), 0)
}

func TestAViewerSeesAllOfAResourceButItsSecrets(t *testing.T) {
	t.Parallel()
	operator := withCredentials(t, "https://crm.example.net")
	c := operator.asViewer()
	web := must(c.GetSite(c.ctx, &pb.GetSiteRequest{Name: acmeWeb}))
	equal(t, web.GetConfig().GetOrigins()["app"], &pb.Origin{Url: "https://app.example.net", SecretHeader: &pb.SecretHeader{Name: "x-edge", Value: "(hidden)"}})
	equal(t, web.GetConfig().GetRequestHeaders().GetSet(), map[string]string{"x-api-key": "(hidden)"})
	equal(t, web.GetConfig().GetEnvoy().AsMap(), map[string]any{"metadata": "(hidden)"})
	equal(t, web.GetStatus().GetRejection().GetEnvoy(), "edge-1")
	equal(t, c.policies(shop).GetPlatformPolicy(), &pb.Policy{Passwords: map[string]string{"ann": "(hidden)"}, ForwardAuth: &pb.ForwardAuth{Url: "https://auth.example.net/(hidden)"}})
	equal(t, must(c.hooks().GetWebhook(c.ctx, &pb.GetWebhookRequest{Name: acme + "/webhooks/crm"})).GetUrl(), "https://crm.example.net/(hidden)")
	equal(t, names(must(c.ListTenants(c.ctx, new(pb.ListTenantsRequest))).GetTenants()), []string{acme, globex})
	equal(t, len(c.events(&pb.ListEventsRequest{Parent: acme})), len(operator.events(&pb.ListEventsRequest{Parent: acme})))
}

func TestAViewerIsNotShownAURLByWayOfAnError(t *testing.T) {
	t.Parallel()
	operator := start(t)
	hook := must(operator.addHook(acme, "crm", "https://crm.example.net/"+canary+"/100%"))
	contains(t, must(operator.sendTo(hook, "")).GetError(), "invalid URL escape")
	c := operator.asViewer()
	attempts := must(c.hooks().ListWebhookAttempts(c.ctx, &pb.ListWebhookAttemptsRequest{Parent: hook.GetName()})).GetAttempts()
	if len(attempts) != 1 || strings.Contains(attempts[0].GetError(), canary) {
		t.Errorf("got %v", attempts)
	}
}

func TestAViewerCannotGuessASecret(t *testing.T) {
	t.Parallel()
	operator := withCredentials(t, "https://crm.example.net")
	viewer := operator.asViewer()
	for c, want := range map[*client]int{operator: 1, viewer: 0} {
		found := must(c.hooks().ListWebhooks(c.ctx, &pb.ListWebhooksRequest{Parent: acme, Filter: `url = "https://crm.example.net/hu*"`}))
		equal(t, len(found.GetWebhooks()), want)
	}
	try := func(c *client, password string) *pb.Explanation {
		r := &http.Request{Header: make(http.Header)}
		r.SetBasicAuth("ann", password)
		return must(pb.NewExplainServiceClient(c.conn).ExplainUrl(c.ctx, &pb.ExplainUrlRequest{
			Url: "shop.example.com", Headers: map[string]string{"authorization": r.Header.Get("Authorization")},
		}))
	}
	equal(t, try(operator, "wrong").GetOutcome(), pb.Explanation_PASSWORD_REQUIRED)
	equal(t, try(viewer, "wrong"), try(viewer, canary))
}

func TestOnlyTheOperatorMakesAViewerWhichRevokesOnlyItself(t *testing.T) {
	t.Parallel()
	operator := start(t)
	tenant, viewer := operator.asTenant(acme), operator.asViewer()
	for _, c := range []*client{operator.asProvisioner(), tenant, viewer} {
		fails(t, errOf(c.CreateToken(c.ctx, &pb.CreateTokenRequest{Token: &pb.Token{Role: pb.Token_VIEWER}})), codes.PermissionDenied, "WRONG_ROLE")
	}
	invalid(t, errOf(operator.CreateToken(operator.ctx, &pb.CreateTokenRequest{Token: &pb.Token{Role: pb.Token_VIEWER, Tenant: acme}})), "token.tenant")
	equal(t, names(must(viewer.ListTokens(viewer.ctx, new(pb.ListTokensRequest))).GetTokens()), []string{tenant.tokenName()})

	fails(t, errOf(viewer.DeleteToken(viewer.ctx, &pb.DeleteTokenRequest{Name: tenant.tokenName()})), codes.PermissionDenied, "WRONG_ROLE")
	must(viewer.DeleteToken(viewer.ctx, &pb.DeleteTokenRequest{Name: "tokens/self", Cascade: true}))
	fails(t, errOf(viewer.domain(shop)), codes.Unauthenticated, "TOKEN_INVALID")
	must(tenant.GetTenant(tenant.ctx, &pb.GetTenantRequest{Name: acme}))
}

// To a release without the role, that is what a viewer's token is.
func TestATokenOfAnUnknownRoleCanDoNothing(t *testing.T) {
	t.Parallel()
	operator := withCredentials(t, "https://crm.example.net")
	c, g := operator.asStored(&model.Token{Role: 99}), requestsOnAcme(operator.asTenant(acme))
	operator.writesNothing(func() {
		for _, m := range admintest.Methods() {
			for range 4 {
				req := g.Request(m)
				if reply, err := c.send(m, req, false); err == nil && m.Name() != "ImportEntries" { // which refuses entry by entry
					t.Errorf("%s %v got %s", m.Name(), req, reply)
				} else if detail[*errdetails.ErrorInfo](err).GetReason() == "INTERNAL" {
					t.Error(err)
				}
			}
		}
	})
}

func TestWhatAPersonDoesNamesThemToWhoeverSeesTheAuthor(t *testing.T) {
	t.Parallel()
	const ann = "ann@platform.example"
	operator := start(t)
	tenant, viewer, person := operator.asTenant(acme), operator.asViewer(), operator.asStored(&model.Token{Role: pb.Token_OPERATOR, Person: ann})
	equal(t, must(person.GetToken(person.ctx, &pb.GetTokenRequest{Name: "tokens/self"})).GetPerson(), ann)
	child := must(person.CreateToken(person.ctx, &pb.CreateTokenRequest{Token: &pb.Token{Role: pb.Token_VIEWER, Person: "bob@platform.example"}}))
	equal(t, child.GetPerson(), "")

	before := operator.now()
	must(person.editSite(routed("https://app.example.net", 1)))
	must(person.DeleteToken(person.ctx, &pb.DeleteTokenRequest{Name: "tokens/self"}))
	for c, want := range map[*client]string{operator: ann, viewer: ann, tenant: ""} {
		equal(t, c.eventsAfter(before)[0].GetPerson(), want)
		versions := must(c.ListSiteVersions(c.ctx, &pb.ListSiteVersionsRequest{Parent: acmeWeb})).GetSiteVersions()
		equal(t, []string{versions[0].GetPerson(), versions[1].GetPerson()}, []string{want, ""})
	}
}
