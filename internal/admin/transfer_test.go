package admin_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func (c *client) exporting(req *pb.ExportEntriesRequest) (*pb.ExportEntriesResponse, error) {
	return pb.NewTransferServiceClient(c.conn).ExportEntries(c.ctx, req)
}

// exportAll returns all the pages of an export as one.
func (c *client) exportAll(parent string, pageSize int32, keys bool) *pb.ExportEntriesResponse {
	c.tb.Helper()
	all, req := new(pb.ExportEntriesResponse), &pb.ExportEntriesRequest{Parent: parent, PageSize: pageSize, IncludePrivateKeys: keys}
	for {
		page := must(c.exporting(req))
		if n := len(page.GetEntries()); n > int(pageSize) {
			c.tb.Fatalf("a page has %d entries, want up to %d", n, pageSize)
		}
		all.Entries, all.Failures = append(all.Entries, page.GetEntries()...), append(all.Failures, page.GetFailures()...)
		req.PageToken = page.GetNextPageToken()
		if req.GetPageToken() == "" {
			return all
		}
	}
}

func entryNames(entries []*pb.Entry) (list []string) {
	for _, e := range entries {
		list = append(list, e.GetTenant().GetName()+e.GetSite().GetName()+e.GetDomain().GetName())
	}
	slices.Sort(list)
	return list
}

func TestExportThenImportReproducesADeployment(t *testing.T) {
	t.Parallel()
	c := start(t)
	ca := certstest.NewCA(t)
	issued := func(name string) *pb.CertificateUpload {
		return upload(ca.Issue(t, certstest.Spec{Names: []string{name}}))
	}
	notes := map[string]string{"plan": "=gold"}
	must(c.editTenant(&pb.Tenant{Name: globex, DisplayName: "Globex", Suspended: true, SuspendedStatus: 451, Metadata: notes, Quota: &pb.Quota{Domains: proto.Int32(7)}}))
	must(c.editSite(&pb.Site{Name: acmeWeb, Shared: true, AllowedOriginRanges: []string{"10.0.0.0/8"}}))
	must(c.addDomain(acme, shopHost, &pb.Domain{Site: acmeWeb, Vouched: true, Metadata: notes, CertificateUpload: issued(shopHost), HandOver: true}))
	must(c.addDomain(globex, shopHost, &pb.Domain{Site: globexWeb}))
	must(c.addDomain(acme, "*.platform.example.com", &pb.Domain{Vouched: true, Shared: true, CertificateOnly: true, CertificateUpload: issued("*.platform.example.com")}))
	must(c.addDomain(globex, "globex.platform.example.com", vouchedOn(acmeWeb)))
	// Some of these wildcards are listed before the names that they redirect to.
	for _, parent := range []string{"a.com", "b.com", "c.com", "d.com", "e.com", "f.com"} {
		must(c.addDomain(acme, "www."+parent, vouchedOn(acmeWeb)))
		must(c.addDomain(acme, "*."+parent, &pb.Domain{Vouched: true, Redirect: &pb.DomainRedirect{Hostname: "www." + parent, Status: 302}}))
	}

	exported := c.exportAll("tenants/-", 1000, true).GetEntries()
	equal(t, len(exported), 20)
	for _, size := range []int32{1, 3} {
		equal(t, c.exportAll("tenants/-", size, true).GetEntries(), exported)
	}
	server := admintest.New(t)
	fresh := connect(t, server, server.Operator)
	equal(t, fresh.bring(exported...), times(20, "CREATED"))

	tenants := func(c *client) []*pb.Tenant {
		return must(c.ListTenants(c.ctx, new(pb.ListTenantsRequest))).GetTenants()
	}
	sites := func(c *client) []*pb.Site {
		return must(c.ListSites(c.ctx, &pb.ListSitesRequest{Parent: "tenants/-"})).GetSites()
	}
	domains := func(c *client) []*pb.Domain {
		list := must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: "tenants/-"})).GetDomains()
		for _, d := range list {
			if d.GetCertificate().GetRenewTime() != nil {
				d.Certificate.RenewTime.Seconds = 1 // the moment follows the uid
			}
		}
		return list
	}
	equal(t, tenants(fresh), tenants(c), unstamped(new(pb.Tenant)))
	equal(t, sites(fresh), sites(c), unstamped(new(pb.Site)))
	equal(t, domains(fresh), domains(c), unstamped(new(pb.Domain)))
	equal(t, fresh.exportAll("tenants/-", 1000, true).GetEntries(), exported)

	// Where it came from, an export changes nothing, with its keys or without.
	c.renewShop(pb.Certificate_ACME)
	must(c.editDomain(&pb.Domain{Name: shop}, "hand_over"))
	must(c.addDomain(acme, "proved.a.com", &pb.Domain{Site: acmeWeb}))
	for _, keys := range []bool{false, true} {
		again := c.exportAll("tenants/-", 1000, keys).GetEntries()
		c.writesNothing(func() { equal(t, c.bring(again...), times(21, "UNCHANGED")) })
	}
}

