package admin_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func tenantEntry(t *pb.Tenant) *pb.Entry { return &pb.Entry{Resource: &pb.Entry_Tenant{Tenant: t}} }

func siteEntry(name string, s *pb.Site) *pb.Entry {
	s.Name = name
	return &pb.Entry{Resource: &pb.Entry_Site{Site: s}}
}

func domainEntry(tenant, host string, d *pb.Domain, paths ...string) *pb.Entry {
	d.Name = tenant + "/domains/" + host
	return &pb.Entry{Resource: &pb.Entry_Domain{Domain: d}, UpdateFields: paths}
}

// manyDomains returns entries for n of acme's domains on its site.
func manyDomains(prefix string, n int) (entries []*pb.Entry) {
	for i := range n {
		entries = append(entries, domainEntry(acme, fmt.Sprintf("www.%s%d.com", prefix, i), vouchedOn(acmeWeb)))
	}
	return entries
}

func (c *client) importing(req *pb.ImportEntriesRequest) (*pb.ImportEntriesResponse, error) {
	return pb.NewTransferServiceClient(c.conn).ImportEntries(c.ctx, req)
}

// bring imports entries, and returns their outcomes.
func (c *client) bring(entries ...*pb.Entry) []string {
	return outcomes(must(c.importing(&pb.ImportEntriesRequest{Entries: entries})))
}

// outcomes returns the outcome of each entry, or if it failed, the reason and any field.
func outcomes(resp *pb.ImportEntriesResponse) (list []string) {
	for _, r := range resp.GetResults() {
		if f := r.GetFailure(); f != nil {
			list = append(list, strings.TrimSpace(f.GetReason()+" "+f.GetField()))
		} else {
			list = append(list, r.GetOutcome().String())
		}
	}
	return list
}

func times(n int, outcome string) []string { return slices.Repeat([]string{outcome}, n) }

func TestImportFailsEntriesAloneAndItsDryRunAgrees(t *testing.T) {
	t.Parallel()
	c := start(t)
	must(c.addDomain(globex, "taken.example.com", vouchedOn(globexWeb)))
	pair, other := pairFor(t, "keyed.example.com"), pairFor(t, "keyed.example.com")
	const initech = "tenants/initech"
	cases := []struct {
		entry *pb.Entry
		want  string
	}{
		{siteEntry(initech+"/sites/web", site("https://app.example.net")), "CREATED"},
		{domainEntry(initech, "Shop.Example.com.", vouchedOn(initech+"/sites/web")), "CREATED"},
		{domainEntry(initech, "shop.example.com", vouchedOn(initech+"/sites/web")), "UNCHANGED"},
		{domainEntry(initech, "shop.example.com", &pb.Domain{Metadata: map[string]string{"plan": "gold"}}), "UPDATED"},
		{domainEntry(acme, "shop.example.com", vouchedOn(acmeWeb)), "ALREADY_EXISTS"},
		{domainEntry(acme, "taken.example.com", vouchedOn(acmeWeb)), "ALREADY_EXISTS"},
		{domainEntry(acme, "taken.example.com", &pb.Domain{Site: acmeWeb}), "CREATED"},
		{domainEntry(acme, "not a name", vouchedOn(acmeWeb)), "INVALID_FIELD domain.name"},
		{domainEntry("tenants/-", "any.example.com", vouchedOn(acmeWeb)), "INVALID_FIELD domain.name"},
		{domainEntry(acme, "bare.example.com", new(pb.Domain)), "INVALID_FIELD domain.site"},
		{domainEntry("tenants/ghost", "lost.example.com", vouchedOn(globexWeb)), "NO_SUCH_SITE domain.site"},
		{siteEntry(acme+"/sites/bad", new(pb.Site)), "INVALID_FIELD site.config.origins"},
		{new(pb.Entry), "INVALID_FIELD resource"},
		{domainEntry(acme, "keyed.example.com", &pb.Domain{Site: acmeWeb, CertificateUpload: &pb.CertificateUpload{CertificatePem: pair.CertPEM, PrivateKeyPem: other.KeyPEM}}),
			"INVALID_FIELD domain.certificate_upload.private_key_pem"},
		{domainEntry(acme, "keyed.example.com", &pb.Domain{Site: acmeWeb, Metadata: map[string]string{other.KeyPEM: ""}}), ""},
		{tenantEntry(&pb.Tenant{Name: initech, Quota: &pb.Quota{Domains: proto.Int32(1)}}), "UPDATED"},
		{domainEntry(initech, "second.example.com", vouchedOn(initech+"/sites/web")), "QUOTA_EXCEEDED"},
		{domainEntry(acme, "last.example.com", vouchedOn(acmeWeb)), "CREATED"},
	}
	req := &pb.ImportEntriesRequest{CreateTenants: true, ValidateOnly: true}
	for _, each := range cases {
		req.Entries = append(req.Entries, each.entry)
	}
	var dry *pb.ImportEntriesResponse
	c.writesNothing(func() { dry = must(c.importing(req)) })
	equal(t, dry.GetChangeToken(), "")

	req.ValidateOnly = false
	wet := must(c.importing(req))
	equal(t, wet.GetResults(), dry.GetResults())
	for i, got := range outcomes(wet) {
		if want := cases[i].want; want != "" && got != want || want == "" && !strings.HasPrefix(got, "INVALID_FIELD") {
			t.Errorf("entry %d: got %v, want %s", i, wet.GetResults()[i], want)
		}
	}
	if line := strings.Split(other.KeyPEM, "\n")[1]; strings.Contains(wet.String(), line[:30]) {
		t.Errorf("the results quote a key: %v", wet)
	}
	equal(t, []bool{wet.GetResults()[0].GetTenantCreated(), wet.GetResults()[1].GetTenantCreated()}, []bool{true, false})

	// Nothing is left of those that failed: no tenant, no record and no count.
	fails(t, errOf(c.GetTenant(c.ctx, &pb.GetTenantRequest{Name: "tenants/ghost"})), codes.NotFound, "NOT_FOUND")
	fails(t, errOf(c.domain(initech+"/domains/second.example.com")), codes.NotFound, "NOT_FOUND")
	equal(t, []int32{c.domainCount(acme), c.domainCount(initech)}, []int32{2, 1})

	must(c.WaitForChange(c.ctx, &pb.WaitForChangeRequest{ChangeToken: wet.GetChangeToken()}))
	equal(t, c.server.Changes.Waited()[0].Position.Revision, c.revision())
}

