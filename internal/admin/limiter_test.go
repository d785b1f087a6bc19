package admin_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/store"
)

// A countingKV counts the transactions that reach etcd, with which every call starts.
type countingKV struct {
	clientv3.KV
	requests atomic.Int64
	before   atomic.Pointer[func()] // called, if set, ahead of each
}

func (kv *countingKV) Txn(ctx context.Context) clientv3.Txn {
	kv.requests.Add(1)
	if before := kv.before.Load(); before != nil {
		(*before)()
	}
	return kv.KV.Txn(ctx)
}

// A limited is a second server, with its clock stopped and its use of etcd counted.
type limited struct {
	*admintest.Server
	clock   admintest.Clock
	etcd    countingKV
	metrics *telemetry.Metrics
}

func limitedReplica(operator *client) *limited {
	f := operator.server.Store
	l := &limited{etcd: countingKV{KV: f.Etcd}, metrics: telemetry.NewMetrics()}
	l.Server = operator.server.Replica(operator.tb, l.clock.Attach, func(c *admin.Config) {
		c.Store, c.Meter = store.New(&clientv3.Client{KV: &l.etcd}, store.DefaultPrefix, f.Keyring()), l.metrics.Meter
	})
	return l
}

func (l *limited) sparesEtcd(tb testing.TB, fn func()) {
	tb.Helper()
	before := l.etcd.requests.Load()
	fn()
	if n := l.etcd.requests.Load() - before; n > 0 || before == 0 {
		tb.Errorf("etcd got %d requests, after %d", n, before)
	}
}

