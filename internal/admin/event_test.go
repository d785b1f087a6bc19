package admin_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
)

const everyTenant = "tenants/-"

func (c *client) listEvents(req *pb.ListEventsRequest) (*pb.ListEventsResponse, error) {
	return pb.NewEventServiceClient(c.conn).ListEvents(c.ctx, req)
}

func (c *client) now() string {
	return must(c.listEvents(&pb.ListEventsRequest{Parent: everyTenant, After: "now"})).GetCursor()
}

// events pages through all that req asks for.
func (c *client) events(req *pb.ListEventsRequest) (events []*pb.Event) {
	for {
		page := must(c.listEvents(req))
		events, req.PageToken = append(events, page.GetEvents()...), page.GetNextPageToken()
		if req.GetPageToken() == "" {
			return events
		}
	}
}

func (c *client) eventsAfter(cursor string) []*pb.Event {
	return c.events(&pb.ListEventsRequest{Parent: everyTenant, After: cursor, PageSize: 3})
}

// story returns events, each as a line.
func story(events []*pb.Event) (lines []string) {
	for _, e := range events {
		line := fmt.Sprint(e.GetAction(), " ", strings.Join(e.GetResources(), ","), " ", strings.Join(e.GetChangedFields(), ","))
		if e.GetSiteVersion() != 0 {
			line += fmt.Sprint(" v", e.GetSiteVersion())
		}
		lines = append(lines, strings.Join(strings.Fields(line+" "+e.GetCounterpart()), " "))
	}
	return lines
}

func (c *client) tokenName() string {
	return must(c.GetToken(c.ctx, &pb.GetTokenRequest{Name: "tokens/self"})).GetName()
}

type watch struct {
	grpc.ServerStreamingClient[pb.WatchEventsResponse]
	cursor string
}

// watch returns a stream whose first response has come, and that response's events.
func (c *client) watch(ctx context.Context, after string) (*watch, []*pb.Event, error) {
	w := &watch{ServerStreamingClient: must(pb.NewEventServiceClient(c.conn).WatchEvents(ctx, &pb.WatchEventsRequest{Parent: everyTenant, After: after}))}
	first, err := w.Recv()
	w.cursor = first.GetCursor()
	return w, first.GetEvents(), err
}

func (c *client) watchFromNow() *watch {
	w, _, err := c.watch(c.ctx, "now")
	check(err)
	return w
}

// take returns at least n events, or those before an error.
func (w *watch) take(n int) (events []*pb.Event, err error) {
	for len(events) < n {
		resp, err := w.Recv()
		if err != nil {
			return events, err
		}
		events, w.cursor = append(events, resp.GetEvents()...), resp.GetCursor()
	}
	return events, nil
}

