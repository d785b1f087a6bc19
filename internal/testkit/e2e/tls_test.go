package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// A tlsRig is a shard with TLS on every port, and the site acme/web. It has no Envoy yet.
type tlsRig struct {
	*rig
	pki     string // from `shingle pki`
	xdsAddr string
	process *harness.Process
	config  harness.Shard
}

func newTLSRig(t *testing.T) *tlsRig {
	t.Helper()
	t.Parallel()
	r := &tlsRig{rig: &rig{t: t, shell: shell{t: t}, store: storetest.New(t), ca: certstest.NewCA(t)}, pki: t.TempDir()}
	r.roots = r.ca.Pool()
	r.roots.AppendCertsFromPEM(must(issuing.NewLocal(r.store.Store).RootPEM(t.Context()))(t))
	r.run("pki --out", r.pki)

	s := harness.Shard{
		Binary: shingleBinary, Etcd: r.store.Listen(t), KeyFile: writeFile(t, string(r.store.KeyFile)), Dir: t.TempDir(), LogLevel: "debug",
		Flags: []string{"--tls-dir", r.path("shard")},
	}
	r.process = must(s.Start())(t)
	t.Cleanup(func() {
		check(t, r.process.Stop())
		if t.Failed() {
			t.Logf("the shard's log ends:\n%s", tail(r.process.Log.String()))
		}
	})
	check(t, r.process.Await(patient(t), harness.ReadyLine, 1))
	r.xdsAddr, r.config = s.XDS.String(), s
	r.env = []string{
		"SHINGLE_API=https://" + s.API.String(),
		"SHINGLE_API_CA=" + r.path("ca/ca.crt"),
		"SHINGLE_TOKEN=" + must(admin.MintOperatorToken(t.Context(), r.store.Store, "test"))(t),
	}
	r.run("tenant create acme")
	r.run("site put acme/web --origin", newOrigin(t, "web").URL)
	return r
}

func (r *tlsRig) path(name string) string { return filepath.Join(r.pki, name) }

func (r *tlsRig) newTLSEdge(xds string) *edge {
	r.t.Helper()
	return r.newEdge("secure", xds, "--tls-dir", r.path("envoy"))
}

func (r *tlsRig) expectCold(e *edge, name string) {
	r.t.Helper()
	r.serve("acme/web", name)
	e.expect(name, "web")
}

const xdsStreams = "cluster.shingle.upstream_rq_total"

func TestOneStreamOverMutualTLSServesAndOutlivesItsPings(t *testing.T) {
	r := newTLSRig(t)
	e := r.newTLSEdge(r.xdsAddr)
	r.expectCold(e, "first.acme.test")

	// A gRPC server hangs up at the third ping that comes too soon.
	quiet := time.Now()
	for range 5 {
		received := e.received()
		eventually(t, "a ping is answered", func() bool { return e.received() > received && time.Since(quiet) > render.PingInterval })
		quiet = time.Now()
	}
	r.expectCold(e, "second.acme.test")
	if streams, handshakes := e.stat(xdsStreams), e.stat("cluster.shingle.ssl.handshake"); streams != 1 || handshakes != 1 {
		t.Errorf("Envoy made %d streams and %d TLS handshakes, want one of each", streams, handshakes)
	}
}

func TestShardsAndARelayLinkOverMutualTLS(t *testing.T) {
	r := newTLSRig(t)
	start := func(p *harness.Process, err error) {
		check(t, err)
		t.Cleanup(func() { check(t, p.Stop()) })
		check(t, p.Await(patient(t), harness.ReadyLine, 1))
	}
	second := harness.Shard{Binary: shingleBinary, Etcd: r.config.Etcd, KeyFile: r.config.KeyFile, Dir: t.TempDir(), LogLevel: "info", Flags: r.config.Flags}
	start(second.Start())
	xds := must(harness.FreeAddr())(t).String()
	relay := []string{"router", "--shards", second.Link.String(), "--xds-addr", xds, "--allow-origins", "127.0.0.0/8", "--tls-dir"}
	r.refuse(1, "router", "", append(relay, r.path("envoy"))...)
	start(harness.Start(exec.Command(shingleBinary, append(relay, r.path("router"))...)))

	e := r.newTLSEdge(xds)
	r.expectCold(e, "shop.acme.test")
	e.expectPlain("shop.acme.test"+model.ChallengePath+"unknown", "308") // it would be 503 if Envoy could not ask
	eventually(t, "the first shard is linked both ways", func() bool {
		view := r.run("cluster -o json")
		return strings.Count(view, `"reachable": true`) == 2 && strings.Count(view, `"relay": `) == 3
	})
}

