package e2e

import (
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
)

const (
	exitUsage       = 2
	exitNotFound    = 3
	exitConflict    = 4
	exitDenied      = 5
	exitUnavailable = 6
	exitLagging     = 7
	// briefWait is for a wait that must not succeed.
	briefWait = " --wait --timeout 2s"
)

// routerOf returns the id of the router that an Envoy is connected to, or "".
func (r *rig) routerOf(envoy string) string {
	for _, router := range r.cluster().GetRouters() {
		if slices.ContainsFunc(router.GetEnvoys(), func(e *shinglev1.Envoy) bool { return e.GetId() == envoy }) {
			return router.GetId()
		}
	}
	return ""
}

// awaitMissing waits until just these are listed as missing.
func (r *rig) awaitMissing(ids ...string) {
	r.t.Helper()
	eventually(r.t, "the missing are "+strings.Join(ids, ", "), func() bool {
		return slices.EqualFunc(r.cluster().GetMissing(), ids, func(m *shinglev1.MissingProcess, id string) bool { return m.GetId() == id })
	})
}

func TestAnEnvoyLeavesAServerThatIsCutOffAndComesBackIfNoneIsSound(t *testing.T) {
	r := newRig(t)
	r.serveOwn("*.acme.test", "web")
	r.serve("acme/web", "gone.example.test")
	isolated := r.grow(1)[1]
	// As with a Kubernetes Service, only a new connection to the balancer can lead elsewhere.
	balancer := relaytest.New(t, isolated.XDS.String())
	e := r.newEdge("mover", isolated.XDS.String()+","+balancer.Addr())
	e.expect("gone.example.test", "web")

	isolated.etcd.Cut()
	isolated.link.Cut()
	r.shard.link.Cut()
	r.refuse(exitLagging, "router "+isolated.id(), "domain delete gone.example.test"+briefWait)
	isolated.await("sending Envoys to try their other servers")
	e.expect("cold.acme.test", "web") // from the server that it has come back to
	r.awaitMissing(isolated.id(), "mover")

	balancer.Retarget(r.shard.XDS.String())
	eventually(t, "the deleted name is refused", func() bool { return e.visit("gone.example.test") == refused })
	eventually(t, "the Envoy is at the sound server", func() bool { return r.routerOf("mover") == r.shard.id() })
	isolated.etcd.Restore()
	isolated.link.Restore()
	r.shard.link.Restore()
	r.run("tenant suspend acme --wait")
	e.expect("cold.acme.test", "403")
}

func TestAPartitionWithoutAReplicaKeepsNoOtherNameFromChanging(t *testing.T) {
	r := newRig(t)
	shards := r.grow(2)
	// To know that a name is not served, a router needs its partition and that of its wildcard.
	held := func(name string) bool { return slices.Contains(r.replicasOf(name), r.shard.id()) }
	parents := numbered("d%d.test", 100)
	name := "www." + parents[slices.IndexFunc(parents, func(parent string) bool { return held("www."+parent) && held("*."+parent) })]
	r.serveOwn(name, "web")
	r.expect(name, "web")
	for _, s := range shards[1:] {
		s.link.Cut()
		defer s.link.Restore()
	}
	r.xds.Cut()
	r.run("domain delete " + name)
	r.xds.Restore()
	eventually(t, "the deleted name is refused", func() bool { return r.visit(name) == refused })
}

func TestAWaitNeedsEveryRunningReplicaOfTheRecord(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "web")
	other := r.grow(1)[1]
	other.etcd.Cut()
	r.refuse(exitLagging, "router "+other.id(), "domain delete shop.acme.test"+briefWait)
	other.etcd.Restore()
	r.serve("acme/web", "shop.acme.test")
	check(t, other.Stop())
	r.run("domain delete shop.acme.test --wait")
}

func TestWhatGoesWithoutAGoodbyeHoldsUpWaits(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "web")
	xds := must(harness.FreeAddr())(t).String()
	startRelay := func() *harness.Process {
		p := must(harness.Start(exec.Command(shingleBinary,
			"router", "--id", "relay", "--shards", r.shard.Link.String(), "--xds-addr", xds, "--allow-origins", "127.0.0.0/8")))(t)
		t.Cleanup(p.Kill)
		return p
	}
	relay, e := startRelay(), r.newEdge("far", xds)
	e.expect("shop.acme.test", "web")

	// The Envoy goes on serving, whatever has become of its router.
	relay.Kill()
	r.refuse(exitLagging, "router relay or Envoy far", "domain delete shop.acme.test"+briefWait)
	e.expect("shop.acme.test", "web")
	r.awaitMissing("relay", "far")
	if out, _, code := r.try("doctor"); code == 0 || !strings.Contains(out, "ROUTER_MISSING") || !strings.Contains(out, "ENVOY_MISSING") {
		t.Errorf("doctor exits %d:\n%s", code, out)
	}
	check(t, r.shard.Stop())
	r.shard.start()
	r.awaitMissing("relay", "far")
	relay = startRelay()
	r.run("tenant update acme --display-name back --wait")
	e.expect("shop.acme.test", refused)

	// A router that stops in good order is not waited for, but an Envoy that it leaves behind is.
	check(t, relay.Stop())
	r.refuse(exitLagging, "by Envoy far", "tenant update acme --display-name alone"+briefWait)
	r.awaitMissing("far")
	r.refuse(exitNotFound, "no router or Envoy", "cluster dismiss first")
	r.run("cluster dismiss far")
	r.run("tenant update acme --display-name dismissed --wait")
}

func TestAnEnvoySaysGoodbyeOnlyWhenItIsToldToStop(t *testing.T) {
	r := newRig(t)
	stopped := r.newEdge("stopped", r.xds.Addr())
	stopped.expect(bystanderName, "bystander")
	stopped.envoy.Stop()
	r.run("tenant update acme --display-name one --wait")

	// Two of these have the node id that the bootstrap has by default.
	cut := relaytest.New(t, r.shard.XDS.String())
	r.newEdge("envoy", cut.Addr())
	killed := must(harness.StartEnvoy(patient(t), r.envoyConfig("crash", r.xds.Addr())))(t)
	t.Cleanup(killed.Stop)
	check(t, killed.WaitReady(patient(t)))
	r.newEdge("envoy", r.xds.Addr())
	r.run("tenant update acme --display-name two --wait")
	cut.Cut()
	check(t, syscall.Kill(killed.PID(), syscall.SIGKILL))
	r.refuse(exitLagging, "by Envoy crash, envoy", "tenant update acme --display-name three"+briefWait)

	cut.Restore()
	r.newEdge("crash", r.xds.Addr())
	r.run("tenant update acme --display-name four --wait")
}

func TestAnEnvoySaysGoodbyeOverTLSAfterItsDrain(t *testing.T) {
	r := newTLSRig(t)
	e := r.newTLSEdge(r.xdsAddr)
	r.expectCold(e, "shop.acme.test")
	r.run("envoy drain --delay 0s --admin-addr " + strings.TrimPrefix(e.envoy.AdminURL(), "http://"))
	e.envoy.Stop()
	r.run("domain delete shop.acme.test --wait")
}