func TestExportGivesKeysToTheOperatorAloneAndSaysSo(t *testing.T) {
	t.Parallel()
	c := start(t)
	pair := aged(t, 1)
	c.bring(shopWith(pair))
	own, provisioner := c.asTenant(acme), c.asProvisioner()
	c.writesNothing(func() {
		plain := c.rest("GET /v1/tenants/-/entries:export", "")
		contains(t, plain.body, shop)
		if plain.code != http.StatusOK || strings.Contains(plain.body, "PRIVATE") {
			t.Errorf("got %d %s, want no keys", plain.code, plain.body)
		}
		equal(t, entryNames(own.exportAll("tenants/-", 1, false).GetEntries()), []string{acme, shop, acmeWeb})
		fails(t, errOf(own.exporting(&pb.ExportEntriesRequest{Parent: globex})), codes.PermissionDenied, "WRONG_TENANT")
		for _, other := range []*client{own, provisioner} {
			fails(t, errOf(other.exporting(&pb.ExportEntriesRequest{Parent: acme, IncludePrivateKeys: true})), codes.PermissionDenied, "WRONG_ROLE")
		}
		fails(t, errOf(c.exporting(&pb.ExportEntriesRequest{Parent: "tenants/ghost"})), codes.NotFound, "NOT_FOUND")
		token := must(c.exporting(&pb.ExportEntriesRequest{Parent: acme, PageSize: 1})).GetNextPageToken()
		invalid(t, errOf(c.exporting(&pb.ExportEntriesRequest{Parent: globex, PageToken: token})), "page_token")
	})

	equal(t, c.exportAll(acme, 10, true).GetEntries()[2].GetDomain().GetCertificateUpload(), upload(pair))
	events := must(pb.NewEventServiceClient(c.conn).ListEvents(c.ctx, &pb.ListEventsRequest{Parent: "tenants/-"})).GetEvents()
	last := events[len(events)-1]
	equal(t, []string{last.GetAction().String(), last.GetResources()[0], last.GetDetail()}, []string{"KEYS_EXPORTED", acme, "private keys: 1"})
}

func TestExportReportsDamagedRecordsAndGoesOn(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.bring(manyDomains("a", 3)...)
	c.server.Store.PutRaw(t, storetest.ServingKey(model.Key{Kind: model.KindDomain, ID: "www.a1.com"}), "junk")
	c.server.Store.PutRaw(t, storetest.ServingKey(model.SiteKey("globex", "web")), "junk")
	all := c.exportAll("tenants/-", 2, false)
	equal(t, entryNames(all.GetEntries()), []string{acme, acme + "/domains/www.a0.com", acme + "/domains/www.a2.com", acmeWeb, globex})
	if len(all.GetFailures()) != 2 {
		t.Fatalf("got the failures %v, want two", all.GetFailures())
	}
	contains(t, all.GetFailures()[0].GetMessage(), globexWeb)
	contains(t, all.GetFailures()[1].GetMessage(), acme+"/domains/www.a1.com")
}
