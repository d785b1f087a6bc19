package admin_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/structpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

var nack = &model.Rejection{Envoy: "edge-1", Reason: "bad filter", UnixMilli: 1000}

// rawSite returns acme/web with a raw field, in one of many forms.
func rawSite(form int) *pb.Site {
	s := webAt("https://app.example.net")
	s.Config.Envoy = must(structpb.NewStruct(map[string]any{"per_request_buffer_limit_bytes": 1000 + form}))
	return s
}

func webAt(url string) *pb.Site {
	s := site(url)
	s.Name = acmeWeb
	return s
}

func (c *client) webSite() *pb.Site { return must(c.GetSite(c.ctx, &pb.GetSiteRequest{Name: acmeWeb})) }

func (c *client) rollback(req *pb.RollbackSiteRequest) (*pb.Site, error) {
	req.Name = acmeWeb
	return c.RollbackSite(c.ctx, req)
}

func TestStatusSaysWhichVersionIsServed(t *testing.T) {
	c := start(t)
	want := func(version int64, state pb.SiteVersion_State, serving int64) {
		t.Helper()
		s := c.webSite()
		equal(t, []int64{s.GetVersion(), s.GetStatus().GetServingVersion()}, []int64{version, serving})
		equal(t, s.GetStatus().GetState(), state)
		filter := fmt.Sprintf("status.state = %s AND version = %d AND status.serving_version <= %d AND name = \"acme/*\"", state, version, serving)
		equal(t, names(must(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: "tenants/-", Filter: filter})).GetSites()), []string{acmeWeb})
	}
	want(1, pb.SiteVersion_GOOD, 1)
	for form := range 2 {
		must(c.editSite(rawSite(form)))
		want(int64(2+form), pb.SiteVersion_UNTRIED, int64(2+form))
		c.server.Judge(t, "acme", "web", nack)
		want(int64(2+form), pb.SiteVersion_REJECTED, 1)
	}
	c.writesNothing(func() { must(c.editSite(c.webSite(), "*")) })

	written := must(c.editSite(rawSite(2)))
	c.server.Judge(t, "acme", "web", nil)
	want(4, pb.SiteVersion_GOOD, 4)
	c.server.Judge(t, "acme", "web", nack)
	want(4, pb.SiteVersion_REJECTED, 4)
	equal(t, c.webSite().GetEtag(), written.GetEtag())
}

func TestHistoryIsPagedAndNamesItsAuthors(t *testing.T) {
	operator := start(t)
	tenant := operator.asTenant(acme)
	must(tenant.editSite(webAt("https://two.example.net")))
	must(operator.editSite(rawSite(0)))
	operator.server.Judge(t, "acme", "web", nack)

	history := func(c *client) (lines []string) {
		req := &pb.ListSiteVersionsRequest{Parent: acmeWeb, PageSize: 2}
		for more := true; more; more = req.GetPageToken() != "" {
			page := must(c.ListSiteVersions(c.ctx, req))
			for _, v := range page.GetSiteVersions() {
				equal(t, must(c.GetSiteVersion(c.ctx, &pb.GetSiteVersionRequest{Name: v.GetName()})), v)
				lines = append(lines, fmt.Sprintln(v.GetVersion(), v.GetState(), v.GetServing(), v.GetAuthor(), v.GetRejection().GetReason()))
			}
			req.PageToken = page.GetNextPageToken()
		}
		return lines
	}
	self := func(c *client) string {
		return must(c.GetToken(c.ctx, &pb.GetTokenRequest{Name: "tokens/self"})).GetName()
	}
	for c, author := range map[*client]string{operator: self(operator), tenant: ""} {
		equal(t, history(c), []string{
			"3 REJECTED false " + author + " bad filter\n", "2 GOOD true " + self(tenant) + " \n", "1 GOOD false " + author + " \n",
		})
	}
	contains(t, tenant.rest("GET /v1/"+acmeWeb+"/versions/2", "").body, "https://two.example.net")
	fails(t, tenant.rest("GET /v1/"+acmeWeb+"/versions/4", "").err(), codes.NotFound, "NOT_FOUND", "is at version 3")
	invalid(t, tenant.rest("GET /v1/"+acmeWeb+"/versions/-1", "").err(), "name")
	equal(t, len(tenant.rest("GET /v1/"+acmeWeb+"/versions?filter=state%3Dgood", "").object()["site_versions"].([]any)), 2)
}

