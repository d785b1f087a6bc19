package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

func TestOrigins(t *testing.T) {
	r := newRig(t)
	for _, test := range []func(*rig){
		testProtocols, testGRPC, testFailover, testEjection, testEachURLIsVerified, testTimeoutsAndRetries, testNoCeiling,
	} {
		test(r)
	}
}

// A brokenOrigin takes connections and closes them, which fails a TLS handshake.
type brokenOrigin struct {
	url         string
	connections atomic.Int64
}

func newBrokenOrigin(t *testing.T) *brokenOrigin {
	t.Helper()
	o := new(brokenOrigin)
	o.url = "https://" + serveRaw(t, func(conn net.Conn) {
		o.connections.Add(1)
		conn.Close()
	})
	return o
}

// deadURL refuses connections. Its port stays taken, on another address, until the
// test ends, so no other server gets it.
func deadURL(t *testing.T) string {
	t.Helper()
	return strings.Replace(newOrigin(t, "dead").URL, "127.0.0.1", "127.0.0.2", 1)
}

// only checks that n requests are answered by each of those given, and by no other.
func (b *browser) only(n int, want ...string) {
	b.t.Helper()
	if got := b.tally(n, "POST /"); !slices.Equal(slices.Sorted(maps.Keys(got)), want) {
		b.t.Errorf("%s was answered by %v, want %v", b.sni, got, want)
	}
}

func testProtocols(r *rig) {
	t := r.t
	plain, secure := newOrigin(t, "plain"), newOrigin(t, "secure", r.issue("origin.test"))
	b := r.publish("protocols", `
origins:
  h1: {url: %[1]q}
  h2c: {url: %[1]q, protocol: http2}
  h1s: {url: %[2]q, protocol: http1, tls: {server_name: origin.test}}
  h2: {url: %[2]q, protocol: http2, tls: {server_name: origin.test}}
routes:
  - {match: {exact: /h1}, origin: h1}
  - {match: {exact: /h2c}, origin: h2c}
  - {match: {exact: /h2}, origin: h2}
  - {split: [{origin: h1s, weight: 1}], sticky: {}, retry: {on_reset: true}}
`, plain.URL, secure.URL)
	b.answers("plain", "GET /h1").has(t, "Saw-Version: HTTP/1.1")
	b.answers("plain", "GET /h2c").has(t, "Saw-Version: HTTP/2.0")
	b.answers("secure", "GET /h1s").has(t, "Saw-Version: HTTP/1.1")
	b.answers("secure", "GET /h2").has(t, "Saw-Version: HTTP/2.0")
	r.socket("protocols.acme.test")()
}

func testGRPC(r *rig) {
	t := r.t
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if err := grpc.SetTrailer(ctx, metadata.Pairs("last", "word")); err != nil {
			return nil, err
		}
		return next(ctx, req)
	}))
	checker := health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, checker)
	l := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	go server.Serve(l) //nolint:errcheck // It ends with the test.
	t.Cleanup(server.Stop)
	r.publish("rpc", "{origins: {app: {urls: [%q, 'http://%s'], protocol: http2}}, compression: true}", deadURL(t), l.Addr())

	conn := must(grpc.NewClient(r.addr, grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{ServerName: "rpc.acme.test", RootCAs: r.roots}))))(t)
	defer conn.Close()
	client := grpc_health_v1.NewHealthClient(conn)
	var trailer metadata.MD
	must(client.Check(patient(t), new(grpc_health_v1.HealthCheckRequest), grpc.Trailer(&trailer)))(t)
	if got := trailer.Get("last"); !slices.Equal(got, []string{"word"}) {
		t.Errorf("the trailer is %q", got)
	}
	if _, err := client.Check(patient(t), &grpc_health_v1.HealthCheckRequest{Service: "other"}); status.Code(err) != codes.NotFound {
		t.Errorf("the origin's NotFound came as %v", err)
	}
	stream := must(client.Watch(patient(t), new(grpc_health_v1.HealthCheckRequest)))(t)
	for _, want := range []grpc_health_v1.HealthCheckResponse_ServingStatus{grpc_health_v1.HealthCheckResponse_SERVING, grpc_health_v1.HealthCheckResponse_NOT_SERVING} {
		checker.SetServingStatus("", want)
		if got := must(stream.Recv())(t).GetStatus(); got != want {
			t.Errorf("the stream said %v, want %v", got, want)
		}
	}
}

func testFailover(r *rig) {
	t := r.t
	one, two, spare := newOrigin(t, "one"), newOrigin(t, "two"), newOrigin(t, "spare")
	b := r.publish("failover", "origins: {app: {urls: [%q, %q], backup_urls: [%q]}}", one.URL, two.URL, spare.URL)
	b.only(40, "one", "two")
	// Envoy's one connection ends with a response, so that none closes under a request.
	stop := func(o *origin) {
		o.draining.Store(true)
		eventually(t, o.label+" answers", func() bool { return b.ask("POST /").String() == o.label })
		check(t, o.Listener.Close())
	}
	stop(one)
	b.only(40, "two")
	stop(two)
	b.only(40, "spare")

	// Most of the addresses are dead from the start.
	r.publish("most", "origins: {app: {urls: [%q, %q, %q]}}", deadURL(t), deadURL(t), spare.URL).only(40, "spare")
	upload := r.publish("upload", "origins: {app: {url: %q, backup_urls: [%q]}}", deadURL(t), spare.URL)
	if got := must(upload.do(http.MethodPut, upload.sni, bytes.NewReader(make([]byte, 1<<20))))(t); got.String() != "spare" {
		t.Errorf("an upload got %s", got)
	}
	r.publish("all", "origins: {app: {url: %q, backup_urls: [%q]}}", deadURL(t), deadURL(t)).only(10, "503")
}