func TestAnEnvoyWithNoCertificateGetsNothing(t *testing.T) {
	r := newTLSRig(t)
	r.serve("acme/web", "shop.acme.test")
	envoy := must(harness.StartEnvoy(patient(t), harness.EnvoyConfig{
		Binary: envoytest.Path(t), Shingle: shingleBinary, Dir: t.TempDir(), NodeID: "plain", XDS: r.xdsAddr, Workers: 1, Tables: 7,
		Flags: []string{"--origin-roots", r.path("ca/ca.crt")},
	}))(t)
	defer envoy.Stop()
	eventually(t, "Envoy has been turned away three times", func() bool {
		n, _ := envoy.Stat(t.Context(), "cluster.shingle.upstream_cx_destroy")
		return n >= 3
	})
	e := &edge{visitor: visitor{t: t}, envoy: envoy}
	if listeners, secrets := e.stat("listener_manager.listener_added"), e.secrets(); listeners != 0 || len(secrets) != 0 {
		t.Errorf("Envoy got %d listeners, and the secrets %v", listeners, secrets)
	}
}

func TestRenewalUnderANewCANeedsNoRestart(t *testing.T) {
	r := newTLSRig(t)
	relay := relaytest.New(t, r.xdsAddr)
	e := r.newTLSEdge(relay.Addr())
	r.expectCold(e, "warm.acme.test")
	defer e.traffic("warm.acme.test", "web")()

	next := t.TempDir()
	r.run("pki --out", next)
	check(t, os.RemoveAll(r.path("ca")))
	check(t, os.Rename(filepath.Join(next, "ca"), r.path("ca")))
	r.run("pki --out", r.pki)
	relay.Cut()
	relay.Restore()

	check(t, r.process.Await(patient(t), "loaded renewed TLS files", 1))
	eventually(t, "Envoy has a new stream", func() bool { return e.stat(xdsStreams) > 1 && e.stat("control_plane.connected_state") == 1 })
	r.expectCold(e, "cold.acme.test") // the CLI too now trusts the new CA alone
}

func TestASilentStreamIsReplacedFromTheNextAddress(t *testing.T) {
	r := newTLSRig(t)
	used, spare := relaytest.New(t, r.xdsAddr), relaytest.New(t, r.xdsAddr)
	spare.Cut() // wherever Envoy starts, it settles on the other
	e := r.newTLSEdge(used.Addr() + "," + spare.Addr())
	spare.Restore()
	r.expectCold(e, "warm.acme.test")
	r.serve("acme/web", "cold.acme.test")
	defer e.traffic("warm.acme.test", "web")()

	streams := e.stat(xdsStreams)
	used.Hold()
	silent := time.Now()
	eventually(t, "Envoy has a new stream", func() bool { return e.stat(xdsStreams) > streams })
	e.expect("cold.acme.test", "web")
	if took := time.Since(silent); took > 10*time.Second {
		t.Errorf("a cold name was served after %v, want about 5s", took)
	}
}

func TestBadTLSFlagsAreNamed(t *testing.T) {
	t.Parallel()
	sh, dir := shell{t: t}, t.TempDir()
	sh.refuse(2, "--out is required", "pki")
	sh.refuse(2, "is the name of a role", "pki --api-name router.shingle --out", dir)
	sh.refuse(2, "give --tls-dir, or --insecure-plaintext", "envoy bootstrap --xds-addr 127.0.0.1:1 --xds-addr shards.test:1")
	sh.refuse(2, "not both", "envoy bootstrap --insecure-plaintext --tls-dir", dir)
	sh.refuse(2, "--sds-dir goes with --tls-dir", "envoy bootstrap --sds-dir", dir)
	sh.refuse(1, "--sds-dir names another directory", "envoy bootstrap --tls-dir", filepath.Join(dir, "missing"))
}
