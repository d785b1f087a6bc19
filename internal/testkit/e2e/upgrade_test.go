//go:build upgrade

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
)

// `make upgrade-test` builds the last release, and runs this.
func TestAnEnvoyOfTheLastReleaseKeepsItsConnectionsThroughTheUpgrade(t *testing.T) {
	const name, sibling, cold = "a.acme.test", "b.acme.test", "c.acme.test"
	release := must(filepath.Abs("../../../bin/last-release"))(t)
	r := newRig(t)
	r.serveOwn(name, "web")
	r.serve("acme/web", sibling, cold)

	old := harness.Shard{Binary: release, Etcd: r.store.Listen(t), KeyFile: r.shard.KeyFile, Dir: t.TempDir(), LogLevel: "info"}
	process := must(old.Start())(t)
	t.Cleanup(process.Kill)
	check(t, process.Await(patient(t), harness.ReadyLine, 1))
	relay := relaytest.New(t, old.XDS.String())
	config := r.envoyConfig("old", relay.Addr())
	config.Shingle = release
	envoy := must(harness.StartEnvoy(patient(t), config))(t)
	t.Cleanup(envoy.Stop)
	check(t, envoy.WaitReady(patient(t)))
	e := &edge{visitor: visitor{t, envoy.HTTPS.String(), r.roots}, envoy: envoy}

	open := e.open(name, http2)
	open.expect(sibling, "web")
	stops := []func(){e.traffic(name, "web", "edited"), e.open(name, http2).load(name, "web", "edited")}
	relay.Retarget(r.shard.XDS.String())
	relay.Cut()
	relay.Restore()
	check(t, process.Stop())
	eventually(t, "the listener is replaced", func() bool { return e.stat("listener_manager.listener_modified") > 0 })

	r.site("acme/web", newOrigin(t, "edited"))
	r.run("domain delete " + sibling + " --wait")
	if got := open.expect(name, "edited").header; got.Get("Got-X-Shingle-Tenant") != "acme" || got.Get("Got-X-Real-Ip") != "127.0.0.1" || got.Get("Saw-Proto") != "https" {
		t.Errorf("on a connection from before, the origin was told %v", got)
	}
	open.expect(cold, "edited")
	open.expect(sibling, "404")
	e.expect(cold, "edited")
	e.expect(sibling, refused)
	for _, stop := range stops {
		stop()
	}
}
