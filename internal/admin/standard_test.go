package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
)

// The conventions hold for every resource that has an etag.
func TestLifeOfAResource(t *testing.T) {
	for _, tt := range []struct {
		name, create, body, edit string
		key                      model.Key
	}{
		{"tenants/new", "tenants?tenant_id=new", `{"display_name": "New"}`, `{"display_name": "Newer"}`, model.TenantKey("new")},
		{
			acme + "/sites/new", acme + "/sites?site_id=new",
			`{"config": {"origins": {"a": {"url": "https://a.example.net"}}}}`, `{"shared": true}`, model.SiteKey("acme", "new"),
		},
		{
			shop, acme + "/domains?domain_id=SHOP.example.com.",
			`{"site": "` + acmeWeb + `"}`, `{"vouched": true}`, model.Key{Kind: model.KindDomain, ID: "shop.example.com"},
		},
	} {
		t.Run(string(tt.key.Kind), func(t *testing.T) {
			c := start(t)
			create, path := "POST /v1/"+tt.create+"&request_id=1", "/v1/"+tt.name
			dryRun := func(line, body string) {
				c.writesNothing(func() {
					got := c.rest(line+"validate_only=true", body).object()
					equal(t, []any{got["name"], got["etag"], got["change_token"]}, []any{tt.name, "", ""})
				})
			}
			write := func(line, body string) map[string]any {
				got := c.rest(line, body).object()
				change := must(model.ParseChange(got["change_token"].(string)))
				equal(t, change.Key, tt.key)
				equal(t, change.Position.Revision, c.revision())
				return got
			}

			dryRun(create+"&", tt.body)
			created := write(create, tt.body)
			withEtag := fmt.Sprintf(`{"etag": %q, %s`, created["etag"], tt.edit[1:])
			c.writesNothing(func() {
				equal(t, c.rest("GET "+path, "").object(), created)
				equal(t, c.rest(create, tt.body).object(), created)
				equal(t, c.rest("PATCH "+path, tt.body).object(), created)
				fails(t, c.rest("POST /v1/"+tt.create, tt.body).err(), codes.AlreadyExists, "ALREADY_EXISTS")
				fails(t, c.rest(create+"2", tt.body).err(), codes.AlreadyExists, "ALREADY_EXISTS")
				fails(t, c.rest(create, `{"name": "other", `+tt.body[1:]).err(), codes.AlreadyExists, "ALREADY_EXISTS")
			})
			dryRun(create+"&", tt.body)

			dryRun("PATCH "+path+"?", withEtag)
			updated := write("PATCH "+path, withEtag)
			equal(t, []any{updated["uid"], updated["create_time"]}, []any{created["uid"], created["create_time"]})
			c.writesNothing(func() {
				fails(t, c.rest("PATCH "+path, withEtag).err(), codes.Aborted, "STALE_ETAG")
				fails(t, c.rest(fmt.Sprint("DELETE ", path, "?etag=", created["etag"]), "").err(), codes.Aborted, "STALE_ETAG")
			})

			dryRun("DELETE "+path+"?", "")
			equal(t, write(fmt.Sprint("DELETE ", path, "?etag=", updated["etag"]), "")["update_time"], updated["update_time"])
			c.writesNothing(func() {
				for _, method := range []string{"GET ", "PATCH ", "DELETE "} {
					fails(t, c.rest(method+path, "").err(), codes.NotFound, "NOT_FOUND")
				}
				equal(t, c.rest("DELETE "+path+"?allow_missing=true", "").object()["name"], "")
				fails(t, c.rest("PATCH "+path+"?allow_missing=true", withEtag).err(), codes.Aborted, "STALE_ETAG")
			})

			again := write("PATCH "+path+"?allow_missing=true&update_mask=name", tt.body)
			if again["uid"] == created["uid"] {
				t.Errorf("the uid %v was used again", again["uid"])
			}
			for _, stamp := range []string{"uid", "create_time", "update_time", "etag", "change_token", "dns_label", "delegation_uid"} {
				delete(again, stamp)
				delete(created, stamp)
			}
			equal(t, again, created)
		})
	}
}

