package e2e

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
)

// A probed is an Envoy with a health port. Its shell has no token.
type probed struct {
	*edge
	shell
	health wire
}

func (r *rig) startProbed(id, xds string, flags ...string) probed {
	r.t.Helper()
	health := must(harness.FreeAddr())(r.t).String()
	e := r.startEdge(id, xds, append([]string{"--health-addr", health}, flags...)...)
	return probed{
		edge:   e,
		shell:  shell{r.t, []string{"ENVOY_HEALTH=http://" + health, "ENVOY_ADMIN=" + e.envoy.AdminURL()}},
		health: wire{visitor: visitor{t: r.t, addr: health}},
	}
}

// awaitLack waits until /ready says this and nothing else. It must not say 200 first.
func (p probed) awaitLack(lack string) {
	t := p.edge.t
	t.Helper()
	eventually(t, "/ready says: "+lack, func() bool {
		got, err := p.health.try("GET /ready HTTP/1.0")
		if err == nil && got.status != http.StatusServiceUnavailable {
			t.Fatalf("/ready: got %d %q, want 503 and %q", got.status, got.body, lack)
		}
		return strings.Contains(got.body, lack) && strings.Count(got.body, "\n") == 1
	})
	// Anyone else learns only that it is not ready, whoever they claim to be.
	outsider := p.health
	outsider.from, outsider.proxy = "127.0.0.2", proxyV1("127.0.0.1")
	got := outsider.get("envoy/ready", "X-Shingle-Peer: 127.0.0.1", "X-Forwarded-For: 127.0.0.1")
	if got.status != http.StatusServiceUnavailable || strings.Contains(got.body, lack) {
		t.Errorf("/ready tells an outsider %d %q", got.status, got.body)
	}
}

// expectProbes asks as a kubelet and as a load balancer would.
func (p probed) expectProbes(ready int, text string) {
	t := p.edge.t
	t.Helper()
	for _, header := range []string{"", proxyV1("192.0.2.1"), proxyV2("2001:db8::1"), "\r\n\r\n\x00\r\nQUIT\n\x20\x00\x00\x00"} {
		w := p.health
		w.proxy = header
		for _, got := range []page{w.get("10.0.0.1:9902/ready?from=test"), must(w.try("GET /ready HTTP/1.0"))(t)} {
			if got.status != ready || !strings.Contains(got.body, text) || got.header.Get("Content-Type") != "text/plain" {
				t.Errorf("/ready after %q: got %d %q, want %d %q", header, got.status, got.body, ready, text)
			}
		}
		if got := w.get("envoy/live"); got.status != http.StatusOK {
			t.Errorf("/live after %q: got %d", header, got.status)
		}
	}
}

func (p probed) post(path string) {
	t := p.edge.t
	t.Helper()
	admin := wire{visitor: visitor{t: t, addr: strings.TrimPrefix(p.envoy.AdminURL(), "http://")}}
	if got := must(admin.try("POST "+path+" HTTP/1.1", "Host: envoy", "Content-Length: 0"))(t); got.status != http.StatusOK {
		t.Fatalf("POST %s: got %d %q", path, got.status, got.body)
	}
}

