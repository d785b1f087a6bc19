package e2e

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// With room for a few dozen names, nearly every visit evicts one, and races with that.
func TestEvictedNamesWorkOnNewConnectionsAndOpenOnesThroughReconnects(t *testing.T) {
	r := newRig(t)
	r.fill(300)
	shards := r.grow(1)
	const required, hot = "d0.many.test", "d1.many.test"
	e := r.newEdge("small", r.xds.Addr(), "--budget", "1MiB", "--require", required)
	e.expect(required, "web")
	loaded := e.secrets()[required]
	defer e.traffic(hot, "web")()

	names := numbered("d%d.many.test", 300)
	open := []*browser{e.open(names[2], http2), e.open(names[3], http2), e.open(names[4], http1)}
	for round := range 4 {
		var group sync.WaitGroup
		for i, b := range open {
			group.Go(func() {
				for _, name := range names[i*100:][:100] {
					e.expect(name, "web")
					b.expect(name, "web")
					b.expect(b.sni, "web")
				}
			})
		}
		group.Wait()
		r.xds.Retarget(shards[(round+1)%2].XDS.String())
		r.xds.Cut()
		r.xds.Restore()
	}

	eventually(t, "Envoy is within its budget", func() bool { return len(e.hosts()) < 150 && e.stat(harness.SecretsHeld) < 100 })
	if e.secrets()[required] != loaded || !slices.Contains(e.hosts(), required) {
		t.Error("the required name was evicted")
	}
}

func TestIdleNamesAndJunkLeaveNothingBehind(t *testing.T) {
	r := newRig(t)
	r.serveOwn("acme.test", "web")
	r.serve("acme/web", "other.acme.test")
	subscriptions := func() (n int32) {
		for _, router := range r.cluster().GetRouters() {
			n += router.GetSubscriptionCount()
		}
		return n
	}
	eventually(t, "the router reports the bystander", func() bool { return subscriptions() > 0 })
	before := subscriptions()

	e := r.newEdge("idle", r.xds.Addr(), "--idle-after", "2s")
	b := e.open("acme.test", http2)
	for _, junk := range numbered("junk%d.acme.test", 100) {
		b.expect(junk, "404")
		e.expect(junk, refused)
	}
	b.expect("other.acme.test", "web")
	e.expect("ACME.test", "web")

	// A name that was not found is served the moment that it exists, remembered or not.
	r.serve("acme/web", "junk0.acme.test", "junk99.acme.test")
	for _, name := range []string{"junk0.acme.test", "junk99.acme.test"} {
		b.expect(name, "web")
		e.expect(name, "web")
	}

	eventually(t, "Envoy holds nothing", func() bool {
		return len(e.hosts()) == 0 && e.stat(harness.SecretsHeld) == 0 && !strings.Contains(e.admin("/clusters"), "origin-")
	})
	eventually(t, "the router has let go", func() bool { return subscriptions() == before })
	b.expect("acme.test", "web")
	b.expect("other.acme.test", "web")
	b.expect("junk1.acme.test", "404")
	contains(t, "the metrics", r.shard.metrics(), `shingle_unknown_total{resource="secret"} 100`, "shingle_evictions_total", "shingle_shed_total")
}

func TestOneEnvoysFloodIsShedAndStarvesNoOther(t *testing.T) {
	r := newRig(t)
	r.fill(50)
	m := newMockEnvoy(t, r.shard.XDS)
	m.flood(numbered("junk%d.example.com", 30_000))
	for _, name := range numbered("d%d.many.test", 50) {
		r.expect(name, "web")
	}
	eventually(t, "all of the junk is answered", func() bool { return m.waiting() == 0 })
	if metrics := r.shard.metrics(); strings.Contains(metrics, `shingle_shed_total{resource="secret"} 0`) {
		t.Errorf("nothing was shed:\n%s", tail(metrics))
	}
}