func testEjection(r *rig) {
	t := r.t
	const file = "origins: {app: {urls: [%q, %q, %q], tls: {server_name: origin.test}}}"
	pair := r.issue("origin.test")
	broken, one, two := newBrokenOrigin(t), newOrigin(t, "one", pair), newOrigin(t, "two", pair)
	b := r.publish("eject", file, broken.url, one.URL, two.URL)
	b.only(200, "one", "two")
	// It would be about 100 without ejection. On a slow machine it is let back now and then.
	if n := broken.connections.Load(); n < 3 || n > 30 {
		t.Errorf("the broken address was tried %d times", n)
	}

	// Neither a site's errors nor its short timeouts cost its neighbours an address.
	hasty := r.publish("hasty", file+"\nroutes: [{origin: app, timeout: 100ms}]", broken.url, one.URL, two.URL)
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() { hasty.ask("GET /", "Do-one: hang") })
	}
	group.Wait()
	if got := b.tally(40, "GET /", "Do-one: 503"); got["503"] < 10 {
		t.Errorf("an address that answers 503 was left out: %v", got)
	}
	b.only(20, "one", "two")
}

func testEachURLIsVerified(r *rig) {
	t := r.t
	at := func(name string, o *origin) string { return strings.Replace(o.URL, "127.0.0.1", name, 1) }
	one, two := newOrigin(t, "one", r.issue("one.localhost")), newOrigin(t, "two", r.issue("two.localhost"))
	impostor := newOrigin(t, "impostor", r.issue("one.localhost"))
	b := r.publish("verify", "origins: {app: {urls: [%q, %q, %q]}}\nroutes: [{origin: app, rewrite: {host_from_url: true}}]",
		at("one.localhost", one), at("two.localhost", two), at("three.localhost", impostor))
	b.only(30, "one", "two")
	for range 10 {
		got := b.ask("GET /")
		name := got.String() + ".localhost"
		got.has(t, "Saw-Sni: "+name, "Saw-Host: "+strings.TrimPrefix(at(name, map[string]*origin{"one": one, "two": two}[got.String()]), "https://"))
	}
}

func testTimeoutsAndRetries(r *rig) {
	t := r.t
	first, spare := newOrigin(t, "first"), newOrigin(t, "spare")
	b := r.publish("retry", `
origins:
  app: {url: %[1]q, backup_urls: [%[2]q]}
  alone: {url: %[1]q}
  dead: {url: %[3]q, backup_urls: [%[2]q]}
routes:
  - {match: {exact: /timeout}, origin: alone, timeout: 50ms}
  - {match: {exact: /idle}, origin: alone, idle_timeout: 50ms}
  - {match: {exact: /thrice}, origin: alone, retry: {attempts: 3, on_statuses: [502]}}
  - {match: {exact: /status}, origin: app, retry: {attempts: 2, on_statuses: [502]}}
  - {match: {exact: /reset}, origin: app, retry: {attempts: 2, on_reset: true}}
  - {match: {exact: /slow}, origin: app, retry: {attempts: 2, per_try_timeout: 2s}}
  - {match: {exact: /never}, origin: dead, retry: {attempts: 1}}
  - origin: app
`, first.URL, spare.URL, deadURL(t))
	for _, c := range []struct {
		path, task, want string
		tries            int64
	}{
		{"/", "502", "502", 1}, {"/", "hang up", "503", 1},
		{"/thrice", "502", "502", 3}, {"/status", "502", "spare", 1}, {"/status", "500", "500", 1},
		{"/reset", "hang up", "spare", 1}, {"/slow", "hang", "spare", 1}, {"/never", "", "503", 0},
	} {
		before := first.requests.Load()
		b.answers(c.want, "POST "+c.path, "Do-first: "+c.task)
		if got := first.requests.Load() - before; got != c.tries {
			t.Errorf("%s, %s: the origin got %d tries, want %d", c.path, c.task, got, c.tries)
		}
	}
	b.answers("504", "GET /timeout", "Do-first: hang")
	b.answers("504", "GET /idle", "Do-first: hang")
}

// testNoCeiling holds more requests at once than Envoy's default of 1,024, each of them
// on its second try, of which the default is 3.
func testNoCeiling(r *rig) {
	t := r.t
	const connections, each = 22, 50
	var (
		tried   sync.Map
		waiting atomic.Int64
	)
	all, giveUp := make(chan struct{}), make(chan struct{})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if _, again := tried.LoadOrStore(req.URL.Path, true); !again {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		if waiting.Add(1) == connections*each {
			close(all)
		}
		select {
		case <-all:
			fmt.Fprint(w, "together")
		case <-giveUp:
		}
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()
	r.publish("busy", "{origins: {app: {url: %q, protocol: http2}}, routes: [{origin: app, retry: {on_statuses: [502]}}]}", server.URL)

	var (
		group sync.WaitGroup
		once  sync.Once
	)
	for i := range connections {
		b := r.open("busy.acme.test", http2)
		for j := range each {
			group.Go(func() {
				if got, err := b.do(http.MethodGet, fmt.Sprintf("busy.acme.test/%d/%d", i, j), nil); got.String() != "together" {
					once.Do(func() {
						t.Errorf("with %d requests waiting, one got %v, %v", waiting.Load(), got, err)
						close(giveUp)
					})
				}
			})
		}
	}
	group.Wait()
}
