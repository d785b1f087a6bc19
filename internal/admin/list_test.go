package admin_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/store"
)

// allDomains follows a list to its end, and returns the size of each page too.
func (c *client) allDomains(req *pb.ListDomainsRequest) (all []*pb.Domain, sizes []int) {
	for {
		page := must(c.ListDomains(c.ctx, req))
		all, sizes = append(all, page.GetDomains()...), append(sizes, len(page.GetDomains()))
		req.PageToken = page.GetNextPageToken()
		if req.GetPageToken() == "" {
			return all, sizes
		}
	}
}

func TestPaging(t *testing.T) {
	c := start(t)
	var created []*pb.Domain
	for i := 0; i < 5100; i += store.MaxBatch {
		created = append(created, must(c.BatchCreateDomains(c.ctx, batchOf(i, store.MaxBatch))).GetDomains()...)
	}
	theirs := must(c.addDomain(globex, "www.d0100.example", &pb.Domain{Site: globexWeb}))

	for _, tt := range []struct {
		req   *pb.ListDomainsRequest
		want  []*pb.Domain
		sizes []int
	}{
		{&pb.ListDomainsRequest{Parent: acme, PageSize: 9999}, created, []int{1000, 1000, 1000, 1000, 1000, 100}},
		{&pb.ListDomainsRequest{Parent: globex, PageSize: 1}, []*pb.Domain{theirs}, []int{1}},
		{&pb.ListDomainsRequest{Parent: "tenants/-", Filter: `hostname = "WWW.d01*"`, PageSize: 40}, append(slices.Clone(created[100:200]), theirs), []int{40, 40, 21}},
		{&pb.ListDomainsRequest{Parent: acme, Filter: "shared = true"}, nil, []int{0}},
	} {
		all, sizes := c.allDomains(tt.req)
		equal(t, names(all), names(tt.want))
		equal(t, sizes, tt.sizes)
	}

	first := must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme}))
	equal(t, len(first.GetDomains()), 100)
	token := first.GetNextPageToken()
	mangled := base64.RawURLEncoding.EncodeToString(append(must(base64.RawURLEncoding.DecodeString(token))[:8], "nonsense"...))
	for _, req := range []*pb.ListDomainsRequest{
		{Parent: globex, PageToken: token},
		{Parent: acme, PageToken: token, Filter: "vouched = true"},
		{Parent: acme, PageToken: "?"},
		{Parent: acme, PageToken: mangled},
	} {
		invalid(t, errOf(c.ListDomains(c.ctx, req)), "page_token")
	}
	invalid(t, errOf(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: acme, PageToken: token, PageSize: -1, Filter: "a"})), "page_size", "filter", "page_token")
	fails(t, errOf(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: "tenants/nobody"})), codes.NotFound, "NOT_FOUND")
}

func TestAPageOfLargeSitesFitsInAMessage(t *testing.T) {
	c := start(t)
	large := site("https://app.example.net")
	large.Config.ResponseHeaders = &pb.HeaderChanges{Set: make(map[string]string)}
	for i := range 3 {
		large.Config.ResponseHeaders.Set[fmt.Sprint("x-", i)] = strings.Repeat("a", 4096)
	}
	for i := range 300 {
		must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: fmt.Sprintf("s%03d", i), Site: large}))
	}
	first := must(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: acme, PageSize: 1000}))
	second := must(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: acme, PageToken: first.GetNextPageToken()}))
	equal(t, []any{len(first.GetSites()), len(second.GetSites()), second.GetNextPageToken()}, []any{251, 50, ""})
}

func TestEachListHasItsFilters(t *testing.T) {
	c := start(t)
	must(c.editTenant(&pb.Tenant{Name: acme, DisplayName: "Acme Ltd", Metadata: map[string]string{"plan": "pro"}}))
	must(c.editSite(&pb.Site{Name: globexWeb, Shared: true}))
	wildcard := must(c.addDomain(acme, "*.example.com", &pb.Domain{Vouched: true, CertificateOnly: true, CertificateUpload: upload(pairFor(t, "*.example.com"))}))
	must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	pending := must(c.addDomain(globex, "bücher.example", &pb.Domain{Site: globexWeb}))
	token := must(c.asTenant(acme).self())

	equal(t, names(must(c.ListTenants(c.ctx, &pb.ListTenantsRequest{Filter: `metadata.plan = pro AND display_name = "Acme*"`})).GetTenants()), []string{acme})
	equal(t, names(must(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: "tenants/-", Filter: `shared = true name = "*/web"`})).GetSites()), []string{globexWeb})
	equal(t, names(must(c.ListTokens(c.ctx, &pb.ListTokensRequest{Filter: `role != OPERATOR AND tenant = "tenants/acme"`})).GetTokens()), []string{token.GetName()})
	for filter, want := range map[string][]string{
		`hostname = "Bücher.example."`:                     {pending.GetName()},
		`state = PENDING_VERIFICATION`:                     {pending.GetName()},
		`certificate.source = BORROWED`:                    {shop},
		`certificate.expire_time > "2001-01-01T00:00:00Z"`: {wildcard.GetName(), shop},
		`site = "` + acmeWeb + `" OR vouched = true`:       {wildcard.GetName(), shop},
	} {
		all, _ := c.allDomains(&pb.ListDomainsRequest{Parent: "tenants/-", Filter: filter})
		equal(t, names(all), want)
	}
}

func TestFiltersTakeNamesAsPeopleWriteThem(t *testing.T) {
	c := start(t)
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	books := must(c.addDomain(globex, "bücher.example", vouchedOn(globexWeb))).GetName()
	token := must(c.asTenant(acme).self())

	equal(t, names(must(c.ListTenants(c.ctx, &pb.ListTenantsRequest{Filter: `name > acme`})).GetTenants()), []string{globex})
	equal(t, names(must(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: "tenants/-", Filter: `name = "acme/web"`})).GetSites()), []string{acmeWeb})
	equal(t, names(must(c.ListTokens(c.ctx, &pb.ListTokensRequest{Filter: `tenant = acme`})).GetTokens()), []string{token.GetName()})
	for filter, want := range map[string][]string{
		`site = "acme/web"`:       {shop},
		`site != "acme/web"`:      {books},
		`site = "acme/*"`:         {shop},
		`site = "*x/web"`:         {books},
		`site = "tenants/acme/*"`: {shop},
		`site = "*/globex/*"`:     {books},
		`site = "t*"`:             nil,
		`site:glob`:               {books},
		`hostname = "SHOP.*"`:     {shop},
		`hostname:Hop`:            {shop},
		`hostname = "BÜ*"`:        {books},
		`hostname = "XN--*"`:      {books},
	} {
		all, _ := c.allDomains(&pb.ListDomainsRequest{Parent: "tenants/-", Filter: filter})
		equal(t, names(all), want)
	}
}
