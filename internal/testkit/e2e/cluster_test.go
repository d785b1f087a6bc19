package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func (r *rig) cluster() *shinglev1.Cluster {
	r.t.Helper()
	return must(r.api.GetCluster(patient(r.t), new(shinglev1.GetClusterRequest)))(r.t)
}

// grow adds shards, and returns them all once each holds just its share.
func (r *rig) grow(more int) []*shard {
	shards := []*shard{r.shard}
	for range more {
		shards = append(shards, r.newShard())
	}
	eventually(r.t, "every partition has just two holders", func() bool {
		c, copies := r.cluster(), 0
		for _, s := range c.GetShards() {
			copies += int(s.GetLoadedPartitionCount())
		}
		return len(c.GetShards()) == len(shards) && len(c.GetRouters()) == len(shards) &&
			copies == 2*model.Partitions && c.GetSingleHolderPartitionCount()+c.GetUnheldPartitionCount() == 0
	})
	return shards
}

// replicasOf returns the ids of the shards that hold a name.
func (r *rig) replicasOf(name string) (ids []string) {
	r.t.Helper()
	for _, h := range must(r.api.LocateHostname(patient(r.t), &shinglev1.LocateHostnameRequest{Hostname: name}))(r.t).GetHolders() {
		ids = append(ids, h.GetShard().GetId())
	}
	return ids
}

func (s *shard) id() string { return s.link.Addr() }

func TestEachShardHoldsItsShareAndServesEveryName(t *testing.T) {
	r := newRig(t)
	r.fill(300)
	shards := r.grow(2)
	var edges []*edge
	for i, s := range shards {
		edges = append(edges, r.newEdge(fmt.Sprint("edge", i), s.XDS.String()))
		for _, name := range numbered("d%d.many.test", 30) {
			edges[i].expect(name, "web")
		}
		edges[i].expect("nobody.many.test", refused)
	}
	for _, s := range r.cluster().GetShards() {
		if n := s.GetLoadedPartitionCount(); n < 600 || n > 770 {
			t.Errorf("one of three shards holds %d partitions", n)
		}
	}
	holders := r.replicasOf("d0.many.test")
	if table := r.run("domain locate D0.many.test"); len(holders) != 2 || !strings.Contains(table, holders[0]) || !strings.Contains(table, holders[1]) {
		t.Errorf("the holders are %v, and the command says:\n%s", holders, table)
	}

	// A wait on one shard covers the Envoys of all.
	for i, s := range slices.Concat(shards, shards) {
		label := fmt.Sprint("v", i)
		s.run("site put acme/web --wait --origin " + newOrigin(t, label).URL)
		for _, e := range edges {
			e.expect("d0.many.test", label)
		}
	}

	// Borrowers that lose their lender are noticed by shards that do not hold it.
	lenders := r.replicasOf("*.lent.test")
	r.run("domain add *.lent.test --tenant acme --certificate-only --verified --wait")
	names := numbered("n%d.lent.test", 12)
	if !slices.ContainsFunc(names, func(name string) bool { return !slices.Equal(r.replicasOf(name), lenders) }) {
		t.Fatal("every borrower is held with its lender")
	}
	r.addBatch("web", names)
	r.run("domain delete *.lent.test --wait")
	for _, name := range names {
		eventually(t, name+" has a certificate of its own", func() bool { return r.visit(name) == "v5" })
	}
}

func TestRoutersMoveToTheSecondReplicaWhenTheFirstIsDeadOrSlow(t *testing.T) {
	r := newRig(t)
	r.fill(400)
	shards := r.grow(2)
	remote := slices.DeleteFunc(numbered("d%d.many.test", 400), func(name string) bool {
		return slices.Contains(r.replicasOf(name), r.shard.id())
	})
	visit := func() {
		t.Helper()
		for _, name := range remote[:15] {
			r.expect(name, "web")
		}
		remote = remote[15:]
	}
	visit()
	for _, s := range shards[1:] {
		s.link.SetDelay(time.Minute) // longer than a handshake waits
		visit()
		s.link.SetDelay(0)
		s.link.Cut()
		visit()
		s.link.Restore()
		eventually(t, "the shard is linked again", func() bool { return r.cluster().GetSingleHolderPartitionCount() == 0 })
	}
}

