package router_test

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/router"
)

const (
	app      = "app.example.com"
	wildcard = "*.example.com"
)

func TestWhichRecordsServeAName(t *testing.T) {
	type records = []model.Record
	for name, c := range map[string]struct {
		records      records
		host         string
		site, lender string // empty if it is not served
	}{
		"nothing":                       {nil, app, "", ""},
		"exact beats wildcard":          {records{domain("acme", app), domain("other", wildcard)}, app, "acme", app},
		"wildcard":                      {records{domain("other", wildcard)}, app, "other", wildcard},
		"not two labels":                {records{domain("other", wildcard)}, "a.b.example.com", "", ""},
		"not its parent":                {records{domain("other", wildcard)}, "example.com", "", ""},
		"certificate-only wildcard":     {records{domain("acme", wildcard, noSite)}, app, "", ""},
		"exact with no site":            {records{domain("acme", app, noSite), domain("acme", wildcard)}, app, "", ""},
		"waiting for a certificate":     {records{domain("acme", app, noCertificate)}, app, "", ""},
		"wildcard waiting":              {records{domain("acme", app, noCertificate), domain("acme", wildcard, noCertificate)}, app, "", ""},
		"borrows its own":               {records{domain("acme", app, noCertificate), domain("acme", wildcard, noSite)}, app, "acme", wildcard},
		"borrows a shared one":          {records{domain("acme", app, noCertificate), domain("other", wildcard, shared)}, app, "acme", wildcard},
		"neither borrows nor gives way": {records{domain("acme", app, noCertificate), domain("other", wildcard)}, app, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			for _, late := range []string{c.host, wildcard} {
				r := newRig(t)
				r.put(c.records...)
				want := notServed
				if c.site != "" {
					want = r.served(c.site, c.lender)
				}
				w := r.watch(c.host)
				r.settle(model.DomainKey(hostname.MustParse(late)))
				if early := w.outcome(c.host); early != cannotTell && early != want {
					t.Errorf("before the answer for %s: got %+v", late, early)
				}
				r.settle()
				r.want(w, c.host, want)
			}
		})
	}
}

func TestANameWithItsOwnCertificateNeverAsksForItsWildcard(t *testing.T) {
	r := newRig(t)
	r.put(domain("acme", app))
	w := r.watch(app)
	if len(r.subscribed) != 2 { // itself and the deployment
		t.Errorf("subscribed to %v", r.subscribed)
	}
	r.settle(domain("acme", wildcard).Key())
	r.want(w, app, r.served("acme", app))
}

func TestCannotTellUntilEveryRecordFits(t *testing.T) {
	for _, key := range []model.Key{model.TenantKey("acme"), model.SiteKey("acme", "web"), chain.Key()} {
		r := newRig(t)
		record := r.records[key]
		r.put(domain("acme", app))
		r.set(key, nil) // its partition is behind the domain's
		w := r.watch(app)
		r.settle(key)
		r.want(w, app, cannotTell)
		r.settle()
		r.want(w, app, cannotTell)
		r.put(record)
		r.settle()
		r.want(w, app, r.served("acme", app))
	}

	for _, ahead := range []func(*model.Domain, *model.Tenant, *model.Site){
		func(d *model.Domain, t *model.Tenant, _ *model.Site) { d.TenantUid, t.Meta.Uid = 99, 99 },
		func(d *model.Domain, _ *model.Tenant, s *model.Site) { d.Site.Uid, s.Meta.Uid = 99, 99 },
		func(d *model.Domain, _ *model.Tenant, s *model.Site) { d.Site.Generation, s.Meta.Generation = 2, 3 },
	} {
		r := newRig(t)
		d, owner, s := domain("acme", app), tenant("acme"), site("acme", "http://192.0.2.9")
		ahead(d, owner, s)
		r.put(d)
		w := r.watch(app)
		r.settle()
		r.want(w, app, cannotTell)
		r.put(owner, s)
		r.settle()
		r.want(w, app, r.served("acme", app))
	}
}

func TestLaggingAnswerUndoesNothing(t *testing.T) {
	r := newRig(t)
	d := domain("acme", app)
	before := r.answer(d.Key())
	r.put(d)
	during := r.answer(d.Key())
	w := r.watch(app)
	r.settle()
	r.deliver(before)
	r.want(w, app, r.served("acme", app))

	r.set(d.Key(), nil)
	r.settle()
	r.deliver(during)
	r.want(w, app, notServed)
	if got := w.entry(app).Position.Revision; got != r.revision {
		t.Errorf("the entry is of revision %d, want %d", got, r.revision)
	}

	during.Position = model.Position{Epoch: 2, Revision: 1}
	r.deliver(during)
	r.settle()
	r.want(w, app, r.served("acme", app))
}

