package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/telemetry/telemetrytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// startWith starts shingle with more variables. The caller stops it.
func startWith(t *testing.T, env []string, args ...string) *harness.Process {
	t.Helper()
	cmd := exec.Command(shingleBinary, args...)
	cmd.Env = append(os.Environ(), env...)
	return must(harness.Start(cmd))(t)
}

// paths describes the spans beneath a parent, each with its process, its subject and all above it.
func paths(spans []telemetrytest.Span, parent, above string) (all []string) {
	for _, s := range spans {
		if s.Parent == parent {
			a := s.Attributes
			subject := strings.TrimSpace(cmp.Or(a["shingle.hostname"], a["shingle.record"], a["shingle.router"], a["shingle.envoy"]) + " " + a["shingle.outcome"])
			path := fmt.Sprintf("%s%s: %s(%s)", above, a["service.name"], s.Name, subject)
			all = append(append(all, path), paths(spans, s.ID, path+" > ")...)
		}
	}
	return all
}

// awaitTrace waits until the spans beneath a parent, which is empty for roots, include some paths.
func awaitTrace(t *testing.T, collector *telemetrytest.Collector, parent string, want ...string) {
	t.Helper()
	var got []string
	defer func() {
		if t.Failed() {
			t.Logf("the spans are:\n%s", strings.Join(got, "\n"))
		}
	}()
	for _, path := range want {
		eventually(t, "there is the span "+path, func() bool {
			got = paths(collector.Spans(), parent, "")
			return slices.Contains(got, path)
		})
	}
}

func TestTracesFollowAColdRequestAndAWriteAcrossProcesses(t *testing.T) {
	collector := telemetrytest.NewCollector(t)
	r := newRig(t)
	r.serveOwn("shop.acme.test", "web")
	env := []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL, "OTEL_BSP_SCHEDULE_DELAY=20"}
	s, xds := r.shard, must(harness.FreeAddr())(t).String()
	check(t, s.Stop())
	s.Process = startWith(t, append(env, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"), append([]string{
		"shard", "--etcd", s.Etcd, "--key-file", s.KeyFile, "--data", s.Dir, "--allow-origins", "127.0.0.0/8",
		"--api-addr", s.API.String(), "--xds-addr", s.XDS.String(), "--link-addr", s.Link.String(),
	}, s.Flags...)...)
	s.await(harness.ReadyLine)
	relay := startWith(t, env, "router", "--id", "relay", "--shards", s.Link.String(), "--xds-addr", xds, "--allow-origins", "127.0.0.0/8")
	t.Cleanup(func() { check(t, relay.Stop()) })
	far := r.newEdge("far", xds)

	far.expect("shop.acme.test", "web")
	far.expect("nobody.acme.test", refused)
	const cold = "shingle-router: cold request(shop.acme.test served) > "
	lookup := func(record string) string {
		return cold + "shingle-router: lookup(" + record + " found) > shingle-shard: read(" + record + " found)"
	}
	awaitTrace(t, collector, "", lookup("domain/shop.acme.test"), lookup("tenant/acme"), lookup("site/acme/web"),
		cold+"shingle-router: send secret(ack)",
		"shingle-router: cold request(nobody.acme.test refused) > shingle-router: lookup(domain/nobody.acme.test absent) > shingle-shard: read(domain/nobody.acme.test absent)")

	// The caller does not wait for this.
	const trace, caller = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	must(r.api.UpdateSite(metadata.AppendToOutgoingContext(patient(t), "traceparent", "00-"+trace+"-"+caller+"-01"), &shinglev1.UpdateSiteRequest{Site: &shinglev1.Site{
		Name:   "tenants/acme/sites/web",
		Config: &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": {Url: newOrigin(t, "new").URL}}},
	}}))(t)
	const (
		call    = "shingle-shard: shingle.v1.SiteService/UpdateSite(OK) > "
		barrier = call + "shingle-shard: take effect(site/acme/web) > shingle-shard: ask router(relay) > shingle-router: barrier() > "
	)
	awaitTrace(t, collector, caller, call+"shingle-shard: commit()",
		barrier+"shingle-router: sync() > shingle-shard: catch up()", barrier+"shingle-router: await ACK(far)")
	eventually(t, "the write is served", func() bool { return far.visit("shop.acme.test") == "new" })
	for _, span := range collector.Spans() {
		if text := fmt.Sprint(span); strings.Contains(text, "PRIVATE KEY") || strings.Contains(text, r.token) || span.Parent == caller && span.Trace != trace {
			t.Errorf("a span is %s", text)
		}
	}
	if log := s.Log.String(); strings.Contains(log, "library=") {
		t.Errorf("the shard's log is:\n%s", tail(log))
	}
}

func TestABadTelemetryVariableIsRefusedAtTheStart(t *testing.T) {
	shell{t, []string{"OTEL_TRACES_EXPORTER=zipkin"}}.refuse(2, "OTEL_TRACES_EXPORTER: want otlp or none",
		"router --xds-addr 127.0.0.1:0 --shards", must(harness.FreeAddr())(t).String())
}