func TestImportDryRunAssumes(t *testing.T) {
	t.Parallel()
	c := start(t)
	req := &pb.ImportEntriesRequest{ValidateOnly: true, Entries: []*pb.Entry{domainEntry("tenants/new", "a.example.com", vouchedOn("tenants/new/sites/web"))}}
	equal(t, outcomes(must(c.importing(req))), []string{"NOT_FOUND"})
	req.Assumed = []*pb.Entry{tenantEntry(&pb.Tenant{Name: "tenants/new"}), siteEntry("tenants/new/sites/web", site("https://app.example.net"))}
	// Enough come between for the dry run to span several transactions.
	req.Entries = append(manyDomains("a", 150), req.GetEntries()[0], manyDomains("a", 1)[0])
	c.writesNothing(func() { equal(t, outcomes(must(c.importing(req))), append(times(151, "CREATED"), "UNCHANGED")) })

	req.ValidateOnly = false
	invalid(t, errOf(c.importing(req)), "assumed")
	invalid(t, errOf(c.importing(new(pb.ImportEntriesRequest))), "entries")
	invalid(t, errOf(c.importing(&pb.ImportEntriesRequest{Entries: manyDomains("a", 1001)})), "entries")
}

func TestImportLeavesWhatAnEntryDoesNotGive(t *testing.T) {
	t.Parallel()
	c := start(t)
	const host = "shop.example.com"
	must(c.addDomain(acme, host, &pb.Domain{Site: acmeWeb, Vouched: true, Metadata: map[string]string{"plan": "gold"}, CertificateUpload: upload(pairFor(t, host))}))
	c.writesNothing(func() { equal(t, c.bring(domainEntry(acme, host, &pb.Domain{Site: acmeWeb})), []string{"UNCHANGED"}) })

	equal(t, c.bring(
		domainEntry(acme, host, &pb.Domain{Metadata: map[string]string{"region": "eu"}}, "metadata.region", "certificate_upload"),
		domainEntry(acme, host, &pb.Domain{Redirect: &pb.DomainRedirect{Hostname: "www.example.com"}}),
	), times(2, "UPDATED"))
	d := must(c.domain(shop))
	equal(t, d.GetMetadata(), map[string]string{"plan": "gold", "region": "eu"})
	equal(t, []string{d.GetSite(), d.GetRedirect().GetHostname(), d.GetState().String()}, []string{"", "www.example.com", "ACTIVE"})

	equal(t, c.bring(domainEntry(acme, host, &pb.Domain{Site: acmeWeb})), []string{"UPDATED"})
	equal(t, must(c.domain(shop)).GetRedirect(), nil)

	proved := storetest.Domain("acme", "proved.example.com")
	proved.Proof = pb.Domain_TXT_RECORD
	c.server.Store.Put(t, proved)
	equal(t, c.bring(
		domainEntry(acme, proved.GetHostname(), &pb.Domain{Vouched: true}),
		domainEntry(acme, proved.GetHostname(), new(pb.Domain), "vouched"),
	), times(2, "UNCHANGED"))
}

