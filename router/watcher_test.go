package router_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

const (
	www   = "www.example.com"
	aside = "example.org"
)

// woken returns the names that w has been woken for.
func (w watcher) woken() (names []string) {
	select {
	case <-w.Wake():
		for _, name := range w.Changes().Names {
			names = append(names, name.String())
		}
	default:
	}
	slices.Sort(names)
	return names
}

func TestWatchersShareSubscriptionsAndRenderings(t *testing.T) {
	r := newRig(t)
	r.put(domain("acme", wildcard))
	first, second := r.watch(app, www), r.watch(app)
	r.settle()
	if len(r.subscribed) != 7 {
		t.Errorf("want two names, the wildcard, its chain, tenant and site, and the deployment; got %v", r.subscribed)
	}
	if a, b := first.entry(www), second.entry(app); a.Table == "" || a.Table != b.Table || first.routes(www).Site != second.routes(app).Site || a.Secret != b.Secret {
		t.Errorf("two hosts of one wildcard have %+v and %+v", a, b)
	}
	if got := r.FedBy(model.TenantKey("acme")).Names; len(got) != 2 || len(got[first.Watcher]) != 2 || len(got[second.Watcher]) != 1 {
		t.Errorf("the tenant feeds %v", got)
	}
	if got := r.FedBy(model.SiteKey("acme", "web")); !slices.Equal(got.Tables, []string{first.entry(app).Table}) || len(got.Names) > 0 {
		t.Errorf("the site feeds %v", got)
	}
}

func TestEditWakesOnlyThoseWhoHoldIt(t *testing.T) {
	r := newRig(t)
	r.put(domain("acme", app), domain("acme", www), domain("other", aside))
	both, one, neither := r.watch(app, www), r.watch(www), r.watch(aside)
	wakes := func(want ...[]string) {
		t.Helper()
		r.settle()
		if got := [][]string{both.woken(), one.woken(), neither.woken()}; !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("woken for %q, want %q", got, want)
		}
	}
	wakes([]string{app, www}, []string{www}, []string{aside})

	secret := both.entry(app).Secret
	both.WatchTable(both.entry(app).Table)
	neither.WatchTable(neither.entry(aside).Table)
	r.put(site("acme", "http://192.0.2.9"))
	r.settle()
	if a, b := both.Changes(), neither.Changes(); len(a.Tables) != 1 || len(a.Names)+len(b.Tables) > 0 {
		t.Errorf("an edit of a site changed %+v, and elsewhere %+v", a, b)
	}
	wakes(nil, nil, nil)
	if both.entry(app).Secret != secret {
		t.Error("an edit to the site rendered a secret again")
	}
	r.put(domain("other", app))
	wakes([]string{app}, nil, nil)
	r.put(tenant("acme"), domain("acme", wildcard))
	wakes(nil, nil, nil)
}

func TestStalledDNSHoldsUpOnlyItsSite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.put(site("acme", "http://slow.test"), domain("acme", app), domain("other", aside))
		w := r.watch(app, aside)
		defer w.Unwatch(hostname.MustParse(app))
		r.settle()
		synctest.Wait()
		r.want(w, app, cannotTell)
		r.want(w, aside, r.served("other", aside))

		w.WatchTable(w.entry(app).Table)
		r.reports["slow.test"](origin.Resolution{Failing: true})
		r.want(w, app, r.served("acme", app))
		if !w.routes(app).Site.Clusters[0].Unresolved || len(w.Changes().Tables) != 1 {
			t.Error("the cluster is not unresolved, or its route table has not changed")
		}
	})
}

func TestLastWatcherReleasesEverything(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.put(site("acme", "http://one.test"), site("other", "https://one.test"), domain("acme", wildcard), domain("other", aside))
		first, second := r.watch(app, aside), r.watch(app)
		holds := func(subscriptions, lookups int) {
			t.Helper()
			r.settle()
			synctest.Wait()
			if len(r.subscribed) != subscriptions || len(r.reports) != lookups {
				t.Errorf("got %v and %d lookups, want %d and %d", r.subscribed, len(r.reports), subscriptions, lookups)
			}
		}
		holds(9, 1)
		r.put(site("other", "https://two.test"))
		holds(9, 2)
		first.Unwatch(hostname.MustParse(app))
		first.Unwatch(hostname.MustParse(aside))
		holds(6, 1)
		second.Unwatch(hostname.MustParse(app))
		holds(0, 0)
	})
}

func TestFailoverRendersNothingAndWakesNobody(t *testing.T) {
	r := newRig(t)
	d := domain("acme", app)
	r.put(d)
	w := r.watch(app)
	r.settle()
	before := w.entry(app)
	w.woken()

	r.revision++
	between := model.Answer{Key: d.Key(), Position: r.answer(d.Key()).Position}
	for key := range r.subscribed {
		r.set(key, r.records[key]) // the same, at a later position
	}
	r.settle()
	r.deliver(between)
	after := w.entry(app)
	if woken := w.woken(); woken != nil || after.Table != before.Table || after.Secret != before.Secret {
		t.Errorf("woken for %q; the entry was %+v, and is %+v", woken, before, after)
	}
	if after.Position.Revision != r.revision {
		t.Errorf("the entry is of revision %d, want %d", after.Position.Revision, r.revision)
	}

	rekeyed := r.answer(d.Key())
	rekeyed.Position.Revision++
	rekeyed.PrivateKey = []byte("another")
	r.deliver(rekeyed)
	if woken := w.woken(); !slices.Equal(woken, []string{app}) || w.entry(app).Secret.Hash == before.Secret.Hash {
		t.Errorf("a new private key woke %q, or changed no secret", woken)
	}
}

func TestAbsencesAreKeptForAWhileAndOverriddenAtOnce(t *testing.T) {
	r := newRig(t)
	ask := func(name string, want outcome) {
		t.Helper()
		w := r.watch(name)
		r.want(w, name, want) // with no shard's answer since
		r.settle()
		w.Unwatch(hostname.MustParse(name))
	}
	ask(app, cannotTell)
	ask(app, notServed)
	r.put(domain("acme", app))
	r.settle()
	ask(app, r.served("acme", app))

	for i := range 3000 {
		ask(fmt.Sprintf("junk%d.example.com", i), cannotTell)
	}
	if n := len(r.subscribed); n != 2048+2 {
		t.Errorf("%d subscriptions are left, want those of 2,048 names, their wildcard and the deployment", n)
	}
	r.Sweep(time.Now().Add(time.Minute))
	if len(r.subscribed) > 0 {
		t.Errorf("%d subscriptions are left a minute later", len(r.subscribed))
	}
}

func TestProspects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.put(site("acme", "http://one.test"), domain("acme", app))
		w, name := r.watch(app), hostname.MustParse(app)
		defer w.Unwatch(name)
		r.settle()
		synctest.Wait()
		want := func(want delta.Prospect, when string) {
			t.Helper()
			if got := w.Prospect(name); got != want {
				t.Errorf("%s: got %v, want %v", when, got, want)
			}
		}
		addresses := []netip.Addr{netip.MustParseAddr("192.0.2.7")}
		r.reports["one.test"](origin.Resolution{Addresses: addresses})
		want(delta.Fetchable, "with all well")
		w.woken()
		r.reports["one.test"](origin.Resolution{Addresses: addresses, Failing: true})
		want(delta.OriginsInDoubt, "with DNS failing")
		if woken := w.woken(); woken != nil {
			t.Errorf("DNS failing woke %v", woken)
		}
		r.unheld.Add(model.TenantKey("acme").Partition())
		want(delta.Unreachable, "with no holder of its tenant")
	})
}
