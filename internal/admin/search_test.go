package admin_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// found follows a list to its end, two at a time, and returns "hostname tenant" for each domain.
// Every page has to have the total, and none but the only one may be empty.
func (c *client) found(req *pb.ListDomainsRequest) (all []string) {
	c.tb.Helper()
	var totals []int32
	for req.PageSize = 2; len(totals) == 0 || req.GetPageToken() != ""; {
		page := must(c.ListDomains(c.ctx, req))
		if len(page.GetDomains()) == 0 && req.GetPageToken()+page.GetNextPageToken() != "" {
			c.tb.Errorf("%v: a page is empty", req)
		}
		for _, d := range page.GetDomains() {
			all = append(all, claimOf(d))
		}
		req.PageToken, totals = page.GetNextPageToken(), append(totals, page.GetTotalSize())
	}
	if totals = slices.Compact(totals); !slices.Equal(totals, []int32{int32(len(all))}) {
		c.tb.Errorf("%v: there are %d, and the totals are %v", req, len(all), totals)
	}
	return all
}

func claimOf(d *pb.Domain) string { return d.GetHostname() + " " + strings.Split(d.GetName(), "/")[1] }

func TestDomainsAreFoundByAnyPartOfTheirNames(t *testing.T) {
	c := start(t)
	const (
		wild, apex, ours, theirs = "*.example.com acme", "example.com acme", "shop.example.com acme", "shop.example.com globex"
		longer, books            = "shop.example.com.au acme", "xn--bcher-kva.example globex"
	)
	all := []string{wild, apex, ours, theirs, longer, books}
	for _, claim := range slices.Backward(all) {
		host, tenant, _ := strings.Cut(claim, " ")
		must(c.addDomain("tenants/"+tenant, host, &pb.Domain{Site: "tenants/" + tenant + "/sites/web", Vouched: tenant == "acme"}))
	}
	for query, want := range map[string][]string{
		"":                                      all,
		" * ":                                   all,
		"HOP":                                   {ours, theirs, longer},
		"example*":                              {apex},
		"*.example.com":                         {wild, ours, theirs},
		"shop.example.com.":                     {ours, theirs, longer},
		"ｓｈｏｐ。example":                          {ours, theirs, longer},
		"https://Shop.example.com.au:443/a?b=c": {longer},
		"BÜCHER":                                {books},
		"bu\u0308ch":                            {books},
		"üch":                                   {books},
		"b*":                                    {books},
		"xn--bch":                               {books},
		"acme":                                  nil,
		`" OR hostname:"shop`:                   nil,
	} {
		equal(t, c.found(&pb.ListDomainsRequest{Parent: everyTenant, Query: query}), want)
	}

	tenant := c.asTenant(globex)
	equal(t, tenant.found(&pb.ListDomainsRequest{Parent: everyTenant}), []string{theirs, books})
	equal(t, tenant.found(&pb.ListDomainsRequest{Parent: everyTenant, Query: "shop"}), []string{theirs})
	equal(t, tenant.found(&pb.ListDomainsRequest{Parent: everyTenant, Filter: `site = "acme/web"`}), nil)
	equal[any](t, tenant.rest("GET /v1/tenants/-/domains?query=%C3%BC", "").object()["total_size"], 1.0)

	c.deleteDomain(shop)
	equal(t, c.found(&pb.ListDomainsRequest{Parent: everyTenant, Query: "example.com", ShowDeleted: true}), []string{ours, wild, apex, theirs, longer})
	equal(t, tenant.found(&pb.ListDomainsRequest{Parent: everyTenant, Query: "example.com", ShowDeleted: true}), []string{theirs})

	token := must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, PageSize: 1})).GetNextPageToken()
	invalid(t, errOf(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, PageToken: token, Query: "shop"})), "page_token")
	invalid(t, errOf(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, PageToken: token, ShowDeleted: true})), "page_token")
	for _, query := range []string{"a\x00acme", strings.Repeat("a", 2049)} {
		invalid(t, errOf(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, Query: query})), "query")
	}
}