func TestImportHoldsTokensToTheirRules(t *testing.T) {
	t.Parallel()
	c := start(t, new(admintest.Clock).Attach)
	own := c.asTenant(acme)
	claimed := domainEntry(acme, "c.example.com", &pb.Domain{Site: acmeWeb, CertificateUpload: upload(pairFor(t, "c.example.com"))})
	claimed.AcmeDirectory = "https://ca.example.net/directory"
	equal(t, own.bring(
		domainEntry("tenants/-", "a.example.com", &pb.Domain{Site: acmeWeb}),
		domainEntry(acme, "b.example.com", vouchedOn(acmeWeb)),
		claimed,
		domainEntry(globex, "d.example.com", &pb.Domain{Site: globexWeb}),
		siteEntry(globexWeb, site("https://other.example.net")),
		siteEntry("tenants/nobody/sites/web", site("https://other.example.net")),
		tenantEntry(&pb.Tenant{Name: acme, Quota: &pb.Quota{Domains: proto.Int32(-1)}}),
	), []string{"CREATED", "WRONG_ROLE", "WRONG_ROLE", "WRONG_TENANT", "WRONG_TENANT", "WRONG_TENANT", "WRONG_ROLE"})
	equal(t, c.asProvisioner().bring(domainEntry(acme, "*.example.org", &pb.Domain{Site: acmeWeb, Shared: true})), []string{"WRONG_ROLE"})

	must(c.editTenant(&pb.Tenant{Name: globex, Quota: &pb.Quota{WritesPerMinute: proto.Int32(1)}}))
	var claims []*pb.Entry
	for i := range 100 {
		claims = append(claims, domainEntry(globex, fmt.Sprintf("n%d.example.com", i), &pb.Domain{Site: globexWeb}))
	}
	fails(t, errOf(c.asTenant(globex).importing(&pb.ImportEntriesRequest{Entries: claims})), codes.ResourceExhausted, "RATE_LIMITED")
	if n := int(c.domainCount(globex)); n == 0 || n == len(claims) {
		t.Errorf("%d domains were written, want one transaction's", n)
	}

	must(c.editTenant(&pb.Tenant{Name: acme, Suspended: true}))
	fails(t, errOf(own.importing(&pb.ImportEntriesRequest{Entries: claims})), codes.PermissionDenied, "TENANT_SUSPENDED")
}

