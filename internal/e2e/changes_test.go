package e2e

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/harness"
	"github.com/shingle-proxy/shingle/store"
)

func TestChangesReachEveryEnvoyThatHoldsTheNameAndNoOther(t *testing.T) {
	r := newRig(t)
	r.serveOwn("a.acme.test", "a")
	r.serveOwn("b.acme.test", "b")
	holders, other := []*edge{r.edge, r.newEdge("second", r.shard.XDS.String())}, r.newEdge("other", r.shard.XDS.String())
	var open []*browser
	for _, e := range holders {
		e.expect("a.acme.test", "a")
		e.expect("b.acme.test", "b")
		open = append(open, e.open("a.acme.test", http2))
	}
	other.expect("b.acme.test", "b")
	received := other.received()
	expect := func(onNew, onOpen string) {
		t.Helper()
		for i, e := range holders {
			e.expect("a.acme.test", onNew)
			open[i].expect("a.acme.test", onOpen)
		}
	}

	r.site("acme/a", newOrigin(t, "edited"))
	expect("edited", "edited")

	r.run("domain update a.acme.test --site acme/b --wait")
	expect("b", "b")

	pair := r.issue("a.acme.test")
	r.run("domain update a.acme.test --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	for _, e := range holders {
		if !e.open("a.acme.test", http1).leaf.Equal(pair.Cert) {
			t.Error("an Envoy still has the old certificate")
		}
	}

	r.run("domain delete a.acme.test --wait")
	expect(refused, "404")
	for _, e := range holders {
		if hosts := e.hosts(); !slices.Equal(hosts, []string{"b.acme.test"}) {
			t.Errorf("after the deletion, an Envoy has %v", hosts)
		}
	}
	const pings = 100 // a few of them; the smallest response is larger
	if n := other.received() - received; n > pings {
		t.Errorf("an Envoy that does not hold the name was sent %d bytes", n)
	}
}

func TestOriginsAreSwappedUnderTrafficAndAWaitIsNeverEarly(t *testing.T) {
	r := newRig(t)
	labels := numbered("origin%d", 40)
	r.serveOwn("shop.acme.test", labels[0])
	stop := r.traffic("shop.acme.test", labels...)
	b := r.open("shop.acme.test", http2)
	for _, label := range labels[1:] {
		r.site("acme/"+labels[0], newOrigin(t, label))
		b.expect("shop.acme.test", label)
		r.expect("shop.acme.test", label)
	}
	stop()
}

func TestAWaitNamesTheEnvoyThatLags(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "old")
	r.expect("shop.acme.test", "old")
	r.xds.Hold()
	r.refuse(7, "Envoy first", "site put acme/old --wait --timeout 3s --origin "+newOrigin(t, "new").URL)
	r.expect("shop.acme.test", "old")
	r.xds.Release()
	eventually(t, "the write takes effect all the same", func() bool { return r.visit("shop.acme.test") == "new" })
}

func TestAWaitFailsWhileAnEnvoyCannotListen(t *testing.T) {
	r := newRig(t)
	taken := newOrigin(t, "squatter").Listener.Addr().String()
	deaf := r.newEdge("deaf", r.shard.XDS.String(), "--https-addr", taken)
	r.refuse(7, "Envoy deaf rejected", "domain add shop.acme.test --site bystander/web --verified --wait")
	deaf.envoy.Stop()
	r.serveOwn("other.acme.test", "web")
}

func TestExactlyOneVerifiedClaimWins(t *testing.T) {
	r := newRig(t)
	r.run("tenant create rival")
	r.site("rival/web", newOrigin(t, "rival"))
	r.site("acme/web", newOrigin(t, "acme"))

	// A pending claim neither serves nor blocks, and an owner is not displaced.
	r.run("domain add shop.example.com --site rival/web")
	r.expect("shop.example.com", refused)
	r.serve("acme/web", "shop.example.com")
	stop := r.traffic("shop.example.com", "acme")
	r.refuse(4, "another tenant", "domain update SHOP.example.com --tenant rival --verified")
	stop()

	replicas := map[string]*shard{"acme": r.shard, "rival": r.newShard()}
	for _, name := range numbered("race%d.example.com", 5) {
		codes := make(map[string]*int)
		var group sync.WaitGroup
		for tenant, spelling := range map[string]string{"acme": name, "rival": "RACE" + name[4:]} {
			code := new(int)
			codes[tenant] = code
			group.Go(func() {
				_, _, *code = replicas[tenant].try("domain add " + spelling + " --verified --wait --site " + tenant + "/web")
			})
		}
		group.Wait()
		winner := map[[2]int]string{{0, 4}: "acme", {4, 0}: "rival"}[[2]int{*codes["acme"], *codes["rival"]}]
		if winner == "" {
			t.Fatalf("%s: the claims exited with %d and %d", name, *codes["acme"], *codes["rival"])
		}
		check(t, r.api.Wait(t.Context(), must(r.api.GetDomain(t.Context(), &shinglev1.GetDomainRequest{Name: "tenants/-/domains/" + name}))(t)))
		r.expect(name, winner)
	}
}

// addBatch gives acme vouched domains, and waits for them.
func (r *rig) addBatch(site string, names []string) {
	r.t.Helper()
	for batch := range slices.Chunk(names, store.MaxBatch) {
		req := &shinglev1.BatchCreateDomainsRequest{Parent: "tenants/acme"}
		for _, name := range batch {
			req.Requests = append(req.Requests, &shinglev1.CreateDomainRequest{
				DomainId: name, Domain: &shinglev1.Domain{Site: "tenants/acme/sites/" + site, Vouched: true},
			})
		}
		check(r.t, r.api.Wait(patient(r.t), must(r.api.BatchCreateDomains(patient(r.t), req))(r.t).GetDomains()[0]))
	}
}

// Whether Envoy's bytes level off too is for the benchmark to show.
func TestAWebSocketOutlivesAThousandOtherDomainsWhichLeaveNothingBehind(t *testing.T) {
	r := newRig(t)
	r.serveOwn("chat.acme.test", "web")
	r.run("domain add *.churn.test --tenant acme --certificate-only --verified --wait")
	echo := r.socket("chat.acme.test")
	secrets, stats := r.stat(harness.SecretsHeld), r.stat("listener_manager.lds.update_attempt")

	for round := range 10 {
		names := numbered(fmt.Sprintf("r%d-%%d.churn.test", round), 100)
		r.addBatch("web", names)
		for _, name := range names {
			r.expect(name, "web")
			must(r.api.DeleteDomain(t.Context(), &shinglev1.DeleteDomainRequest{Name: "tenants/acme/domains/" + name}))(t)
		}
		echo()
	}
	eventually(t, "Envoy holds what it did before", func() bool {
		return r.stat(harness.SecretsHeld) == secrets && slices.Equal(r.hosts(), []string{"chat.acme.test"})
	})
	if got := r.stat("listener_manager.lds.update_attempt"); got != stats {
		t.Errorf("the listeners were updated %d times", got-stats)
	}
	echo()
}
