package e2e

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
)

func TestAShardAtANewAddressIsReadyOnlyOnceRoutersHaveFoundIt(t *testing.T) {
	r := newRig(t)
	health := must(harness.FreeAddr())(t)
	name := relaytest.New(t, must(harness.FreeAddr())(t).String()) // as DNS would be, once its caches have run out
	moved := r.newShard("--id", "moved", "--health-addr", health.String(), "--advertise-fallback-addr", name.Addr())
	relay := must(harness.Start(exec.Command(shingleBinary,
		"router", "--id", "relay", "--shards", r.shard.Link.String(), "--xds-addr", must(harness.FreeAddr())(t).String())))(t)
	t.Cleanup(func() { check(t, relay.Stop()) })
	found := func() bool {
		return statusOf(t, health, "/healthz") == http.StatusOK && r.cluster().GetSingleHolderPartitionCount() == 0
	}
	eventually(t, "the shard has joined", func() bool { return found() && len(r.cluster().GetRouters()) == 3 })

	// With etcd down, the roster keeps the old address, and the name does not yet lead to the new one.
	r.shard.etcd.Cut()
	moved.etcd.Cut()
	moved.Kill()
	moved.link.Cut()
	moved.start()
	moved.await(harness.ReadyLine)
	if status := statusOf(t, health, "/healthz"); status != http.StatusServiceUnavailable {
		t.Errorf("no router has found the shard, and its /healthz is %d", status)
	}

	name.Retarget(moved.Link.String())
	eventually(t, "the shard is ready", func() bool { return statusOf(t, health, "/healthz") == http.StatusOK })
	if log := moved.Log.String(); strings.Contains(log, "reporting ready, though") {
		t.Errorf("the shard gave up on its routers:\n%s", tail(log))
	}
	r.shard.etcd.Restore()
	moved.etcd.Restore()
	moved.link.Restore()
	eventually(t, "the shard is found at its address", found)
}