func (l *limited) scrape() string {
	w := httptest.NewRecorder()
	l.metrics.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func TestTheWriteRateIsExactAcrossServers(t *testing.T) {
	operator := start(t)
	operator.limit("writes-per-minute=12")
	secret := operator.asTenant(acme).secret
	a, b := limitedReplica(operator), limitedReplica(operator)
	clients := []*client{connect(t, a.Server, secret), connect(t, b.Server, secret)}
	var serial atomic.Int32
	write := func(c *client, _ int32) error { return c.addBatch(fmt.Sprint("d", serial.Add(1)), 2) }
	advance := func(d time.Duration) {
		a.clock.Advance(d)
		b.clock.Advance(d)
	}

	c := clients[0]
	dryRun := &pb.UpdateSiteRequest{Site: webAt("https://two.example.net"), ValidateOnly: true}
	must(c.UpdateSite(c.ctx, dryRun))
	must(c.editSite(c.webSite()))
	fails(t, c.rest("DELETE /v1/"+shop, "").err(), codes.NotFound, "NOT_FOUND")
	equal(t, race(t, clients, 40, "RATE_LIMITED", "writes_per_minute", write), 12)

	_ = write(c, 0) // in case the race has left this server nothing to refuse
	a.sparesEtcd(t, func() {
		equal(t, exhausted(t, write(c, 0), "RATE_LIMITED", "writes_per_minute"), 5*time.Second)
		resp := c.rest("DELETE /v1/"+shop, "")
		equal(t, []any{resp.code, resp.header.Get("Retry-After")}, []any{429, "5"})
		contains(t, resp.body, "writes, of 12 a minute; try again in 5s")
	})
	must(c.UpdateSite(c.ctx, dryRun))
	check(write(connect(t, a.Server, operator.asProvisioner().secret), 0))

	advance(15 * time.Second)
	equal(t, race(t, clients, 20, "RATE_LIMITED", "writes_per_minute", write), 3)
	operator.limit("writes-per-minute=unlimited")
	advance(time.Second)
	equal(t, race(t, clients, 20, "", "", write), 20)
}

func TestEveryCallOfATenantCountsWhateverComesOfIt(t *testing.T) {
	operator := start(t)
	operator.limit("calls-per-minute=6")
	l := limitedReplica(operator)
	c, other := connect(t, l.Server, operator.asTenant(acme).secret), connect(t, l.Server, operator.asTenant(acme).secret)
	c.acme() // which tells the server of the limit
	l.clock.Advance(time.Minute)

	c.acme()
	other.acme()
	check(c.wait(someChange, nil))
	check(c.rest("DELETE /v1/tokens/self?validate_only=true", "").err())
	fails(t, errOf(c.domain(shop)), codes.NotFound, "NOT_FOUND")
	fails(t, c.rest("POST /v1/tokens", "{").err(), codes.InvalidArgument, "MALFORMED_REQUEST")
	l.sparesEtcd(t, func() {
		err := errOf(other.domain(shop))
		equal(t, exhausted(t, err, "RATE_LIMITED", "calls_per_minute"), 10*time.Second)
		violation := detail[*errdetails.QuotaFailure](err).GetViolations()[0]
		equal(t, []any{violation.GetSubject(), violation.GetQuotaValue()}, []any{acme, int64(6)})
		equal(t, c.rest("GET /v1/"+acme, "").header.Get("Retry-After"), "10")
	})
	contains(t, l.scrape(), `shingle_admin_refusals_total{limit="calls_per_minute",reason="RATE_LIMITED"} 2`)

	must(connect(t, l.Server, operator.asTenant(globex).secret).self())
	l.clock.Advance(10 * time.Second)
	c.acme()
}

func TestCallsWithNoGoodTokenAreLimitedAndHoldUpNoKnownOne(t *testing.T) {
	operator := start(t)
	l := limitedReplica(operator)
	known, unknown := connect(t, l.Server, operator.secret), connect(t, l.Server, operator.asTenant(acme).secret)
	revoked := connect(t, l.Server, operator.asTenant(acme).secret)
	known.acme()
	check(revoked.rest("DELETE /v1/tokens/self", "").err())
	fails(t, errOf(revoked.self()), codes.Unauthenticated, "TOKEN_INVALID")

	// One connection takes a request only once the last has been charged for.
	anonymous := connect(t, l.Server, "")
	for range 1200 {
		equal(t, anonymous.rest("GET /v1/tenants", "").code, http.StatusUnauthorized)
	}
	l.sparesEtcd(t, func() {
		for _, c := range []*client{anonymous, revoked, unknown} {
			exhausted(t, c.rest("GET /v1/tenants", "").err(), "RATE_LIMITED", "failures_per_minute")
			exhausted(t, errOf(c.self()), "RATE_LIMITED", "failures_per_minute")
		}
	})
	equal(t, anonymous.rest("GET /healthz", "").code, http.StatusOK)
	known.acme()
	l.clock.Advance(50 * time.Millisecond)
	unknown.acme()
}

func TestATenantsWaitsAreBounded(t *testing.T) {
	waiting, release := make(chan struct{}), make(chan struct{})
	operator := start(t, waiterFunc(func(context.Context) error {
		select {
		case waiting <- struct{}{}:
		case <-release:
		}
		<-release
		return nil
	}).attach)
	tenant := operator.asTenant(acme)
	var group sync.WaitGroup
	hold := func(c *client) {
		group.Go(func() { equal(t, c.wait(someChange, nil), nil) })
		<-waiting
	}
	for range 100 {
		hold(tenant)
	}
	exhausted(t, tenant.wait(someChange, nil), "RATE_LIMITED", "concurrent_waits")
	exhausted(t, operator.asTenant(acme).rest("GET /v1/changes:status?change_token="+someChange, "").err(), "RATE_LIMITED", "concurrent_waits")
	tenant.acme()
	hold(operator)
	close(release)
	group.Wait()
}

func TestATenantsCallsInProgressAreBounded(t *testing.T) {
	operator := start(t)
	l := limitedReplica(operator)
	tenant, other := connect(t, l.Server, operator.asTenant(acme).secret), connect(t, l.Server, operator.asTenant(globex).secret)
	for _, c := range []*client{tenant, other} {
		check(c.rest("GET /v1/tokens/self", "").err())
	}
	stuck, release := make(chan struct{}), make(chan struct{})
	stall := func() {
		select {
		case stuck <- struct{}{}:
		case <-release:
		}
		<-release
	}
	l.etcd.before.Store(&stall)
	var group sync.WaitGroup
	for _, c := range append(slices.Repeat([]*client{tenant}, 100), other) {
		group.Go(func() { equal(t, errOf(c.self()), nil) })
		<-stuck
	}
	exhausted(t, errOf(tenant.self()), "RATE_LIMITED", "concurrent_calls")
	close(release)
	group.Wait()
}

// Neither request sends the body that it announces, so the answer cannot wait for it.
func TestOversizedInputIsRefusedBeforeItIsRead(t *testing.T) {
	c := start(t)
	conn := must(net.Dial("tcp", c.server.Addr))
	defer conn.Close()
	fmt.Fprintf(conn, "POST /v1/tenants HTTP/1.1\r\nHost: api\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n", c.secret, 4<<20+1)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(err)
	defer resp.Body.Close()
	equal(t, resp.StatusCode, http.StatusRequestEntityTooLarge)
	contains(t, string(must(io.ReadAll(resp.Body))), "over the limit of 4 MiB")

	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	transport := &http.Transport{Protocols: &protocols}
	defer transport.CloseIdleConnections()
	rest, sender := io.Pipe()
	defer sender.Close()
	const header = "\x00\x00\x40\x00\x01" // of a message of 4 MiB and one byte
	req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+c.server.Addr+pb.TenantService_CreateTenant_FullMethodName,
		struct {
			io.Reader
			io.Closer
		}{io.MultiReader(strings.NewReader(header), rest), rest}))
	req.Header.Set("Content-Type", "application/grpc")
	req.Header.Set("Authorization", "Bearer "+c.secret)
	reply, err := transport.RoundTrip(req)
	check(err)
	defer reply.Body.Close()
	must(io.ReadAll(reply.Body))
	equal(t, reply.Trailer.Get("Grpc-Status"), fmt.Sprint(int(codes.ResourceExhausted)))
	contains(t, reply.Trailer.Get("Grpc-Message"), "over the limit of 4 MiB")
}