func TestEveryWriteLeavesAnEventOfWhoChangedWhat(t *testing.T) {
	c := start(t)
	from, pair := c.now(), pairFor(t, "shop.example.com")
	must(c.CreateTenant(c.ctx, &pb.CreateTenantRequest{TenantId: "new"}))
	must(c.editTenant(&pb.Tenant{Name: "tenants/new", DisplayName: "New", Metadata: map[string]string{"plan": "hidden-value"}}))
	must(c.editSite(webAt("https://hidden-value.example.net")))
	must(c.editSite(webAt("https://hidden-value.example.net")))
	c.server.Judge(t, "acme", "web", &model.Rejection{Reason: "hidden-value"})
	must(c.RollbackSite(c.ctx, &pb.RollbackSiteRequest{Name: acmeWeb}))
	must(c.CreateDomain(c.ctx, &pb.CreateDomainRequest{Parent: acme, DomainId: "dry.example.com", Domain: vouchedOn(acmeWeb), ValidateOnly: true}))
	must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	must(c.editDomain(&pb.Domain{Name: shop, Vouched: true, CertificateUpload: upload(pair)}))
	c.server.RejectDomain(t, "shop.example.com", &model.Rejection{Reason: "hidden-value"})
	token := must(c.CreateToken(c.ctx, &pb.CreateTokenRequest{Token: &pb.Token{Role: pb.Token_TENANT, Tenant: acme}}))
	must(c.DeleteToken(c.ctx, &pb.DeleteTokenRequest{Name: token.GetName()}))
	must(c.DeleteSite(c.ctx, &pb.DeleteSiteRequest{Name: globexWeb}))
	must(c.DeleteTenant(c.ctx, &pb.DeleteTenantRequest{Name: globex}))

	events := c.eventsAfter(from)
	equal(t, story(events), []string{
		"CREATED tenants/new",
		"UPDATED tenants/new display_name,metadata",
		"UPDATED " + acmeWeb + " config.origins v2",
		"REJECTED " + acmeWeb + " v2",
		"UPDATED " + acmeWeb + " config.origins v3",
		"CREATED " + shop,
		"UPDATED " + shop + " vouched,certificate,proof",
		"WENT_LIVE " + shop,
		"REJECTED " + shop,
		"CREATED " + token.GetName(),
		"DELETED " + token.GetName(),
		"DELETED " + globexWeb + " v1",
		"DELETED " + globex,
	})
	equal(t, events[0].GetResourceUids(), []string{must(c.GetTenant(c.ctx, &pb.GetTenantRequest{Name: "tenants/new"})).GetUid()})
	equal(t, events[3].GetResourceUids(), []string{must(c.GetSite(c.ctx, &pb.GetSiteRequest{Name: acmeWeb})).GetUid()})
	self := c.tokenName()
	for _, e := range events {
		equal(t, e.GetAuthor(), map[bool]string{true: "shingle", false: self}[e.GetAction() == pb.Event_REJECTED])
	}
	for key, value := range c.server.Store.Dump(t) {
		for _, secret := range []string{"hidden-value", token.GetSecret(), strings.Split(pair.KeyPEM, "\n")[1]} {
			if strings.HasPrefix(key, "event/") && strings.Contains(value, secret) {
				t.Errorf("%s holds %q", key, secret)
			}
		}
	}

	for resource, want := range map[string]int{acme: 0, "tenants/new": 2, acmeWeb: 3, "tenants/-/domains/SHOP.example.com": 4, globex + "/domains/shop.example.com": 0, token.GetName(): 2} {
		equal(t, len(c.events(&pb.ListEventsRequest{Parent: everyTenant, After: from, Resource: resource})), want)
	}
	equal(t, story(c.events(&pb.ListEventsRequest{Parent: globex, After: from})), story(events[11:]))
	equal(t, story(c.eventsAfter(events[10].GetCursor())), story(events[11:]))
	invalid(t, errOf(c.listEvents(&pb.ListEventsRequest{Parent: acme, After: "yesterday", Resource: "acme/web", PageToken: "x"})), "after", "resource", "page_token")
}

func TestTheLargestBatchIsOneEvent(t *testing.T) {
	c := start(t)
	batch := &pb.BatchCreateDomainsRequest{Parent: acme}
	var want []string
	for i := range store.MaxBatch {
		id, host := fmt.Sprint("s", i), fmt.Sprintf("www.d%d.example.com", i)
		s := must(c.CreateSite(c.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: id, Site: site("https://app.example.net")}))
		batch.Requests = append(batch.Requests, &pb.CreateDomainRequest{DomainId: host, Domain: &pb.Domain{Site: s.GetName(), CertificateUpload: chained(t, host)}})
		want = append(want, acme+"/domains/"+host)
	}
	from := c.now()
	var uids []string
	for _, d := range must(c.BatchCreateDomains(c.ctx, batch)).GetDomains() {
		uids = append(uids, d.GetUid())
	}
	events := c.eventsAfter(from)
	equal(t, story(events), []string{"CREATED " + strings.Join(want, ",")})
	equal(t, events[0].GetResourceUids(), uids)
}

// A heldLog is an etcd that holds reads of events until two overlap, and notes if three do.
type heldLog struct {
	clientv3.KV
	reading atomic.Int32
	crowded atomic.Bool
	paired  chan struct{}
	pair    sync.Once
}

func (l *heldLog) Do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	if strings.Contains(string(op.KeyBytes()), "/event/") {
		defer l.reading.Add(-1)
		switch l.reading.Add(1) {
		case 1:
		case 2:
			l.pair.Do(func() { close(l.paired) })
		default:
			l.crowded.Store(true)
		}
		select {
		case <-l.paired:
		case <-ctx.Done():
		}
	}
	return l.KV.Do(ctx, op)
}