func TestTenantsAndSitesAreFoundByAnyPartOfTheirNames(t *testing.T) {
	c := start(t)
	must(c.CreateTenant(c.ctx, &pb.CreateTenantRequest{TenantId: "acme-2", Tenant: &pb.Tenant{DisplayName: "Müller GLOBAL"}}))
	must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "blog", Site: site("https://app.example.net")}))
	tenant := c.asTenant(acme)
	for _, tt := range []struct {
		caller         *client
		query          string
		tenants, sites []string
	}{
		{c, "", []string{acme, acme + "-2", globex}, []string{acme + "/sites/blog", acmeWeb, globexWeb}},
		{c, "glob", []string{acme + "-2", globex}, []string{globexWeb}},
		{c, "MÜLL", []string{acme + "-2"}, nil},
		{c, "me/w", nil, []string{acmeWeb}},
		{tenant, "e", []string{acme}, []string{acme + "/sites/blog", acmeWeb}},
		{tenant, "glob", nil, nil},
	} {
		var gotTenants, gotSites []string
		tenants := must(tt.caller.ListTenants(tt.caller.ctx, &pb.ListTenantsRequest{Query: tt.query}))
		for _, m := range tenants.GetTenants() {
			gotTenants = append(gotTenants, m.GetName())
		}
		sites := must(tt.caller.ListSites(tt.caller.ctx, &pb.ListSitesRequest{Parent: everyTenant, Query: tt.query}))
		for _, m := range sites.GetSites() {
			gotSites = append(gotSites, m.GetName())
		}
		equal(t, [][]string{gotTenants, gotSites}, [][]string{tt.tenants, tt.sites})
		equal(t, []int32{tenants.GetTotalSize(), sites.GetTotalSize()}, []int32{int32(len(tt.tenants)), int32(len(tt.sites))})
	}
}

// afflict gives a store domains with each cause of a problem or a rejection, beside some that are well.
func afflict(t *testing.T, c *client) {
	t.Helper()
	f := c.server.Store
	certified := func(site, host string, ends time.Duration) {
		tenant, _, _ := strings.Cut(site, "/sites/")
		pair := certstest.SelfSigned(t, certstest.Spec{Names: []string{host}, NotBefore: time.Now().Add(-50 * 24 * time.Hour), NotAfter: time.Now().Add(ends)})
		must(c.addDomain(tenant, host, &pb.Domain{Site: site, Vouched: true, CertificateUpload: upload(pair), Metadata: map[string]string{"ends": ends.String()}}))
	}
	for _, id := range []string{"rejected", "failing", "plain"} {
		s := site("https://app.example.net")
		s.Config.Policy = &pb.Policy{PlainHttp: new(id == "plain")}
		must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: id, Site: s}))
		certified(acme+"/sites/"+id, id+".site.example", 1000*time.Hour)
	}
	for _, host := range []string{"well.example", "rejected.example", "astray.example", "looping.example", "managed.example", "not_eligible.example", "*.lent.example", "*.spurned.example"} {
		certified(acmeWeb, host, 1000*time.Hour)
	}
	certified(acmeWeb, "expiring.example", time.Hour)
	certified(globexWeb, "suspended.example", 1000*time.Hour)
	for _, host := range []string{"a.lent.example", "a.spurned.example", "waiting.example", "refused.example"} {
		must(c.addDomain(acme, host, vouchedOn(acmeWeb)))
	}
	must(c.addDomain(globex, "b.lent.example", vouchedOn(globexWeb)))
	must(c.addDomain(acme, "suspended.example", &pb.Domain{Site: acmeWeb}))
	must(c.addDomain(acme, "moved.example", &pb.Domain{Redirect: &pb.DomainRedirect{Hostname: "well.example"}}))
	must(c.checkDomain(acme + "/domains/moved.example"))

	must(c.editTenant(&pb.Tenant{Name: globex, Suspended: true}))
	rejection := &model.Rejection{Envoy: "a", Reason: "no", UnixMilli: 1}
	c.server.Judge(t, "acme", "rejected", rejection)
	c.server.RejectDomain(t, "rejected.example", rejection)
	c.server.RejectDomain(t, "*.spurned.example", rejection)
	f.Write(t, func(tx *store.Tx) error {
		claim := func(host string) *model.Domain { return must(domaindb.Claim(tx, "acme", host)) }
		for host, code := range map[string]pb.Problem_Code{
			"astray.example": pb.Problem_RECORD_WRONG, "looping.example": pb.Problem_CDN_REDIRECT_LOOP, "plain.site.example": pb.Problem_CDN_REDIRECT_LOOP,
		} {
			check(domaindb.SetCheckerProblems(tx, claim(host), []*pb.Problem{{Code: code, Actor: pb.Problem_TENANT, Message: "mend it"}}))
		}
		check(domaindb.SetIssuerProblem(tx, claim("refused.example"), &pb.Problem{Code: pb.Problem_CA_UNREACHABLE, Actor: pb.Problem_NOBODY}))
		for _, d := range []*model.Domain{claim("managed.example"), claim("not_eligible.example")} {
			d.Certificate.Source = pb.Certificate_ACME
			check(domaindb.Put(tx, d))
		}
		return errOf(usagedb.Change(tx, model.SiteKey("acme", "failing"), func(u *model.Usage) {
			u.OriginFault = &model.OriginFault{Code: pb.Problem_ORIGIN_REFUSED, ExpireUnix: time.Now().Add(time.Hour).Unix()}
		}))
	})
}

