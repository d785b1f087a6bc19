package render

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	bootstrapv3 "github.com/envoyproxy/go-control-plane/envoy/config/bootstrap/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	caresv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/network/dns_resolver/cares/v3"
	"golang.org/x/net/dns/dnsmessage"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
)

const patience = time.Minute

var anyPort = netip.MustParseAddrPort("127.0.0.1:0")

// An arrival is a stream from a real Envoy. It is sent nothing, and lasts until end is closed.
type arrival struct {
	server netip.AddrPort
	peer   *peer.Peer
	end    chan struct{}
}

type arrivals chan arrival

func (a arrivals) listen(t *testing.T, s pki.Security, addr netip.AddrPort) netip.AddrPort {
	t.Helper()
	l, err := s.Listen("xDS", addr)
	must(t, err)
	addr = netip.MustParseAddrPort(l.Addr().String())
	server := grpc.NewServer(grpc.Creds(s.ServerCredentials(pki.Envoy)),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: PingInterval / 2, PermitWithoutStream: true}),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			ctx := stream.Context()
			from, _ := peer.FromContext(ctx)
			end := make(chan struct{})
			select {
			case a <- arrival{addr, from, end}:
			case <-ctx.Done():
			}
			select {
			case <-end:
			case <-ctx.Done():
			}
			return nil
		}))
	go server.Serve(l) //nolint:errcheck // it ends with the test
	t.Cleanup(server.Stop)
	return addr
}

func (a arrivals) next(t *testing.T) arrival {
	t.Helper()
	select {
	case got := <-a:
		return got
	case <-time.After(patience):
		t.Fatal("no stream arrived")
		return arrival{}
	}
}

func startEnvoy(t *testing.T, b Bootstrap, changes ...func(*bootstrapv3.Bootstrap)) *harness.Envoy {
	t.Helper()
	b.Admin, b.OriginRoots = anyPort, filepath.Join(identities(t), "ca", pki.RootsFile)
	files, err := b.SDSFiles()
	must(t, err)
	for path, text := range files {
		must(t, os.WriteFile(path, text, 0o600))
	}
	config := parseBootstrap(t, b)
	for _, change := range changes {
		change(config)
	}
	text, err := marshalJSON(config)
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	e := new(harness.Envoy)
	e.Process, err = envoyproc.Start(ctx, envoyproc.Config{Path: envoytest.Path(t), Dir: t.TempDir(), Bootstrap: text, Workers: 1, Log: &e.Log})
	must(t, err)
	t.Cleanup(func() {
		e.Stop()
		if t.Failed() {
			t.Logf("Envoy's log:\n%s", &e.Log)
		}
	})
	return e
}

// awaitStat polls, as Envoy announces a count in no other way.
func awaitStat(t *testing.T, e *harness.Envoy, name string, least int) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		n, err := e.Stat(t.Context(), "cluster.shingle."+name)
		if n >= least {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s is %d, %v; want %d", name, n, err, least)
		}
	}
}

func identities(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	renew(t, dir)
	return dir
}

func renew(t *testing.T, dir string) {
	t.Helper()
	_, err := pki.Issue(dir, pki.Request{Now: time.Now(), Lifetime: time.Hour})
	must(t, err)
}

func secured(t *testing.T, dir, role string) pki.Security {
	t.Helper()
	id, err := pki.Load(filepath.Join(dir, role), slog.New(slog.DiscardHandler))
	must(t, err)
	return pki.Security{Identity: id}
}