func TestListsReadTheLogTwoAtATime(t *testing.T) {
	first := start(t)
	f := first.server.Store
	log := &heldLog{KV: f.Etcd.KV, paired: make(chan struct{})}
	c := connect(t, first.server.Replica(t, func(c *admin.Config) {
		c.Store = store.New(&clientv3.Client{KV: log, Watcher: f.Etcd.Watcher}, store.DefaultPrefix, f.Keyring())
	}), first.secret)
	var group errgroup.Group
	for range 8 {
		group.Go(func() error { return errOf(c.listEvents(&pb.ListEventsRequest{Parent: acme})) })
	}
	check(group.Wait())
	equal(t, log.crowded.Load(), false)
}

func TestATenantSeesOnlyItsOwnEvents(t *testing.T) {
	operator := start(t)
	must(operator.DeleteTenant(operator.ctx, &pb.DeleteTenantRequest{Name: acme, Force: true}))
	must(operator.CreateTenant(operator.ctx, &pb.CreateTenantRequest{TenantId: "acme"}))
	tenant, platform := operator.asTenant(acme), operator.asProvisioner()
	must(tenant.CreateSite(tenant.ctx, &pb.CreateSiteRequest{Parent: acme, SiteId: "web", Site: site("https://app.example.net")}))

	events := tenant.eventsAfter("")
	equal(t, story(events), []string{"CREATED " + acme, "CREATED " + tenant.tokenName(), "CREATED " + acmeWeb + " v1"})
	equal(t, []string{events[0].GetAuthor(), events[2].GetAuthor()}, []string{"platform", tenant.tokenName()})
	_, watched, err := tenant.watch(tenant.ctx, "")
	check(err)
	equal(t, watched, events)

	own := &pb.ListEventsRequest{Parent: everyTenant, Resource: platform.tokenName()}
	equal(t, []int{len(operator.events(own)), len(platform.events(own)), len(tenant.events(own))}, []int{1, 0, 0})
	equal(t, len(platform.events(&pb.ListEventsRequest{Parent: acme, Resource: acme})), 3)
}

func TestAStreamResumesOnAnotherServerAndASlowOneHoldsUpNobody(t *testing.T) {
	const writes, each = 40, 50 // more than is kept in memory, or fits in the slow one's buffers
	c := start(t)
	other := connect(t, c.server.Replica(t), c.secret)
	slow, quick := connect(t, c.server, c.secret).watchFromNow(), c.watchFromNow()
	var want []string
	for i := range writes {
		c.server.Store.Write(t, func(tx *store.Tx) error {
			for j := range each {
				name := fmt.Sprint(i, "-", j, strings.Repeat("x", 500))
				tx.Record(&model.Event{Action: pb.Event_CREATED, Resources: []string{name}, Detail: name[:6]})
				want = append(want, "CREATED "+name)
			}
			return nil
		})
		equal(t, story(must(quick.take(each))), want[i*each:])
	}
	first := must(slow.take(1))
	resumed, second, err := other.watch(other.ctx, slow.cursor)
	check(err)
	rest := slices.Concat(second, must(resumed.take(len(want)-len(first)-len(second))))
	equal(t, story(append(first, rest...)), want)
	equal(t, must(slow.take(len(rest))), rest)
}

