package admin_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// heavySites returns a function that gives another version of a site of about 120 KiB each time.
func heavySites(tb testing.TB) func() *pb.Site {
	tb.Helper()
	trust, version := new(pb.OriginTls), 0
	for len(trust.GetCaPem()) < 60<<10 {
		trust.CaPem += pairFor(tb, "ca.example.net").ChainPEM
	}
	return func() *pb.Site {
		version++
		s := routed(fmt.Sprintf("https://v%d.example.net", version), 1)
		s.Config.Origins["app"].Tls = trust
		s.Config.Origins["spare"] = &pb.Origin{Url: "https://spare.example.net", Tls: trust}
		return s
	}
}

// writtenSince returns the bytes of all the keys and values that etcd was given after a revision.
func (c *client) writtenSince(revision int64) (bytes int) {
	for r, last := revision+1, c.revision(); r <= last; r++ {
		for _, kv := range must(c.server.Store.Etcd.Get(c.tb.Context(), "/", clientv3.WithPrefix(), clientv3.WithRev(r), clientv3.WithMinModRev(r))).Kvs {
			bytes += len(kv.GetKey()) + len(kv.GetValue())
		}
	}
	return bytes
}

func TestTheDefaultRatesBoundWhatATenantPutsInEtcd(t *testing.T) {
	t.Parallel()
	var clock admintest.Clock
	operator := start(t, clock.Attach)
	tenant, neighbour, heavy := operator.asTenant(acme), operator.asTenant(globex), heavySites(t)
	before := operator.revision()
	for elapsed, edits := time.Duration(0), 0; elapsed < time.Minute && edits < 100; edits++ {
		if _, err := tenant.editSite(heavy()); err != nil {
			wait := exhausted(t, err, "RATE_LIMITED", "write_bytes_per_minute")
			must(neighbour.editTenant(&pb.Tenant{Name: globex, DisplayName: fmt.Sprint(edits)}))
			clock.Advance(wait)
			elapsed += wait
		}
	}
	// The first minute has the allowance that was there at the start, and what comes back.
	allowed := 2 * int(quota.Defaults().GetWriteBytesPerMinute())
	if got := operator.writtenSince(before); got < allowed*9/10 || got > allowed*11/10 {
		t.Errorf("etcd was given %d bytes in a minute, want about %d", got, allowed)
	}
}

func TestLargeCallsUseUpTheRateOfCallsEvenIfTheyWriteNothing(t *testing.T) {
	t.Parallel()
	operator := start(t, new(admintest.Clock).Attach)
	operator.limit("calls-per-minute=100")
	tenant, heavy := operator.asTenant(acme), heavySites(t)
	tenant.acme() // which tells the server of the limit
	var err error
	calls := 0
	for ; err == nil; calls++ {
		_, err = tenant.UpdateSite(tenant.ctx, &pb.UpdateSiteRequest{Site: heavy(), ValidateOnly: true})
	}
	exhausted(t, err, "RATE_LIMITED", "calls_per_minute")
	equal(t, calls, 8) // seven of 15 each, and the refusal
}

func TestATenantsEventsAreBoundedAndPushOutNoOthers(t *testing.T) {
	t.Parallel()
	var clock admintest.Clock
	operator := start(t, clock.Attach)
	operator.limit("event-bytes-per-day=64KiB")
	tenant := operator.asTenant(acme)
	must(operator.addDomain(globex, "www.example.org", vouchedOn(globexWeb)))
	history, cursor := operator.eventsAfter(""), operator.now()

	long := strings.Repeat(strings.Repeat("x", 60)+".", 3) + "example.com"
	var err error
	added := 0
	for ; err == nil && added < 400; added++ {
		_, err = tenant.addDomain(acme, fmt.Sprint("d", added, ".", long), &pb.Domain{Site: acmeWeb})
	}
	wait := exhausted(t, err, "RATE_LIMITED", "event_bytes_per_day")
	if added < 160 || added > 64<<10/len(long) {
		t.Errorf("%d long names fitted in 64 KiB of events", added)
	}
	clock.Advance(wait)
	must(tenant.addDomain(acme, "later.example.com", &pb.Domain{Site: acmeWeb}))

	keep := store.DefaultRetention
	keep.EventBytes = 1
	check(eventlog.Trim(t.Context(), operator.server.Store.Store, time.Now().Add(keep.EventsFor-time.Hour), keep))
	equal(t, operator.eventsAfter("")[:len(history)], history)
	must(operator.listEvents(&pb.ListEventsRequest{Parent: globex, After: cursor}))

	check(eventlog.Trim(t.Context(), operator.server.Store.Store, time.Now().Add(keep.EventsFor+time.Hour), keep))
	fails(t, errOf(operator.listEvents(&pb.ListEventsRequest{Parent: globex, After: cursor})), codes.OutOfRange, "CURSOR_EXPIRED")
}

func TestTenantsCannotFillEtcdSoThePlatformCanAlwaysSuspendThem(t *testing.T) {
	t.Parallel()
	var clock admintest.Clock
	f := storetest.WithQuota(t, 24<<20)
	server := (&admintest.Server{Store: f}).Replica(t, clock.Attach, func(c *admin.Config) { c.Space = f.Space })
	operator := connect(t, server, must(admin.MintOperatorToken(t.Context(), f.Store, "")))
	must(operator.CreateTenant(operator.ctx, &pb.CreateTenantRequest{TenantId: "acme"}))
	must(operator.CreateSite(operator.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "web", Site: site("https://app.example.net")}))
	tenant, platform, heavy := operator.asTenant(acme), operator.asProvisioner(), heavySites(t)

	var err error
	for err == nil {
		clock.Advance(time.Minute)
		_, err = tenant.editSite(heavy())
		// etcd counts a write once it has flushed it, which hashing makes it do.
		must(etcdserverpb.NewMaintenanceClient(f.Etcd.ActiveConnection()).Hash(t.Context(), new(etcdserverpb.HashRequest)))
	}
	fails(t, err, codes.ResourceExhausted, "STORE_FULL", "keeps the rest for the operator")
	equal(t, status.Code(errOf(platform.editSite(heavy()))), codes.ResourceExhausted)
	must(platform.editTenant(&pb.Tenant{Name: acme, Suspended: true}))
	must(operator.editTenant(&pb.Tenant{Name: acme}, "suspended"))
	must(operator.editSite(webAt("https://app.example.net")))

	f.Shrink(t)
	clock.Advance(time.Second)
	must(tenant.editSite(heavy()))
}
