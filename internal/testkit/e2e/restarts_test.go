package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// fill stores n domains named d0.many.test and so on, served by acme/web. It writes their
// serving records straight to etcd, and nothing else, which is many times quicker.
func (r *rig) fill(n int) {
	t := r.t
	t.Helper()
	r.site("acme/web", newOrigin(t, "web"))
	r.run("domain add *.many.test --tenant acme --certificate-only --verified --wait")
	r.serve("acme/web", "first.many.test")
	d := r.store.Serving(t, "first.many.test")
	for names := range slices.Chunk(numbered("d%d.many.test", n), 128) {
		var puts []clientv3.Op
		for _, name := range names {
			d.Hostname = name
			puts = append(puts, clientv3.OpPut(store.DefaultPrefix+"/v1/"+storetest.ServingKey(d.Key()), "\x01"+string(must(proto.Marshal(d))(t))))
		}
		must(r.store.Etcd.Txn(t.Context()).Then(puts...).Commit())(t)
	}
	r.run("tenant update acme --display-name filled --wait --timeout 2m") // and so for all before it
}

func TestAFreshEnvoyIsSentNoneOfAHundredThousandDomains(t *testing.T) {
	r := newRig(t)
	empty := r.newEdge("before", r.xds.Addr()).received()
	r.fill(100_000)
	e := r.newEdge("after", r.xds.Addr())
	if hosts, n := e.hosts(), e.received(); len(hosts) > 0 || n > empty+1000 {
		t.Errorf("a fresh Envoy has hosts %v and was sent %d bytes; with an empty store it was %d", hosts, n, empty)
	}
	b := e.open("d99999.many.test", http2)
	b.expect("d99999.many.test", "web")
	b.expect("d100000.many.test", "404")
	b.expect("unknown.example.com", "421")
	e.expect("d100000.many.test", refused)
}

func TestRestartsOfShingleFailNoRequest(t *testing.T) {
	r := newRig(t)
	r.fill(5000)
	held := numbered("d%d.many.test", 50)
	for _, name := range held {
		r.expect(name, "web")
	}
	echo, secrets, stop := r.socket(held[0]), r.secrets(), r.traffic(held[1], "web")
	r.expect("first.many.test", "web")
	cold := numbered("d400%d.many.test", 4)
	resumed := func() {
		t.Helper()
		r.shard.await("Envoy connected")
		r.expect(cold[0], "web")
		r.expect("unknown.many.test", refused)
		cold = cold[1:]
		echo()
	}

	check(t, r.shard.Stop())
	r.shard.start()
	resumed()

	r.shard.Kill()
	r.shard.start()
	resumed()

	// With its copy, a shard needs no etcd.
	r.shard.Kill()
	r.shard.etcd.Cut()
	r.shard.start()
	resumed()

	// Without, it turns Envoy away until it has loaded everything, however slowly.
	check(t, r.shard.Stop())
	r.shard.loseCopy()
	r.shard.start()
	r.shard.await("cannot follow etcd")
	r.shard.etcd.SetDelay(2 * time.Millisecond)
	r.shard.etcd.Restore()
	resumed()
	if log := r.shard.Log.String(); !before(log, harness.ReadyLine, "Envoy connected") {
		t.Errorf("the shard served Envoy before it was ready:\n%s", tail(log))
	}

	// A wait that starts before Envoy is back still covers it.
	r.shard.Kill()
	r.shard.start()
	r.shard.await(harness.ReadyLine)
	r.run("domain delete first.many.test --wait")
	r.expect("first.many.test", refused)

	stop()
	now := r.secrets()
	for name, received := range secrets {
		if now[name] != received {
			t.Errorf("the secret for %s was removed or sent again", name)
		}
	}
	if hosts := r.hosts(); len(hosts) != len(held)+4 {
		t.Errorf("Envoy has %d hosts, want %d", len(hosts), len(held)+4)
	}
}

func TestAnotherReplicaSendsOnlyWhatChangedWhileEnvoyWasAway(t *testing.T) {
	r := newRig(t)
	for _, label := range []string{"kept", "edited", "deleted"} {
		r.serveOwn(label+".acme.test", label)
		r.expect(label+".acme.test", label)
	}
	kept := r.secrets()["kept.acme.test"]

	r.xds.Cut()
	other := r.newShard()
	pair := r.issue("edited.acme.test")
	other.run("domain delete deleted.acme.test")
	other.run("domain update edited.acme.test --site acme/kept", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	r.expect("deleted.acme.test", "deleted")
	r.xds.Retarget(other.XDS.String())
	r.xds.Restore()
	t.Cleanup(func() { r.xds.Retarget(r.shard.XDS.String()) })

	eventually(t, "Envoy has the changes", func() bool {
		return r.visit("deleted.acme.test") == refused && r.visit("edited.acme.test") == "kept" &&
			r.open("edited.acme.test", http1).leaf.Equal(pair.Cert)
	})
	r.expect("kept.acme.test", "kept")
	if r.secrets()["kept.acme.test"] != kept {
		t.Error("the secret that had not changed was sent again")
	}
}

func TestAReplicaThatLagsDoesNotTakeEnvoyBack(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "old")
	r.serve("acme/old", "cold.acme.test")
	lagging := r.newShard()
	lagging.etcd.Cut()
	r.shard.link.Cut()
	// No wait succeeds while a shard is missing.
	r.run("site put acme/new --origin " + newOrigin(t, "new").URL)
	r.run("domain add new.acme.test --site acme/new --verified")
	r.run("domain update shop.acme.test --site acme/new")
	eventually(t, "Envoy has the changes", func() bool { return r.visit("new.acme.test") == "new" && r.visit("shop.acme.test") == "new" })
	stop := r.traffic("shop.acme.test", "new")

	r.xds.Retarget(lagging.XDS.String())
	r.xds.Cut()
	r.xds.Restore()
	t.Cleanup(func() { r.xds.Retarget(r.shard.XDS.String()) })
	lagging.await("Envoy connected")
	r.expect("cold.acme.test", "old")
	r.expect("new.acme.test", "new") // which that replica has never heard of

	lagging.etcd.Restore()
	r.run("domain delete new.acme.test")
	eventually(t, "the replica catches up", func() bool { return r.visit("new.acme.test") == refused })
	stop()
}

func TestChangesThatEtcdCompactedWhileCutOffStillReachEnvoy(t *testing.T) {
	r := newRig(t)
	r.serveOwn("deleted.acme.test", "web")
	r.serve("acme/web", "cold.acme.test", "kept.acme.test")
	r.expect("deleted.acme.test", "web")
	b := r.open("kept.acme.test", http2)
	b.expect("added.acme.test", "404")
	writer := r.newShard()

	r.shard.etcd.Cut()
	writer.link.Cut()
	writer.run("domain add added.acme.test --site acme/web --verified")
	eventually(t, "it has a certificate", func() bool { return strings.Contains(writer.run("domain get -o json added.acme.test"), "ACTIVE") })
	writer.run("domain delete deleted.acme.test")
	head := must(r.store.Etcd.Get(t.Context(), "any"))(t).Header.GetRevision()
	must(r.store.Etcd.Compact(t.Context(), head, clientv3.WithCompactPhysical()))(t)
	r.expect("cold.acme.test", "web")
	r.expect("deleted.acme.test", "web")

	r.shard.etcd.Restore()
	r.shard.await("reloading partitions")
	eventually(t, "Envoy has both changes", func() bool {
		return r.visit("deleted.acme.test") == refused && must(b.do("GET", "added.acme.test", nil))(t).String() == "web"
	})
}