// Entries that each need as many comparisons as one can still fit etcd's default limits.
func TestImportPacksTransactions(t *testing.T) {
	t.Parallel()
	c := start(t)
	var entries []*pb.Entry
	var want []string
	for i := range 60 {
		tenant, host := fmt.Sprintf("tenants/t%d", i), fmt.Sprintf("www.example%d.com", i)
		pair := certstest.NewCA(t).Issue(t, certstest.Spec{Names: []string{host}})
		entries = append(entries, domainEntry(tenant, host, &pb.Domain{Redirect: &pb.DomainRedirect{Hostname: "to." + host}, CertificateUpload: upload(pair)}))
		want = append(want, tenant, tenant+"/domains/"+host)
	}
	events := pb.NewEventServiceClient(c.conn)
	cursor := must(events.ListEvents(c.ctx, &pb.ListEventsRequest{Parent: "tenants/-", After: "now"})).GetCursor()
	req := &pb.ImportEntriesRequest{Entries: entries, CreateTenants: true}
	equal(t, outcomes(must(c.importing(req))), times(60, "CREATED"))
	c.writesNothing(func() { equal(t, outcomes(must(c.importing(req))), times(60, "UNCHANGED")) })

	var got []string
	logged := must(events.ListEvents(c.ctx, &pb.ListEventsRequest{Parent: "tenants/-", After: cursor})).GetEvents()
	for _, e := range logged {
		equal(t, e.GetAction(), pb.Event_IMPORTED)
		got = append(got, e.GetResources()...)
	}
	equal(t, len(logged), 60)
	equal(t, slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)))
}

func TestImportCountsExactlyBesideOtherServers(t *testing.T) {
	t.Parallel()
	c := start(t)
	must(c.editTenant(&pb.Tenant{Name: acme, Quota: &pb.Quota{Domains: proto.Int32(350)}}))
	var (
		wg  sync.WaitGroup
		got [3][]string
	)
	for i, prefix := range []string{"a", "a", "b"} {
		other := connect(t, c.server.Replica(t), c.secret)
		wg.Go(func() { got[i] = other.bring(manyDomains(prefix, 200)...) })
	}
	wg.Wait()
	created := slices.DeleteFunc(slices.Concat(got[:]...), func(outcome string) bool { return outcome != "CREATED" })
	listed := must(c.ListDomains(c.ctx, &pb.ListDomainsRequest{Parent: acme, PageSize: 1000})).GetDomains()
	onSite := must(c.GetSite(c.ctx, &pb.GetSiteRequest{Name: acmeWeb})).GetDomainCount()
	equal(t, []int{len(created), len(listed), int(c.domainCount(acme)), int(onSite)}, []int{350, 350, 350, 350})
}

func TestImportStopsAtAFullStoreAndGoesOnOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	const each = 100
	full := storetest.WithQuota(t, 4<<20)
	full.AddTenant(t, "acme")
	secret := must(admin.MintOperatorToken(t.Context(), full.Store, "operator"))
	c := connect(t, admintest.New(t, admintest.Over(t, full.Store)), secret)

	var (
		req   *pb.ImportEntriesRequest
		err   error
		calls int
	)
	// etcd learns its size when it commits to disk, which it does every so often.
	for deadline := time.Now().Add(time.Minute); err == nil && time.Now().Before(deadline); calls++ {
		req = &pb.ImportEntriesRequest{Entries: manyDomains(fmt.Sprintf("n%d-", calls), each)}
		_, err = c.importing(req)
		// Most of what fills it is history, which can be freed.
		if _, err := full.Etcd.Put(t.Context(), "ballast", strings.Repeat("x", 512<<10)); !errors.Is(err, rpctypes.ErrNoSpace) {
			check(err)
		}
	}
	fails(t, err, codes.ResourceExhausted, "STORE_FULL", "out of space")
	listed := func() (n int) {
		list := &pb.ListDomainsRequest{Parent: acme, PageSize: 1000}
		for more := true; more; more = list.GetPageToken() != "" {
			page := must(c.ListDomains(c.ctx, list))
			n, list.PageToken = n+len(page.GetDomains()), page.GetNextPageToken()
		}
		return n
	}
	equal(t, listed(), int(c.domainCount(acme)))

	full.Shrink(t)
	must(full.Etcd.AlarmDisarm(t.Context(), new(clientv3.AlarmMember)))
	must(c.importing(req))
	equal(t, []int{listed(), int(c.domainCount(acme))}, []int{calls * each, calls * each})
}

func TestImportPassesADamagedRecord(t *testing.T) {
	t.Parallel()
	c := start(t)
	c.server.Store.PutRaw(t, storetest.ServingKey(model.Key{Kind: model.KindDomain, ID: "www.a1.com"}), "junk")
	equal(t, c.bring(manyDomains("a", 3)...), []string{"CREATED", "INTERNAL", "CREATED"})
}