// A search goes by digests, and passes over domains that it takes to be well. Here it has to
// agree with what each domain shows of itself.
func TestASearchAgreesWithEachDomain(t *testing.T) {
	t.Parallel()
	_, figures := withLedger(t)
	var ahead admintest.Clock
	began := time.Now()
	c := start(t, withACME, figures, admintest.Checking(t, dnstest.New(t), firstEdge), func(c *admin.Config) {
		ahead.Attach(c)
		stopped, zero := c.Now, c.Now()
		c.Now = func() time.Time { return began.Add(stopped().Sub(zero)) }
	})
	afflict(t, c)

	wanted := map[string]func(*pb.Domain) bool{
		"problems:*":                    func(d *pb.Domain) bool { return len(d.GetProblems()) > 0 },
		"NOT problems:*":                func(d *pb.Domain) bool { return len(d.GetProblems()) == 0 },
		"rejection:*":                   func(d *pb.Domain) bool { return d.GetRejection() != nil },
		"state != ACTIVE":               func(d *pb.Domain) bool { return d.GetState() != pb.Domain_ACTIVE },
		"state = ACTIVE":                func(d *pb.Domain) bool { return d.GetState() == pb.Domain_ACTIVE },
		"rejection:* OR hostname:well":  func(d *pb.Domain) bool { return d.GetRejection() != nil || d.GetHostname() == "well.example" },
		"certificate.source = BORROWED": func(d *pb.Domain) bool { return d.GetCertificate().GetSource() == pb.Certificate_BORROWED },
		`metadata.ends = "1h0m0s"`:      func(d *pb.Domain) bool { return d.GetMetadata()["ends"] == "1h0m0s" },
		`site = "acme/web" problems:*`:  func(d *pb.Domain) bool { return d.GetSite() == acmeWeb && len(d.GetProblems()) > 0 },
		`site = ""`:                     func(d *pb.Domain) bool { return d.GetSite() == "" },
		fmt.Sprintf("certificate.expire_time < %q", began.Add(2*time.Hour).Format(time.RFC3339)): func(d *pb.Domain) bool {
			return d.GetHostname() == "expiring.example"
		},
		`create_time > "2001-01-01T00:00:00Z" update_time > "2001-01-01T00:00:00Z"`: func(*pb.Domain) bool { return true },
	}
	for _, actor := range []pb.Problem_Actor{pb.Problem_TENANT, pb.Problem_OPERATOR} {
		wanted["problems.actor:"+actor.String()] = func(d *pb.Domain) bool {
			return slices.ContainsFunc(d.GetProblems(), func(p *pb.Problem) bool { return p.GetActor() == actor })
		}
	}
	var troubled []int
	compare := func() {
		t.Helper()
		all := must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: everyTenant})).GetDomains()
		equal(t, len(all), 20)
		for filter, matches := range wanted {
			var want []string
			for _, d := range all {
				if matches(d) {
					want = append(want, claimOf(d))
				}
			}
			if got := c.found(&pb.ListDomainsRequest{Parent: everyTenant, Filter: filter}); len(want) == 0 || !slices.Equal(got, want) {
				t.Errorf("%s finds %q, want %q", filter, got, want)
			}
			if filter == "problems:*" {
				troubled = append(troubled, len(want))
			}
		}
	}
	compare()
	check(c.rest("POST /v1/issuing:pause", "{}").err())
	must(c.editTenant(&pb.Tenant{Name: globex}, "suspended"))
	compare()
	check(c.rest("POST /v1/issuing:startReissue", `{"per_hour": 10}`).err())
	compare()
	check(c.rest("POST /v1/issuing:cancelReissue", "{}").err())
	ahead.Advance(900 * time.Hour)
	compare()
	equal(t, troubled, []int{9, 9, 10, 17})
}

func TestATenantPaysForWhatItsSearchesRead(t *testing.T) {
	t.Parallel()
	operator := start(t)
	operator.limit("calls-per-minute=10")
	for i := range 4 {
		operator.bring(manyDomains(fmt.Sprint("n", i, "-"), 500)...)
	}
	must(operator.editTenant(&pb.Tenant{Name: globex, Quota: limits("calls-per-minute=10")}))
	server := limitedReplica(operator)
	searches := func(tenant string) (n int) {
		c := connect(t, server.Server, operator.asTenant(tenant).secret)
		for ; ; n++ {
			if _, err := c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: everyTenant, Filter: "metadata.plan = none"}); err != nil {
				exhausted(t, err, "RATE_LIMITED", "calls_per_minute")
				return n
			}
		}
	}
	if large, empty := searches(acme), searches(globex); large != 1 || empty < 10 {
		t.Errorf("a tenant with 2,000 domains made %d searches, and its neighbour with none made %d", large, empty)
	}
}
