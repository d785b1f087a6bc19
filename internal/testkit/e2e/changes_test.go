package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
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

// Every other change is to an origin that Envoy has never had, and those between move a split.
func TestOriginsAreSwappedUnderLoadAndAWaitIsNeverEarly(t *testing.T) {
	const changes, name = 1000, "shop.acme.test"
	r := newRig(t)
	edges := []*edge{r.edge, r.newEdge("second", r.grow(1)[1].XDS.String())}
	old, next := newOrigin(t, "up"), newOrigin(t, "up")
	r.site("acme/web", old)
	r.serve("acme/web", name)
	var probes []*browser
	for _, e := range edges {
		defer e.traffic(name, "up")()
		for _, protocol := range []string{http1, http2} {
			probes = append(probes, e.open(name, protocol))
			defer e.open(name, protocol).load(name, "up")()
		}
	}

	for i := range changes {
		weight := []int32{100, 50, 100, 0, 100, 90}[i%6]
		if i%2 == 0 {
			old, next = next, newOrigin(t, "up")
		}
		version := strconv.Itoa(i)
		check(t, r.api.Wait(patient(t), must(r.api.UpdateSite(patient(t), &shinglev1.UpdateSiteRequest{Site: &shinglev1.Site{
			Name: "tenants/acme/sites/web",
			Config: &shinglev1.SiteConfig{
				Origins:         map[string]*shinglev1.Origin{"old": {Url: old.URL}, "next": {Url: next.URL}},
				Routes:          []*shinglev1.Route{{Split: []*shinglev1.WeightedOrigin{{Origin: "next", Weight: weight}, {Origin: "old", Weight: 100 - weight}}}},
				ResponseHeaders: &shinglev1.HeaderChanges{Set: map[string]string{"version": version}},
			},
		}}))(t)))
		before := next.requests.Load()
		for j := range probes {
			// Each is first in turn, which is when a wait that was early would show.
			if got := probes[(i+j)%len(probes)].expect(name, "up").header.Get("Version"); got != version {
				t.Fatalf("after the wait for version %s, a request saw %q", version, got)
			}
		}
		if got := next.requests.Load() - before; weight == 100 && got < int64(len(probes)) {
			t.Fatalf("version %s sent %d requests to its origin", version, got)
		}
	}
}

// load repeats a request on b's connection until the function that it returns is called.
func (b *browser) load(target string, want ...string) (stop func()) {
	const most = 100_000
	quit := make(chan struct{})
	var group sync.WaitGroup
	group.Go(func() {
		tick := time.NewTicker(10 * time.Millisecond)
		defer tick.Stop()
		for range most {
			if got, err := b.do(http.MethodGet, target, nil); err != nil || !slices.Contains(want, got.String()) {
				b.t.Errorf("load on %s: got %s, %v", target, got, err)
				return
			}
			select {
			case <-quit:
				return
			case <-tick.C:
			}
		}
	})
	return func() { close(quit); group.Wait() }
}

func TestAWaitNamesTheEnvoyThatLags(t *testing.T) {
	r := newRig(t)
	r.serveOwn("shop.acme.test", "old")
	r.expect("shop.acme.test", "old")
	r.xds.Hold()
	r.refuse(7, "Envoy first", "site put acme/old --wait --timeout 3s --origin "+newOrigin(t, "new").URL)
	r.expect("shop.acme.test", "old")
	if status := r.run("site status acme/old"); !strings.Contains(status, "pending") || !strings.Contains(status, "first") {
		t.Errorf("the status does not name the Envoy:\n%s", status)
	}
	r.xds.Release()
	eventually(t, "the write takes effect all the same", func() bool { return r.visit("shop.acme.test") == "new" })
}

func TestAWaitFailsWhileAnEnvoyCannotListen(t *testing.T) {
	r := newRig(t)
	taken := newOrigin(t, "squatter").Listener.Addr().String()
	deaf := r.newEdge("deaf", r.shard.XDS.String(), "--https-addr", taken)
	r.refuse(exitRejected, "Envoy deaf rejected", "domain add shop.acme.test --site bystander/web --verified --wait")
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