func TestAnEnvoyIsReadyOnceItServesAndUntilItDrains(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "shop")
	r.serveOwn("*.wild.test", "wild")
	xds := relaytest.New(t, r.shard.XDS.String())

	// The moment that it says yes, it serves what is required with no help from Shingle.
	for range 3 {
		p := r.startProbed("eager", xds.Addr(), "--require", "Shop.acme.test,a.wild.test", "--tables", "64")
		ctx := patient(t)
		for got, _ := p.health.try("GET /ready HTTP/1.0"); got.status != http.StatusOK; got, _ = p.health.try("GET /ready HTTP/1.0") {
			check(t, ctx.Err())
		}
		p.expect("shop.acme.test", "shop")
		xds.Cut()
		p.expect("a.wild.test", "wild")
		p.envoy.Stop()
		xds.Restore()
	}
	r.dismiss("eager") // they could say no goodbye

	xds.Cut()
	p := r.startProbed("patient", xds.Addr(), "--require", "shop.acme.test", "--require", "late.acme.test")
	for _, command := range []string{"envoy ready", "envoy ready --timeout 1ms"} {
		// Envoy counts itself connected from the start of each attempt until that fails.
		eventually(t, command+" says why", func() bool {
			return strings.Contains(p.refuse(1, "is not ready", command), "not connected to Shingle")
		})
	}
	xds.Restore()
	p.awaitLack("late.acme.test is not served")
	p.expectProbes(http.StatusServiceUnavailable, "late.acme.test")
	p.refuse(1, "late.acme.test is not served", "envoy ready")

	// The name is still wanted on another stream, and comes with no visit.
	reconnect := func(meanwhile func()) {
		t.Helper()
		streams := strings.Count(r.shard.Log.String(), `"Envoy connected" envoy=patient`)
		xds.Cut()
		eventually(t, "Envoy has lost Shingle", func() bool { return p.stat("control_plane.connected_state") == 0 })
		meanwhile()
		xds.Restore()
		eventually(t, "Envoy is back", func() bool {
			meanwhile()
			return strings.Count(r.shard.Log.String(), `"Envoy connected" envoy=patient`) > streams
		})
	}
	reconnect(func() { p.expectProbes(http.StatusServiceUnavailable, "") })
	r.serve("acme/shop", "late.acme.test")
	p.run("envoy ready --wait")

	updates := p.stat("http.health.rds.health.config_reload")
	reconnect(func() {
		p.expectProbes(http.StatusOK, "ready")
		p.expect("late.acme.test", "shop")
	})
	r.run("domain delete late.acme.test --wait")
	p.expectProbes(http.StatusOK, "ready")
	if n := p.stat("http.health.rds.health.config_reload") - updates; n != 0 {
		t.Errorf("its readiness changed %d times", n)
	}

	p.post("/healthcheck/fail")
	p.expectProbes(http.StatusServiceUnavailable, "draining")
	p.refuse(1, "draining", "envoy ready")
	p.expect("shop.acme.test", "shop")
	p.post("/healthcheck/ok")
	p.expectProbes(http.StatusOK, "ready")

	p.post("/healthcheck/fail")
	p.post("/drain_listeners?inboundonly")
	eventually(t, "the HTTPS port is closed", func() bool { return !listening(p.addr) })
	p.expectProbes(http.StatusServiceUnavailable, "draining")
	p.post("/drain_listeners")
	eventually(t, "the health port is closed", func() bool { return !listening(p.health.addr) })
	p.refuse(1, "it is draining", "envoy ready")
	p.envoy.Stop()
	p.refuse(1, "not to be running", "envoy ready")
}

func TestAnEnvoyThatCannotListenSaysSo(t *testing.T) {
	r := newRig(t)
	taken := must(net.Listen("tcp", must(harness.FreeAddr())(t).String()))(t)
	defer taken.Close()
	for _, name := range []string{"https", "http"} {
		p := r.startProbed(name, r.xds.Addr(), "--"+name+"-addr", taken.Addr().String())
		p.awaitLack("listener " + name + " was rejected")
		p.refuse(1, "Address already in use", "envoy ready")
		p.envoy.Stop()
	}

	other := newOrigin(t, "other")
	address := other.Listener.Addr().String()
	p := r.startProbed("health", r.xds.Addr(), "--health-addr", address)
	check(t, p.envoy.WaitReady(patient(t)))
	p.refuse(1, "is not its health port", "envoy ready --health-addr", address)
	eventually(t, "Envoy has given up on the port", func() bool { return p.stat("listener_manager.lds.update_rejected") > 0 })
	other.Close()
	p.refuse(1, "has rejected a listener", "envoy ready --health-addr", address)
}

func TestAFullEnvoyTurnsVisitorsAwayAndStillAnswersProbes(t *testing.T) {
	r := newRig(t)
	p := r.startProbed("full", r.xds.Addr(), "--max-connections", "8")
	p.run("envoy ready --wait")
	for range 8 {
		p.open(bystanderName, http2)
	}
	// A probe that has ended must not have made room for a visitor.
	for range 3 {
		if _, err := p.tryOpen(bystanderName, http2); err == nil {
			t.Fatal("Envoy takes a ninth connection")
		}
		p.expectProbes(http.StatusOK, "ready")
	}
}

func TestANewEnvoyHoldsTheFleetsHotNamesWhenItIsReady(t *testing.T) {
	r := newRig(t)
	other := r.grow(1)[1]
	hot := numbered("hot%d.acme.test", 3)
	r.serveOwn("unvisited.acme.test", "web")
	r.serve("acme/web", hot...)
	for _, name := range hot {
		r.expect(name, "web")
	}
	e := r.newEdge("warm", other.XDS.String(), "--preload", "100")
	hosts, secrets := e.hosts(), e.secrets()
	if !slices.Equal(hosts, hot) {
		t.Errorf("the new Envoy holds %v, want %v", hosts, hot)
	}
	for _, name := range hot {
		if _, held := secrets[name]; !held {
			t.Errorf("the new Envoy lacks the certificate of %s", name)
		}
		e.expect(name, "web")
	}
}