func TestEnvoysSpreadOutAfterAScaleUpAndMoveOffAShardThatStops(t *testing.T) {
	r := newRig(t)
	r.serveOwn("*.acme.test", "web")
	xds := must(harness.FreeAddr())(t)
	var edges []*edge
	for i := range 3 {
		edges = append(edges, r.newEdge(fmt.Sprint("edge", i), r.shard.XDS.String()+","+xds.String()))
	}
	added := r.newShard("--xds-addr", xds.String())
	eventually(t, "each shard has two of the four Envoys", func() bool {
		routers := r.cluster().GetRouters()
		return len(routers) == 2 && len(routers[0].GetEnvoys()) == 2 && len(routers[1].GetEnvoys()) == 2
	})
	check(t, added.Stop())
	for _, e := range edges {
		e.expect("cold.acme.test", "web")
	}
}

func TestARelaySubscribesOnceHoweverManyEnvoysAsk(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "web")
	xds := must(harness.FreeAddr())(t).String()
	relay := must(harness.Start(exec.Command(shingleBinary,
		"router", "--id", "relay", "--shards", r.shard.Link.String(), "--xds-addr", xds, "--allow-origins", "127.0.0.0/8")))(t)
	t.Cleanup(func() { check(t, relay.Stop()) })

	var counts []int
	for n := 1; n <= 2; n++ {
		r.newEdge(fmt.Sprint("edge", n), xds).expect("shop.acme.test", "web")
		eventually(t, "the relay reports the Envoy's name", func() bool {
			var c struct {
				Routers []struct {
					ID            string
					Subscriptions int `json:"subscription_count"`
					Envoys        []struct {
						Names int `json:"hostname_count"`
					}
				}
			}
			check(t, json.Unmarshal([]byte(r.run("cluster -o json")), &c))
			for _, router := range c.Routers {
				if router.ID == "relay" && len(router.Envoys) == n && router.Envoys[n-1].Names == 1 {
					counts = append(counts, router.Subscriptions)
				}
			}
			return len(counts) == n
		})
	}
	if counts[0] == 0 || counts[1] != counts[0] {
		t.Errorf("with one Envoy and then two, the relay has %v subscriptions", counts)
	}
}

func TestARecordThatCannotBeReadKeepsItsLastGoodForm(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "web")
	r.expect("shop.acme.test", "web")
	site := storetest.ServingKey(model.SiteKey("acme", "web"))
	good := r.store.Dump(t)[site]
	r.store.PutRaw(t, storetest.ServingKey(model.DomainKey(hostname.MustParse("shop.acme.test"))), "\x02from a later release")
	r.store.PutRaw(t, site, "\x01\xff damaged")
	r.run("tenant update acme --display-name since --wait")
	if n := r.cluster().GetShards()[0].GetUnreadableRecordCount(); n != 2 || !strings.Contains(r.shard.Log.String(), "key=site/acme/web") {
		t.Errorf("%d records are reported as unreadable", n)
	}

	// A wait for such a record fails, until it is mended.
	wait := func() error {
		change := model.Change{Key: model.SiteKey("acme", "web")}
		check(t, r.store.View(t.Context(), func(tx *store.Tx) error { change.Position = tx.Position(); return nil }))
		return r.api.Wait(patient(t), &shinglev1.Site{ChangeToken: change.Token()})
	}
	if err := wait(); err == nil || !strings.Contains(err.Error(), "cannot read the record") {
		t.Errorf("waiting for a damaged site: %v", err)
	}
	r.store.PutRaw(t, site, good)
	check(t, wait())
	r.store.PutRaw(t, site, "\x01\xff damaged")
	r.run("tenant update acme --display-name again --wait")

	r.expect("shop.acme.test", "web")
	check(t, r.shard.Stop())
	r.shard.start()
	r.newEdge("later", r.xds.Addr()).expect("shop.acme.test", "web")
}