func TestAStreamEndsWithItsToken(t *testing.T) {
	operator := start(t)
	revoked, orphaned := operator.asTenant(acme), operator.asTenant(globex)
	watches := []*watch{revoked.watchFromNow(), orphaned.watchFromNow()}
	other := connect(t, operator.server.Replica(t), operator.secret)
	must(other.DeleteToken(other.ctx, &pb.DeleteTokenRequest{Name: revoked.tokenName()}))
	must(other.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	must(other.DeleteTenant(other.ctx, &pb.DeleteTenantRequest{Name: globex, Force: true}))
	for _, w := range watches {
		events, err := w.take(10)
		fails(t, err, codes.Unauthenticated, "TOKEN_INVALID")
		if got := strings.Join(story(events), "\n"); strings.Contains(got, shop) {
			t.Errorf("a revoked token was told %q", got)
		}
	}
}

func TestACursorFromBeforeAGapIsRefused(t *testing.T) {
	c := start(t)
	old := c.now()
	for range 200 {
		c.server.Store.Write(t, func(tx *store.Tx) error { tx.Record(&model.Event{Resources: []string{"x"}}); return nil })
	}
	check(eventlog.Trim(t.Context(), c.server.Store.Store, time.Now(), store.Retention{EventBytes: 1}))
	fails(t, errOf(c.listEvents(&pb.ListEventsRequest{Parent: acme, After: old})), codes.OutOfRange, "CURSOR_EXPIRED", "trimmed", "start again")
	_, _, err := c.watch(c.ctx, old)
	fails(t, err, codes.OutOfRange, "CURSOR_EXPIRED", "trimmed")

	w := c.watchFromNow()
	must(c.server.Store.Adopt(t.Context()))
	must(c.addDomain(acme, "shop.example.com", vouchedOn(acmeWeb)))
	fails(t, errOf(w.take(1)), codes.OutOfRange, "CURSOR_EXPIRED", "restored")
}

func TestATenantsStreamsAreBoundedApartFromItsCalls(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	for range 10 {
		c.watchFromNow()
	}
	_, _, err := c.watch(c.ctx, "now")
	fails(t, err, codes.ResourceExhausted, "RATE_LIMITED", "10 event streams")
	equal(t, c.rest("GET /v1/tenants/-/events:watch", "").code, http.StatusTooManyRequests)
	c.now()
	operator.asTenant(globex).watchFromNow()
}

func TestEventsAreStreamedOverREST(t *testing.T) {
	operator := start(t)
	c := operator.asTenant(acme)
	equal(t, c.rest("GET /v1/tenants/globex/events:watch", "").code, http.StatusForbidden)
	fails(t, c.rest("GET /v1/tenants/acme/events:watch?since=now", "").err(), codes.InvalidArgument, "MALFORMED_REQUEST", "since")
	equal(t, len(c.rest("GET /v1/tenants/acme/events?page_size=2", "").object()["events"].([]any)), 2)

	req := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+c.server.Addr+"/v1/tenants/acme/events:watch?after=now", nil))
	req.Header.Set("Authorization", "Bearer "+c.secret)
	resp, err := c.web.Do(req)
	check(err)
	defer resp.Body.Close()
	lines := bufio.NewReader(resp.Body)
	next := func() (line struct{ Result, Error json.RawMessage }) {
		check(json.Unmarshal(must(lines.ReadBytes('\n')), &line))
		return line
	}
	contains(t, string(next().Result), "cursor")
	must(c.addDomain(acme, "shop.example.com", &pb.Domain{Site: acmeWeb}))
	got := new(pb.WatchEventsResponse)
	for len(got.GetEvents()) == 0 {
		check(protojson.Unmarshal(next().Result, got))
	}
	equal(t, story(got.GetEvents()), []string{"CREATED " + shop})
	must(c.DeleteToken(c.ctx, &pb.DeleteTokenRequest{Name: "tokens/self"}))
	line := next()
	for line.Error == nil {
		line = next()
	}
	contains(t, string(line.Error), "TOKEN_INVALID")
}

func TestEventsComeNewestFirstAcrossSegmentsAndUpToATrim(t *testing.T) {
	t.Parallel()
	c := start(t)
	for i := range 3 * store.SegmentSpan {
		if i%5 > 0 {
			c.server.Store.PutRaw(t, "cluster/knock/filler", "")
			continue
		}
		must(c.addDomain(acme, fmt.Sprintf("d%d.example.com", i), certified(t, acmeWeb, fmt.Sprintf("d%d.example.com", i))))
	}
	kept := make(map[int]bool)
	for _, limit := range []int64{1 << 30, 7000, 0} {
		check(eventlog.Trim(t.Context(), c.server.Store.Store, time.Now(), store.Retention{EventBytes: limit}))
		forwards, back := c.events(&pb.ListEventsRequest{Parent: everyTenant}), c.events(&pb.ListEventsRequest{Parent: everyTenant, NewestFirst: true, PageSize: 7})
		slices.Reverse(back)
		equal(t, back, forwards)
		kept[len(back)] = true
	}
	equal(t, len(kept), 3)
	invalid(t, errOf(c.listEvents(&pb.ListEventsRequest{Parent: everyTenant, NewestFirst: true, After: "now"})), "after")
}
