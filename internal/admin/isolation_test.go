package admin_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/model"
)

// The neighbours of acme are globex, which its requests name, and this one, which they never
// do. All that acme must not learn of either has "secret" in it, or is an id.
const unnamed = "tenants/secret-tenant"

// A neighbourhood is a server on which acme's token is let loose.
type neighbourhood struct {
	*client // the operator
	hidden  []string
	tokens  []string // the ids of the neighbours' and the platform's
}

func newNeighbourhood(t *testing.T) *neighbourhood {
	t.Helper()
	_, counting := withLedger(t)
	n := &neighbourhood{client: start(t, counting), hidden: []string{"secret-"}}
	must(n.DeleteTenant(n.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true}))
	private := map[string]string{"plan": "secret-plan"}
	for tenant, zone := range map[string]string{globex: "globex.example", unnamed: "held.example"} {
		record := must(n.UpdateTenant(n.ctx, &pb.UpdateTenantRequest{Tenant: &pb.Tenant{Name: tenant, DisplayName: "secret-name", Metadata: private}, AllowMissing: true}))
		web := site("https://secret-origin.example.net")
		web.Name = tenant + "/sites/web"
		must(n.UpdateSite(n.ctx, &pb.UpdateSiteRequest{Site: web, AllowMissing: true}))
		for _, label := range []string{"www", "*", "claimed", "deleted", "secret-host"} {
			host := label + "." + zone
			d := must(n.addDomain(tenant, host, &pb.Domain{Site: web.GetName(), Vouched: label != "claimed", Metadata: private, CertificateUpload: upload(pairFor(t, host))}))
			n.hidden = append(n.hidden, d.GetUid())
		}
		must(n.DeleteDomain(n.ctx, &pb.DeleteDomainRequest{Name: tenant + "/domains/deleted." + zone}))
		must(n.addHook(tenant, "crm", "https://secret-receiver.example.net"))
		n.hidden = append(n.hidden, record.GetUid())
		n.tokens = append(n.tokens, n.asTenant(tenant).tokenName())
	}
	common := site("https://secret-common.example.net")
	common.Shared = true
	must(n.CreateSite(n.ctx, &pb.CreateSiteRequest{Parent: globex, SiteId: "common", Site: common}))
	must(n.addDomain(unnamed, "*.common.example", &pb.Domain{Vouched: true, Shared: true, CertificateOnly: true, CertificateUpload: upload(pairFor(t, "*.common.example"))}))
	n.tokens = append(n.tokens, n.tokenName(), n.asProvisioner().tokenName())
	for i, name := range n.tokens {
		n.tokens[i] = strings.TrimPrefix(name, "tokens/")
	}
	n.hidden = append(n.hidden, n.tokens...)
	return n
}

// moveIn makes acme afresh, with a value in each field that is the platform's.
func (n *neighbourhood) moveIn(raw *pb.SiteConfig) {
	plan := map[string]string{"plan": "free"}
	must(n.DeleteTenant(n.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true, AllowMissing: true}))
	must(n.CreateTenant(n.ctx, &pb.CreateTenantRequest{TenantId: "acme", Tenant: &pb.Tenant{Metadata: plan, Quota: limits("writes-per-minute=unlimited")}}))
	ranged := site("https://app.example.net")
	ranged.AllowedOriginRanges = []string{"10.0.0.0/8"}
	for id, s := range map[string]*pb.Site{"web": ranged, "raw": {Config: raw}} {
		must(n.CreateSite(n.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: id, Site: s}))
	}
	must(n.editSite(routed("https://app.example.net", 1)))
	must(n.addHook(acme, "platform", "https://secret-receiver.example.net"))
	for host, vouched := range map[string]bool{"shop.example.com": true, "*.own.example": true, "pending.example.com": false, "gone.example.com": true} {
		must(n.addDomain(acme, host, &pb.Domain{Site: acmeWeb, Vouched: vouched, Metadata: plan}))
	}
	must(n.DeleteDomain(n.ctx, &pb.DeleteDomainRequest{Name: acme + "/domains/gone.example.com"}))
}

// others returns all that the operator sees of everything but acme.
func (n *neighbourhood) others() (all []proto.Message) {
	all = append(all,
		must(n.ListTenants(n.ctx, &pb.ListTenantsRequest{Filter: `name != "acme"`})),
		must(n.hooks().ListWebhooks(n.ctx, &pb.ListWebhooksRequest{Parent: everyTenant, Filter: `url = "*secret*" AND name != "tenants/acme/*"`})),
		must(n.ListTokens(n.ctx, &pb.ListTokensRequest{Filter: `tenant != "acme"`})))
	for _, tenant := range []string{globex, unnamed} {
		all = append(all, must(n.ListDomains(n.ctx, &pb.ListDomainsRequest{Parent: tenant, ShowDeleted: true})))
		for _, s := range must(n.ListSites(n.ctx, &pb.ListSitesRequest{Parent: tenant})).GetSites() {
			if s.GetShared() {
				s.DomainCount = 0 // as acme may use it
			}
			all = append(all, s)
		}
		for _, e := range n.events(&pb.ListEventsRequest{Parent: tenant}) {
			all = append(all, e)
		}
	}
	return all
}

