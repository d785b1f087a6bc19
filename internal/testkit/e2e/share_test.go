package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// A tarpit is an origin that reads each request for /slow and never answers it, and the
// visitors who send those.
type tarpit struct {
	*httptest.Server
	// Of the requests, held are at the origin now, and ended have had an answer or an error.
	sent, held, ended, refused atomic.Int64

	ctx      context.Context
	leave    context.CancelFunc
	visitors sync.WaitGroup
}

func newTarpit(t *testing.T) *tarpit {
	t.Helper()
	p := new(tarpit)
	p.ctx, p.leave = context.WithCancel(t.Context())
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.Copy(io.Discard, r.Body); err != nil || r.URL.Path != "/slow" {
			fmt.Fprint(w, "tarpit")
			return
		}
		p.held.Add(1)
		defer p.held.Add(-1)
		select {
		case <-r.Context().Done():
		case <-p.ctx.Done():
		}
	}))
	t.Cleanup(func() {
		p.visitors.Wait()
		p.Close()
	})
	return p
}

// fill sends requests on one connection, and returns once each is held or has ended.
func (p *tarpit) fill(b *browser, requests int, body []byte) {
	b.t.Helper()
	for range requests {
		req := must(http.NewRequestWithContext(p.ctx, http.MethodPost, "https://"+b.sni+"/slow", bytes.NewReader(body)))(b.t)
		p.sent.Add(1)
		p.visitors.Go(func() {
			defer p.ended.Add(1)
			resp, err := b.conn.RoundTrip(req)
			if err != nil {
				return
			}
			resp.Body.Close()
			if resp.StatusCode == http.StatusServiceUnavailable && resp.Header.Get("Retry-After") != "" {
				p.refused.Add(1)
			}
		})
	}
	eventually(b.t, "each request is held or has ended", func() bool { return p.held.Load()+p.ended.Load() == p.sent.Load() })
}

// startWithFiles starts an Envoy that can open only so many files.
func (r *rig) startWithFiles(files, workers int, flags ...string) *edge {
	t := r.t
	t.Helper()
	wrapper := filepath.Join(t.TempDir(), "envoy")
	check(t, os.WriteFile(wrapper, fmt.Appendf(nil, "#!/bin/sh\nulimit -n %d && exec '%s' \"$@\"\n", files, envoytest.Path(t)), 0o700))
	var envoy *harness.Envoy
	eventually(t, "the wrapper can be run", func() bool { // not while another test's child has it open for writing
		var err error
		envoy, err = harness.StartEnvoy(patient(t), harness.EnvoyConfig{
			Binary: wrapper, Shingle: shingleBinary, Dir: t.TempDir(), NodeID: "small", XDS: r.xds.Addr(), Workers: workers, Tables: 7, Flags: flags,
		})
		if err != nil && !strings.Contains(err.Error(), "text file busy") {
			t.Fatal(err)
		}
		return err == nil
	})
	t.Cleanup(envoy.Stop)
	check(t, envoy.WaitReady(patient(t)))
	return &edge{visitor: visitor{t, envoy.HTTPS.String(), r.roots}, envoy: envoy}
}

func TestATenantWithSlowOriginsLeavesEnvoysFilesToTheOthers(t *testing.T) {
	const files, workers = 540, 2
	const share = files / 3 / 2
	r, p := newRig(t), newTarpit(t)
	e := r.startWithFiles(files, workers)
	eventually(t, "each worker has had a request", func() bool {
		e.expect(bystanderName, "bystander")
		return strings.HasSuffix(strings.TrimSpace(e.admin("/stats?filter=shingle.workers")), fmt.Sprint(": ", workers))
	})

	// Each visitor comes to another name, and to a cluster that Envoy has not had before.
	r.edit("slow", "origins: {app: {url: %q}}", p.URL)
	r.serve("acme/slow", "*.acme.test")
	for i := range 15 {
		r.edit("slow", "{origins: {app: {url: %q}}, routes: [{origin: app, timeout: %dm}]}", p.URL, 10+i)
		p.fill(e.open(fmt.Sprintf("v%d.acme.test", i), http2), 100, nil)
	}
	if held := p.held.Load(); held < share/workers || held > share || p.refused.Load() == 0 {
		t.Errorf("%d requests are held and %d were refused; the tenant's share is %d", held, p.refused.Load(), share)
	}
	// Many more than a share, as a request that has ended must not count.
	b := e.open(bystanderName, http2)
	for range 3 * share {
		b.expect(bystanderName, "bystander")
	}
	for range 20 {
		e.expect(bystanderName, "bystander")
	}

	r.run("tenant suspend acme --status 402 --wait")
	e.expect("v0.acme.test", "402")
	e.expect("cold.acme.test", "402")
	r.run("tenant resume acme --wait")
	p.leave()
	eventually(t, "the tenant is served again", func() bool { return e.visit("v0.acme.test") == "tarpit" })
	e.open(bystanderName, http2).expect("unknown.bystander.test", "404") // which has no tenant
	if n := e.stat("http.https.lua.shingle.errors"); n > 0 {
		t.Errorf("the script failed %d times:\n%s", n, tail(e.envoy.Log.String()))
	}
}

func TestAnEnvoyShortOfMemoryResetsTheLargestStreams(t *testing.T) {
	const limit = 129 << 20
	r, p := newRig(t), newTarpit(t)
	e := r.newEdge("small", r.xds.Addr(), "--budget", "1MiB", "--max-memory", fmt.Sprint(limit))
	r.edit("slow", "{origins: {app: {url: %q}}, routes: [{origin: app, retry: {on_reset: true}}]}", p.URL)
	r.serve("acme/slow", "slow.acme.test")
	r.serveOwn("chat.acme.test", "chat")
	echo := e.socket("chat.acme.test")

	// Envoy keeps each body for a retry. Together they would take more than all its memory.
	body := make([]byte, 1000<<10)
	for p.sent.Load() < 160 {
		b, err := e.tryOpen("slow.acme.test", http2)
		if err != nil {
			break // it takes no connection while it is nearly full
		}
		t.Cleanup(func() { b.conn.Close() })
		p.fill(b, 4, body)
	}
	eventually(t, "Envoy has reset streams, and holds less than its limit", func() bool {
		resets, _ := e.envoy.Stat(patient(t), "envoy.overload_actions.reset_high_memory_stream.count")
		return resets > 0 && p.held.Load()*int64(len(body)) < limit
	})
	eventually(t, "another tenant is served", func() bool { return e.visit(bystanderName) == "bystander" })
	echo()
}