func TestEnvoyTriesItsServersInTurn(t *testing.T) {
	t.Parallel()
	streams := make(arrivals)
	relays := make(map[netip.AddrPort]*relaytest.Relay)
	var list []string
	for range 3 {
		addr := streams.listen(t, pki.Security{}, anyPort)
		relays[addr] = relaytest.New(t, addr.String())
		list = append(list, relays[addr].Addr())
	}
	startEnvoy(t, bootstrapFor(t, strings.Join(list, ",")))

	first := streams.next(t)
	relays[first.server].Cut()
	second := streams.next(t)
	relays[first.server].Restore()
	relays[second.server].Hold()
	frozen := time.Now()
	third := streams.next(t)
	if took := time.Since(frozen); took > 2*(PingInterval+pingTimeout) {
		t.Errorf("Envoy took %v to leave a frozen server", took)
	}
	close(third.end)
	if fourth := streams.next(t); third.server == first.server || fourth.server != first.server {
		t.Errorf("Envoy went to %v, %v, %v and %v", first.server, second.server, third.server, fourth.server)
	}
}

func TestEnvoysWithOneBootstrapStartAtDifferentServers(t *testing.T) {
	t.Parallel()
	streams := make(arrivals)
	var list []string
	for range 8 {
		list = append(list, streams.listen(t, pki.Security{}, anyPort).String())
	}
	seen := make(map[netip.AddrPort]bool)
	for started := 0; len(seen) < 2; started++ {
		if started == 12 {
			t.Fatalf("every Envoy started at %v", seen)
		}
		e := startEnvoy(t, bootstrapFor(t, strings.Join(list, ",")))
		seen[streams.next(t).server] = true
		e.Stop()
	}
}

func TestEnvoyFollowsADNSName(t *testing.T) {
	t.Parallel()
	streams := make(arrivals)
	old := streams.listen(t, pki.Security{}, anyPort)
	moved := streams.listen(t, pki.Security{}, netip.AddrPortFrom(old.Addr().Next(), old.Port()))
	var answer atomic.Value
	answer.Store(old.Addr())

	b := bootstrapFor(t, Server{"shards.test.", old.Port()}.String())
	b.Insecure = true
	e := startEnvoy(t, b, resolveTo(t, &answer))
	first := streams.next(t)
	answer.Store(moved.Addr())
	awaitStat(t, e, "membership_change", 2)
	close(first.end)
	if second := streams.next(t); first.server != old || second.server != moved {
		t.Errorf("Envoy went to %v and %v, want %v and %v", first.server, second.server, old, moved)
	}
}

// resolveTo starts a DNS server with one address for every name, and has Envoy ask it alone.
func resolveTo(t *testing.T, answer *atomic.Value) func(*bootstrapv3.Bootstrap) {
	t.Helper()
	conn, err := net.ListenPacket("udp", anyPort.String())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			var m dnsmessage.Message
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			m.Response, m.Additionals = true, nil
			if q := m.Questions[0]; q.Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class, TTL: 3600},
					Body:   &dnsmessage.AResource{A: answer.Load().(netip.Addr).As4()},
				}}
			}
			reply, _ := m.Pack()
			_, _ = conn.WriteTo(reply, from)
		}
	}()
	return func(config *bootstrapv3.Bootstrap) {
		config.TypedDnsResolverConfig = &corev3.TypedExtensionConfig{
			Name:        "envoy.network.dns_resolver.cares",
			TypedConfig: pack(&caresv3.CaresDnsResolverConfig{Resolvers: []*corev3.Address{address(netip.MustParseAddrPort(conn.LocalAddr().String()))}}),
		}
	}
}

func TestEnvoyTakesAShardOrARouterOfItsCAAsItsServer(t *testing.T) {
	t.Parallel()
	dir := identities(t)
	allowServing(t, dir)
	good, bad := make(arrivals), make(arrivals, 1)
	shard, router := good.listen(t, secured(t, dir, "shard"), anyPort), good.listen(t, secured(t, dir, "router"), anyPort)
	envoy, foreign := bad.listen(t, secured(t, dir, "envoy"), anyPort), bad.listen(t, secured(t, identities(t), "shard"), anyPort)
	b := bootstrapFor(t, strings.Join([]string{shard.String(), envoy.String(), router.String(), foreign.String()}, ","))
	b.TLSDir, b.SDSDir = filepath.Join(dir, "envoy"), t.TempDir()
	e := startEnvoy(t, b)

	for seen := make(map[netip.AddrPort]int); seen[shard] < 2 || seen[router] < 2; {
		stream := good.next(t)
		seen[stream.server]++
		close(stream.end)
	}
	awaitStat(t, e, "ssl.fail_verify_san", 1)
	awaitStat(t, e, "ssl.fail_verify_error", 1)
	if len(bad) > 0 {
		t.Errorf("Envoy opened a stream to %v", (<-bad).server)
	}
}