func TestMasks(t *testing.T) {
	type kv = map[string]string
	c := start(t)
	for _, tt := range []struct {
		paths       []string
		send        *pb.Tenant
		displayName string
		metadata    kv
	}{
		{nil, &pb.Tenant{Metadata: kv{"c": "3"}}, "Acme", kv{"c": "3"}},
		{[]string{"*"}, &pb.Tenant{Metadata: kv{"c": "3"}}, "", kv{"c": "3"}},
		{[]string{"display_name"}, &pb.Tenant{Metadata: kv{"not": "read\n"}}, "", kv{"a": "1", "b-b": "2"}},
		{[]string{"metadata"}, &pb.Tenant{}, "Acme", nil},
		{[]string{"metadata.a", "metadata.c"}, &pb.Tenant{Metadata: kv{"c": "", "d": "4"}}, "Acme", kv{"b-b": "2", "c": ""}},
		{[]string{"metadata.`b-b`"}, &pb.Tenant{}, "Acme", kv{"a": "1"}},
		{[]string{"name", "etag", "uid", "site_count", "create_time"}, &pb.Tenant{Uid: "1", SiteCount: 7}, "Acme", kv{"a": "1", "b-b": "2"}},
	} {
		must(c.editTenant(&pb.Tenant{Name: acme, DisplayName: "Acme", Metadata: kv{"a": "1", "b-b": "2"}}))
		tt.send.Name = acme
		want := &pb.Tenant{Name: acme, DisplayName: tt.displayName, Metadata: tt.metadata, SiteCount: 1, OriginCount: 1, EffectiveQuota: quota.Defaults()}
		equal(t, must(c.editTenant(tt.send, tt.paths...)), want, unstamped(want), protocmp.IgnoreFields(want, "dns_label", "delegation_uid"))
	}

	invalid(t, errOf(c.editTenant(&pb.Tenant{Name: acme}, "colour", "display_name", "display_name.x", "metadata.a/b", "")),
		"update_mask.paths[0]", "update_mask.paths[2]", "update_mask.paths[3]", "update_mask.paths[4]")
	invalid(t, errOf(c.editSite(&pb.Site{Name: acmeWeb}, "config.routes.origin", "config.origins.app.url")),
		"update_mask.paths[0]", "update_mask.paths[1]")
}

func TestANestedMaskIsCheckedWithTheRestOfTheSite(t *testing.T) {
	c := start(t)
	routeTo := func(origin string) *pb.Site {
		return &pb.Site{Name: acmeWeb, Config: &pb.SiteConfig{Routes: []*pb.Route{{Origin: origin}}}}
	}
	want := site("https://app.example.net").GetConfig()
	c.writesNothing(func() {
		invalid(t, errOf(c.editSite(routeTo("gone"), "config.routes")), "site.config.routes[0].origin")
		invalid(t, errOf(c.editSite(routeTo("app"), "config")), "site.config.routes[0].origin")
		equal(t, must(c.editSite(routeTo("app"), "config.response_headers.set")).GetConfig(), want)
	})
	want.Routes = routeTo("app").GetConfig().GetRoutes()
	equal(t, must(c.editSite(routeTo("app"), "config.routes")).GetConfig(), want)

	headers := &pb.Site{Name: acmeWeb, Config: &pb.SiteConfig{ResponseHeaders: &pb.HeaderChanges{Remove: []string{"Server"}}}}
	want.ResponseHeaders = &pb.HeaderChanges{Remove: []string{"server"}}
	equal(t, must(c.editSite(headers, "config.response_headers.remove")).GetConfig(), want)
	c.writesNothing(func() { must(c.editSite(headers, "config.response_headers.remove")) })
}

func TestUpdatesSideBySideLoseNothing(t *testing.T) {
	first := start(t)
	clients := []*client{first, connect(t, first.server.Replica(t), first.secret)}
	want := make(map[string]string)
	var g errgroup.Group
	for i := range 16 {
		key := fmt.Sprint("k", i)
		want[key] = "v"
		g.Go(func() error {
			return errOf(clients[i%2].editTenant(&pb.Tenant{Name: acme, Metadata: map[string]string{key: "v"}}, "metadata."+key))
		})
	}
	check(g.Wait())
	equal(t, must(first.GetTenant(first.ctx, &pb.GetTenantRequest{Name: acme})).GetMetadata(), want)
}