func TestRollback(t *testing.T) {
	operator := start(t)
	tenant, first := operator.asTenant(acme), operator.webSite()
	fails(t, errOf(tenant.rollback(new(pb.RollbackSiteRequest))), codes.FailedPrecondition, "NO_GOOD_VERSION")
	for form := range 2 {
		must(operator.editSite(rawSite(form)))
		operator.server.Judge(t, "acme", "web", nack)
	}
	operator.writesNothing(func() {
		fails(t, errOf(tenant.rollback(new(pb.RollbackSiteRequest))), codes.PermissionDenied, "WRONG_ROLE", "raw Envoy fields")
		fails(t, errOf(operator.rollback(&pb.RollbackSiteRequest{Etag: first.GetEtag()})), codes.Aborted, "STALE_ETAG")
		fails(t, errOf(operator.rollback(&pb.RollbackSiteRequest{Version: 9})), codes.NotFound, "NOT_FOUND")
		invalid(t, errOf(operator.rollback(&pb.RollbackSiteRequest{Version: -1})), "version")
		equal(t, must(operator.rollback(&pb.RollbackSiteRequest{ValidateOnly: true})).GetVersion(), 4)
		equal(t, must(operator.rollback(&pb.RollbackSiteRequest{Version: 3, ValidateOnly: true})).GetStatus().GetState(), pb.SiteVersion_UNTRIED)
	})
	check(operator.rest("POST /v1/"+acmeWeb+":rollback", `{"etag": "`+operator.webSite().GetEtag()+`"}`).err())
	equal(t, operator.webSite().GetConfig(), first.GetConfig())
	equal(t, operator.webSite().GetStatus(), &pb.SiteStatus{State: pb.SiteVersion_GOOD, ServingVersion: 4})
	operator.writesNothing(func() { equal(t, must(operator.rollback(&pb.RollbackSiteRequest{Version: 4})).GetVersion(), 4) })

	fails(t, errOf(tenant.rollback(&pb.RollbackSiteRequest{Version: 2})), codes.PermissionDenied, "WRONG_ROLE")
	equal(t, must(operator.rollback(&pb.RollbackSiteRequest{Version: 2})).GetStatus().GetState(), pb.SiteVersion_UNTRIED)
}

func TestOnlyTheOperatorTouchesRawFields(t *testing.T) {
	operator := start(t)
	others := []*client{operator.asProvisioner(), operator.asTenant(acme)}
	const patch = "PATCH /v1/" + acmeWeb
	const raw = `{"config": {"envoy": {"include_request_attempt_count": true}}}`
	for _, c := range others {
		fails(t, c.rest(patch, raw).err(), codes.PermissionDenied, "WRONG_ROLE")
	}
	check(operator.rest(patch, raw).err())
	equal(t, model.HasRawFields(operator.webSite().GetConfig()), true)
	for _, c := range others {
		fails(t, errOf(c.editSite(webAt("https://app.example.net"))), codes.PermissionDenied, "WRONG_ROLE")
		fails(t, c.rest("DELETE /v1/"+acmeWeb, "").err(), codes.PermissionDenied, "WRONG_ROLE")
	}
}

func TestOriginRangesOfOneSite(t *testing.T) {
	operator := start(t)
	tenant := operator.asTenant(acme)
	allow := func(c *client, ranges ...string) error {
		return errOf(c.editSite(&pb.Site{Name: acmeWeb, AllowedOriginRanges: ranges}, "allowed_origin_ranges"))
	}
	const url = `site.config.origins["app"].url`
	invalid(t, errOf(tenant.editSite(webAt("http://10.1.0.1"))), url)
	fails(t, allow(tenant, "10.0.0.0/8"), codes.PermissionDenied, "WRONG_ROLE")
	fails(t, allow(operator.asProvisioner(), "10.0.0.0/8"), codes.PermissionDenied, "WRONG_ROLE")
	invalid(t, allow(operator, "10.0.0.1", "10.0.0.1/8", "::ffff:10.0.0.0/104"),
		"site.allowed_origin_ranges[0]", "site.allowed_origin_ranges[1]", "site.allowed_origin_ranges[2]")
	invalid(t, allow(operator, strings.Fields(strings.Repeat("10.0.0.0/8 ", 17))...), "site.allowed_origin_ranges")

	check(allow(operator, "10.1.0.0/16", "FD00::/8"))
	equal(t, must(tenant.editSite(webAt("http://10.1.0.1"))).GetAllowedOriginRanges(), []string{"10.1.0.0/16", "fd00::/8"})
	invalid(t, errOf(tenant.editSite(webAt("http://10.2.0.1"))), url)
	listed := must(operator.ListSites(operator.ctx, &pb.ListSitesRequest{Parent: "tenants/-", Filter: `allowed_origin_ranges:"10.*"`}))
	equal(t, names(listed.GetSites()), []string{acmeWeb})

	check(allow(operator))
	equal(t, operator.webSite().GetVersion(), 2)
	must(tenant.editSite(webAt("https://app.example.net")))
	err := errOf(tenant.rollback(new(pb.RollbackSiteRequest)))
	invalid(t, err, "version")
	contains(t, err.Error(), "2 is no longer valid", "10.1.0.1 is not a public address")
}