// allowServing gives the Envoy in dir a server's key usage too, as another CA might.
func allowServing(t *testing.T, dir string) {
	t.Helper()
	ca, err := tls.LoadX509KeyPair(filepath.Join(dir, "ca/ca.crt"), filepath.Join(dir, "ca/ca.key"))
	must(t, err)
	path := filepath.Join(dir, "envoy/tls.crt")
	pair, err := tls.LoadX509KeyPair(path, filepath.Join(dir, "envoy/tls.key"))
	must(t, err)
	pair.Leaf.ExtKeyUsage = append(pair.Leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	der, err := x509.CreateCertificate(rand.Reader, pair.Leaf, ca.Leaf, pair.Leaf.PublicKey, ca.PrivateKey)
	must(t, err)
	must(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
}

func TestEnvoyKeepsItsPairThroughABadRenewal(t *testing.T) {
	t.Parallel()
	streams, dir := make(arrivals), identities(t)
	relay := relaytest.New(t, streams.listen(t, secured(t, dir, "shard"), anyPort).String())
	b := bootstrapFor(t, relay.Addr())
	b.TLSDir, b.SDSDir = filepath.Join(dir, "envoy"), t.TempDir()
	e := startEnvoy(t, b)
	streams.next(t)

	must(t, os.Rename(filepath.Join(dir, "router", pki.KeyFile), filepath.Join(b.TLSDir, pki.KeyFile)))
	_, err := e.Admin(t.Context(), "/stats") // answered by the thread that watches the files
	must(t, err)
	relay.Cut()
	relay.Restore()
	streams.next(t)
}

func TestEnvoyPicksUpRenewedFiles(t *testing.T) {
	// mount lays the files out as Kubernetes does, behind one link that it replaces.
	mount := func(t *testing.T, dir, from string) {
		t.Helper()
		must(t, os.Symlink(filepath.Join(from, "envoy"), filepath.Join(dir, "..data_tmp")))
		must(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	}
	for _, way := range []string{"renames", "a link"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			streams, old, next := make(arrivals), identities(t), identities(t)
			relay := relaytest.New(t, streams.listen(t, secured(t, old, "shard"), anyPort).String())
			b := bootstrapFor(t, relay.Addr())
			b.TLSDir, b.SDSDir = filepath.Join(old, "envoy"), filepath.Join(old, "envoy")
			if way == "a link" {
				b.TLSDir, b.SDSDir = t.TempDir(), t.TempDir()
				mount(t, b.TLSDir, old)
				for _, name := range []string{pki.RootsFile, pki.CertFile, pki.KeyFile} {
					must(t, os.Symlink(filepath.Join("..data", name), filepath.Join(b.TLSDir, name)))
				}
			}
			startEnvoy(t, b)
			streams.next(t)

			if way == "a link" {
				mount(t, b.TLSDir, next)
			} else {
				must(t, os.RemoveAll(filepath.Join(old, "ca")))
				must(t, os.Rename(filepath.Join(next, "ca"), filepath.Join(old, "ca")))
				renew(t, old)
			}
			// This server has the new CA alone, so it takes a new certificate and new roots.
			renewed := streams.listen(t, secured(t, next, "shard"), anyPort)
			relay.Retarget(renewed.String())
			relay.Cut()
			relay.Restore()
			stream := streams.next(t)
			if name := stream.peer.AuthInfo.(credentials.TLSInfo).State.PeerCertificates[0].DNSNames[0]; stream.server != renewed || name != "envoy.shingle" {
				t.Errorf("%s came to %v, want %v", name, stream.server, renewed)
			}
		})
	}
}