// platformFields returns, by uid, those of acme's records that have a value in a field that is the platform's.
func (n *neighbourhood) platformFields() map[string]string {
	tenant := n.acme()
	fields := map[string]string{tenant.GetUid(): fmt.Sprint(tenant.GetMetadata(), tenant.GetSuspended(), tenant.GetSuspendedStatus(), tenant.GetQuota())}
	for _, s := range must(n.ListSites(n.ctx, &pb.ListSitesRequest{Parent: acme})).GetSites() {
		fields[s.GetUid()] = fmt.Sprint(s.GetShared(), s.GetAllowedOriginRanges(), model.HasRawFields(s.GetConfig()))
	}
	for _, d := range must(n.ListDomains(n.ctx, &pb.ListDomainsRequest{Parent: acme, ShowDeleted: true})).GetDomains() {
		fields[d.GetUid()] = fmt.Sprint(d.GetShared(), d.GetMetadata())
		if d.GetVouched() { // which a tenant gives up by deleting and restoring
			fields[d.GetUid()+" vouched"] = d.GetHostname()
		}
	}
	return fields
}

// send makes a call, and returns its reply or error as text.
func (c *client) send(m admintest.Method, req proto.Message, overREST bool) (string, error) {
	if overREST && !m.IsStreamingServer() {
		line, body, err := m.REST(req)
		check(err)
		resp := c.rest(line, body)
		return resp.body, resp.err()
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	reply := m.NewReply()
	stream := must(c.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: m.IsStreamingServer()}, m.RPC()))
	_ = stream.SendMsg(req) // whose failure the reply explains
	_ = stream.CloseSend()
	if err := stream.RecvMsg(reply); err != nil {
		return protojson.Format(status.Convert(err).Proto()), err
	}
	return protojson.Format(reply), nil
}

func TestNoCallsOfATenantChangeOrRevealWhatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	const rounds, callsPerMethod = 4, 10
	n := newNeighbourhood(t)
	raw := site("https://app.example.net").GetConfig()
	raw.Envoy = must(structpb.NewStruct(map[string]any{"include_request_attempt_count": true}))
	hosts := []string{
		"shop.example.com", "pending.example.com", "gone.example.com", "*.own.example", "a.own.example",
		"www.held.example", "*.held.example", "a.held.example", "claimed.held.example", "deleted.held.example", "www.globex.example", "a.common.example",
	}
	g := &admintest.Generator{
		IDs: map[string][]string{
			"tenants": {"acme", "acme", "acme", "acme", "-", "-", "globex", "nobody"}, "sites": {"web", "web", "raw", "common", "new"},
			"webhooks": {"crm", "crm", "crm", "platform"}, "versions": {"1", "2"}, "domains": hosts, "tokens": append([]string{"self", "self"}, n.tokens...),
		},
		Strings: map[string][]string{
			"site": {acmeWeb, "tenants/*/sites/*", globex + "/sites/common"}, "tenant": {"tenants/*"}, "tenant_id": {"acme", "globex", "new"},
			"dns_label": {strings.Repeat("a", 24)}, "site_id": {"new", "other"}, "domain_id": hosts, "hostname": hosts, "url": hosts, "resource": {"tenants/*/domains/*", "tokens/*", "tenants/*", acmeWeb},
			"after":   {"now", "oldest"},
			"manager": {"git"}, "adopt_from": {"git"},
			"change_token": {
				model.Change{Key: model.TenantKey("globex")}.Token(), model.Change{Key: model.SiteKey("acme", "web")}.Token(),
				model.Change{Key: model.Key{Kind: model.KindDomain, ID: "www.held.example"}}.Token(),
			},
		},
		Samples: []proto.Message{
			site("https://one.example.net").GetConfig(), site("https://two.example.net").GetConfig(), raw, locked(), oneRedirect(),
			&pb.Webhook{Url: "https://one.example.net"},
			&pb.CreateDomainRequest{DomainId: "a.held.example", Domain: &pb.Domain{Site: acmeWeb}},
			&pb.CreateDomainRequest{DomainId: "claimed.held.example", Domain: vouchedOn(acmeWeb)},
		},
	}
	methods, others := admintest.Methods(), n.others()
	decided := make(map[string]bool) // the methods that have succeeded, or that a tenant may not call
	for seed := range uint64(rounds) {
		g.Rand = rand.New(rand.NewPCG(seed, 0))
		n.moveIn(raw)
		tenant, fields, revision := n.asTenant(acme), n.platformFields(), n.revision()
		must(tenant.addHook(acme, "crm", "https://crm.example.net"))
		for range callsPerMethod * len(methods) {
			m := methods[g.Rand.IntN(len(methods))]
			req := g.Request(m)
			reply, err := tenant.send(m, req, g.Rand.IntN(2) == 0)
			asked := fmt.Sprint(req)
			for _, hidden := range n.hidden {
				if strings.Contains(reply, hidden) && !strings.Contains(asked, hidden) {
					t.Errorf("the reply names %q: %s", hidden, reply)
				}
			}
			switch reason := detail[*errdetails.ErrorInfo](err).GetReason(); {
			case err == nil, reason == "WRONG_ROLE", reason == "CHECKS_OFF":
				decided[m.RPC()] = true
			case status.Code(err) == codes.Unauthenticated: // it has revoked itself
				tenant = n.asTenant(acme)
			case status.Code(err) == codes.Internal:
				t.Error(err)
			}
			if now := n.revision(); now != revision {
				revision = now
				equal(t, n.others(), others)
				keepsPlatformFields(t, fields, n.platformFields())
			}
			if t.Failed() {
				t.Fatalf("with seed %d, after %s %s", seed, m.Name(), asked)
			}
		}
	}
	for _, m := range methods {
		if !decided[m.RPC()] {
			t.Errorf("no request for %s was valid; give the generator values for its fields", m.Name())
		}
	}
}

// keepsPlatformFields checks that records which were there before have the same values, and new ones none.
func keepsPlatformFields(tb testing.TB, before, after map[string]string) {
	tb.Helper()
	for uid, got := range after {
		if want, existed := before[uid]; existed && got != want || !existed && got != "false map[]" && got != "false [] false" {
			tb.Errorf("the platform's fields of %s went from %q to %q", uid, want, got)
		}
	}
}