func TestEverythingWrongIsReportedAtOnce(t *testing.T) {
	c := start(t)
	s := site("http://10.0.0.1")
	s.Config.Routes = []*pb.Route{{Split: []*pb.WeightedOrigin{{Origin: "app", Weight: 1}, {Origin: "gone", Weight: -1}}}}
	c.writesNothing(func() {
		invalid(t, errOf(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: "acme", SiteId: "Web", Site: s, RequestId: strings.Repeat("a", 129)})),
			"parent", "site_id", "request_id", `site.config.origins["app"].url`, "site.config.routes[0].split[1].origin", "site.config.routes[0].split[1].weight")

		tenant := &pb.Tenant{DisplayName: strings.Repeat("a", 257), Metadata: map[string]string{"-a": "", "B b": "", "c": "\x7f", "Ok_1-": "é"}}
		invalid(t, errOf(c.CreateTenant(c.ctx, &pb.CreateTenantRequest{TenantId: "-", Tenant: tenant})),
			"tenant_id", "tenant.display_name", `tenant.metadata["-a"]`, `tenant.metadata["B b"]`, `tenant.metadata["c"]`)
		invalid(t, errOf(c.editTenant(&pb.Tenant{Name: acme, Metadata: map[string]string{"a": strings.Repeat("a", 4096)}})), "tenant.metadata")
		for _, id := range []string{"-a", "a-", "A", "a_b", "a/b", "a\n", strings.Repeat("a", 64)} {
			invalid(t, errOf(c.CreateTenant(c.ctx, &pb.CreateTenantRequest{TenantId: id})), "tenant_id")
		}

		s = site("https://app.example.net")
		for i := range 64 {
			s.Config.Routes = append(s.Config.Routes, &pb.Route{Match: &pb.RouteMatch{Prefix: fmt.Sprintf("/%d/", i)}})
		}
		err := errOf(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "new", Site: s}))
		equal(t, len(detail[*errdetails.BadRequest](err).GetFieldViolations()), 20)
		contains(t, status.Convert(err).Message(), "site.config.routes[19], and 44 more")
	})
}

func TestUnknownFieldsAreRefused(t *testing.T) {
	c := start(t)
	req := &pb.CreateSiteRequest{Parent: acme, SiteId: "new", Site: site("https://app.example.net")}
	req.Site.Config.Routes = []*pb.Route{{Origin: "app"}}
	config := req.GetSite().GetConfig()
	for field, m := range map[string]proto.Message{
		"99": req, `site.config.origins["app"].99`: config.GetOrigins()["app"], "site.config.routes[0].99": config.GetRoutes()[0],
	} {
		m.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
		c.writesNothing(func() { invalid(t, errOf(c.CreateSite(c.ctx, req)), field) })
		m.ProtoReflect().SetUnknown(nil)
	}
}

func TestWhatIsInUseIsCountedAndKept(t *testing.T) {
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	tenant := must(c.GetTenant(c.ctx, &pb.GetTenantRequest{Name: acme}))
	equal(t, []int32{tenant.GetSiteCount(), tenant.GetDomainCount()}, []int32{1, 1})
	equal(t, must(c.GetSite(c.ctx, &pb.GetSiteRequest{Name: acmeWeb})).GetDomainCount(), 1)
	c.writesNothing(func() {
		fails(t, errOf(c.DeleteSite(c.ctx, &pb.DeleteSiteRequest{Name: acmeWeb, ValidateOnly: true})), codes.FailedPrecondition, "IN_USE", "1 domain")
		fails(t, errOf(c.DeleteTenant(c.ctx, &pb.DeleteTenantRequest{Name: acme})), codes.FailedPrecondition, "IN_USE", "1 site and 1 domain")
	})
}