func TestLaggingAnswerUndoesNothingForARecordTakenUpAgain(t *testing.T) {
	r := newRig(t)
	exact, above := domain("acme", app), domain("other", wildcard)
	beforeIt := r.answer(above.Key())
	r.put(above)
	w := r.watch(app)
	r.settle()
	r.put(exact) // which needs no wildcard
	r.settle()
	r.set(exact.Key(), nil)
	r.settle(above.Key())
	r.deliver(beforeIt)
	r.want(w, app, cannotTell)

	r.set(above.Key(), nil) // the same answer as the one that lagged, but true
	r.settle()
	r.want(w, app, notServed)
}

func TestSyncWaitsForTheRecordsThatAnswersLeadTo(t *testing.T) {
	r := newRig(t)
	r.put(domain("acme", app), domain("other", wildcard))
	w := r.watch(app)
	r.settle()
	r.set(domain("acme", app).Key(), nil)
	if err := r.Sync(t.Context(), model.Position{Epoch: 1, Revision: r.revision}); err != nil {
		t.Fatal(err)
	}
	r.want(w, app, r.served("other", wildcard))
}

// An awaitedLink is a rig's link whose shards answer all that is due when they are awaited.
type awaitedLink struct{ *rig }

func (l awaitedLink) Await(ctx context.Context, _ model.Position) error {
	return l.rig.Await(ctx, model.Position{Epoch: 1})
}

func TestFetchedWaitsForWholeNamesUnlessAPartitionHasNoReplica(t *testing.T) {
	r := newRig(t)
	r.Router = router.New(awaitedLink{r}, r, slog.New(slog.DiscardHandler))
	r.put(domain("acme", app))
	w := r.watch(app)

	r.unheld.Add(model.Partitions - 1)
	r.Fetched(t.Context())
	if w.Lookup(hostname.MustParse(app)).Known {
		t.Error("it waited for the shards")
	}
	r.unheld = model.PartitionSet{}
	r.Fetched(t.Context())
	r.want(w, app, r.served("acme", app))
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func TestIncrementalEntriesEqualAFreshRouters(t *testing.T) {
	hosts := []string{app, "www.example.com", "example.com", "a.app.example.com"}
	for seed := range uint64(20) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newRig(t)
		w := r.watch()
		told := make(map[string]outcome) // what a stream would hold of each watched name
		var old []model.Answer
		for range 100 {
			owner, host := pick(random, "acme", "other"), pick(random, hosts...)
			d := domain(owner, pick(random, host, wildcard, "*."+app), pick(random, noCertificate, noSite, shared, func(*model.Domain) {}))
			old = append(old, r.answer(d.Key()))
			switch _, watched := told[host]; random.IntN(6) {
			case 0, 1:
				r.put(d)
			case 2:
				r.set(d.Key(), nil)
			case 3:
				r.put(site(owner, pick(random, "http://192.0.2.3", "http://192.0.2.4")))
			case 4:
				r.deliver(pick(random, old...))
			case 5:
				if watched {
					w.Unwatch(hostname.MustParse(host))
					delete(told, host)
				} else {
					w.Watch(hostname.MustParse(host))
					told[host] = w.outcome(host)
				}
			}
			if random.IntN(3) > 0 {
				continue
			}
			r.Sweep(time.Now().Add(time.Hour))
			r.settle()
			changed := w.Changes().Names
			for host, was := range told {
				if slices.Contains(changed, hostname.MustParse(host)) {
					was = w.outcome(host)
				}
				was.Table = w.outcome(host).Table // an edit of a site changes no name
				told[host] = was
			}
			fresh := newRig(t)
			fresh.records = r.records
			for host, got := range told {
				reference := fresh.watch(host)
				fresh.settle()
				fresh.want(reference, host, got)
			}
			if len(fresh.subscribed) != len(r.subscribed) || t.Failed() {
				t.Fatalf("seed %d: subscribed to %v, and a fresh router to %v", seed, r.subscribed, fresh.subscribed)
			}
		}
	}
}
