package pki

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

var loopback = netip.MustParseAddrPort("127.0.0.1:0")

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

// issue makes or renews the identities in dir.
func issue(t *testing.T, dir string, names ...string) string {
	t.Helper()
	_, err := Issue(dir, Request{Now: time.Now(), Lifetime: time.Hour, APINames: names})
	must(t, err)
	return dir
}

// A party is one end of a connection.
type party struct {
	Security
	dir string
	log *harness.Log
}

func load(t *testing.T, dir string, role Role) party {
	t.Helper()
	p := party{dir: filepath.Join(dir, role.folder()), log: new(harness.Log)}
	var err error
	p.Identity, err = Load(p.dir, slog.New(slog.NewTextHandler(p.log, nil)))
	must(t, err)
	return p
}

func (p party) loggedOnce(t *testing.T, text string) {
	t.Helper()
	if got := strings.Count(p.log.String(), text); got != 1 {
		t.Errorf("%q was logged %d times:\n%s", text, got, p.log)
	}
}

// serve starts a gRPC server, and returns its address.
func serve(t *testing.T, s Security, peers ...Role) string {
	t.Helper()
	l, err := s.Listen("the test", loopback)
	must(t, err)
	server := grpc.NewServer(grpc.Creds(s.ServerCredentials(peers...)))
	healthv1.RegisterHealthServer(server, health.NewServer())
	go server.Serve(l) //nolint:errcheck // it ends with the test
	t.Cleanup(server.Stop)
	return l.Addr().String()
}

// call makes one call on a new connection.
func call(t *testing.T, addr string, creds credentials.TransportCredentials) error {
	t.Helper()
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(creds), grpc.WithNoProxy())
	must(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err = healthv1.NewHealthClient(conn).Check(ctx, new(healthv1.HealthCheckRequest))
	return err
}

func TestAServerAdmitsOnlyTheRolesThatItNames(t *testing.T) {
	dir := issue(t, t.TempDir())
	shard := load(t, dir, Shard)
	link, xds := serve(t, shard.Security, Shard, Router), serve(t, shard.Security, Envoy)
	fails(t, call(t, link, load(t, dir, Envoy).ClientCredentials(Shard)), "Unavailable")
	shard.loggedOnce(t, "is for envoy.shingle, not shard.shingle or router.shingle")
	fails(t, call(t, xds, load(t, dir, Router).ClientCredentials(Shard)), "Unavailable")
	shard.loggedOnce(t, "refused a TLS client") // the second came too soon

	must(t, call(t, link, shard.ClientCredentials(Shard)))
	must(t, call(t, link, load(t, dir, Router).ClientCredentials(Shard)))
	must(t, call(t, xds, load(t, dir, Envoy).ClientCredentials(Shard)))
}

func TestAClientAcceptsOnlyTheRoleThatItNames(t *testing.T) {
	dir := issue(t, t.TempDir())
	client := load(t, dir, Shard)
	router, envoy := serve(t, load(t, dir, Router).Security, Shard), serve(t, load(t, dir, Envoy).Security, Shard)
	must(t, call(t, router, client.ClientCredentials(Router))) // its certificate has no address
	fails(t, call(t, router, client.ClientCredentials(Shard)), "is for router.shingle, not shard.shingle")
	fails(t, call(t, envoy, client.ClientCredentials(Shard)), "is for envoy.shingle, not shard.shingle")
	fails(t, call(t, envoy, client.ClientCredentials(Envoy)), "incompatible key usage")
}

func TestAClientNeedsACertificate(t *testing.T) {
	shard := load(t, issue(t, t.TempDir()), Shard)
	addr := serve(t, shard.Security, Envoy)
	fails(t, call(t, addr, credentials.NewTLS(&tls.Config{RootCAs: shard.Identity.current().roots})), "Unavailable")
	shard.loggedOnce(t, "the peer has no certificate")
	fails(t, call(t, addr, Security{}.ClientCredentials(Shard)), "Unavailable")
}

func TestAForeignCAIsRefusedAtBothEnds(t *testing.T) {
	shard, router := load(t, issue(t, t.TempDir()), Shard), load(t, issue(t, t.TempDir()), Router)
	addr := serve(t, shard.Security, Router)
	fails(t, call(t, addr, router.ClientCredentials(Shard)), "unknown authority")

	write(t, router.dir, RootsFile, read(t, router.dir, RootsFile)+read(t, shard.dir, RootsFile))
	fails(t, call(t, addr, router.ClientCredentials(Shard)), "Unavailable")
	shard.loggedOnce(t, "unknown authority")
}

func TestPlaintextKeepsToLoopback(t *testing.T) {
	must(t, call(t, serve(t, Security{}), Security{}.ClientCredentials(Shard)))

	_, err := Security{}.Listen("xDS", netip.MustParseAddrPort("0.0.0.0:0"))
	fails(t, err, "xDS carries secrets, so without TLS it listens only on loopback, which 0.0.0.0 is not; give --tls-dir, or --insecure-plaintext")

	_, _, err = Security{}.ClientCredentials(Shard).Clone().ClientHandshake(t.Context(), "localhost", distant{})
	fails(t, err, "only on loopback, which 192.0.2.1:7702 is not")
	_, _, err = Security{Insecure: true}.ClientCredentials(Shard).ClientHandshake(t.Context(), "localhost", distant{})
	must(t, err)
	if !load(t, issue(t, t.TempDir()), Shard).permits(netip.IPv4Unspecified()) {
		t.Error("TLS is kept to loopback")
	}
}

// distant is no connection, but has the address of one to another machine.
type distant struct{ net.Conn }

func (distant) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 7702} }

func TestRequire(t *testing.T) {
	envoy := load(t, issue(t, t.TempDir()), Envoy)
	must(t, envoy.Require(Envoy))
	must(t, Security{}.Require(Shard))
	fails(t, envoy.Require(Shard), "is for envoy.shingle, and this process needs one for shard.shingle")
}

func TestTheAPISpeaksBothHTTPsWithNoClientCertificate(t *testing.T) {
	shard := load(t, issue(t, t.TempDir(), "api.test"), Shard)
	l, err := shard.Listen("the API", loopback)
	must(t, err)
	if (Security{}).APIListener(l) != l {
		t.Error("plaintext changed the listener")
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Proto) })}
	go server.Serve(shard.APIListener(l)) //nolint:errcheck // it ends with the test
	defer server.Close()

	for name, want := range map[string]string{"127.0.0.1": "HTTP/1.1", "localhost": "HTTP/2.0", "api.test": "HTTP/2.0"} {
		client := &http.Client{Transport: &http.Transport{
			TLSClientConfig:   &tls.Config{RootCAs: shard.Identity.current().roots, ServerName: name},
			ForceAttemptHTTP2: want == "HTTP/2.0",
		}}
		resp, err := client.Get("https://" + l.Addr().String())
		must(t, err)
		got, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if string(got) != want || err != nil {
			t.Errorf("%s: got %q, %v; want %s", name, got, err, want)
		}
	}
}
