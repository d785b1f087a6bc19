package router_test

import (
	"net/netip"
	"testing"
	"testing/synctest"

	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// rawSite returns version 2 of acme's site, with raw fields, whose version 1 had another origin.
func rawSite(lastGoodURL string, trial *model.Trial) *model.Site {
	s := site("acme", "http://192.0.2.2")
	s.Config.Envoy = &structpb.Struct{Fields: map[string]*structpb.Value{"include_request_attempt_count": structpb.NewBoolValue(true)}}
	s.Version, s.Trial = 2, trial
	if lastGoodURL != "" {
		s.LastGood = &model.SiteVersion{Version: 1, Config: site("acme", lastGoodURL).GetConfig()}
	}
	return s
}

func TestWhichVersionIsServed(t *testing.T) {
	const unavailable, good = 0, "http://192.0.2.1"
	rejection := &model.Rejection{Reason: "no good"}
	for name, c := range map[string]struct {
		site             *model.Site
		served, fallback int64
		untried          bool
	}{
		"untried":                    {rawSite(good, nil), 2, 1, true},
		"untried, and the first":     {rawSite("", nil), 2, unavailable, true},
		"accepted":                   {rawSite(good, &model.Trial{Accepted: true}), 2, 1, false},
		"accepted, and then refused": {rawSite(good, &model.Trial{Accepted: true, Rejection: rejection}), 2, 1, false},
		"rejected":                   {rawSite(good, &model.Trial{Rejection: rejection}), 1, unavailable, false},
		"rejected, and the first":    {rawSite("", &model.Trial{Rejection: rejection}), unavailable, unavailable, false},
	} {
		r := newRig(t)
		r.put(c.site, domain("acme", app))
		w := r.watch(app)
		r.settle()
		is := func(e delta.Routes, version int64) bool {
			return e.Site != nil && e.From.Number == version && (e.Site == render.Unavailable) == (version == unavailable)
		}
		if e := w.routes(app); !is(e, c.served) || e.Untried != c.untried {
			t.Errorf("%s: serves %+v", name, e.From)
		}
		if e := w.fallback(); !is(e, c.fallback) {
			t.Errorf("%s: falls back on %+v", name, e.From)
		}
	}
}

func TestAnOldVersionsOriginsAreResolvedOnlyOnceItIsNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		r.put(rawSite("http://old.test", nil), domain("acme", app))
		w, name := r.watch(app), hostname.MustParse(app)
		defer w.Unwatch(name)
		r.settle()
		synctest.Wait()
		if len(r.reports) > 0 {
			t.Fatalf("follows %v", r.reports)
		}
		if w.fallback().Site != nil || w.routes(app).Site == nil {
			t.Fatal("want the current version known, and the last good one not yet")
		}
		synctest.Wait()
		w.WatchTable(w.entry(app).Table)
		r.reports["old.test"](origin.Resolution{Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.7")}})
		if woken := w.Changes().Tables; len(woken) != 1 || w.fallback().From.Number != 1 {
			t.Errorf("woken for %v, with %+v", woken, w.fallback().From)
		}
	})
}

func TestASitesOwnRangesReachNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		inside := site("acme", "http://db.test")
		inside.AllowedRanges = []string{"10.0.0.0/8"}
		r.put(inside, site("other", "http://db.test"), domain("acme", app), domain("other", aside))
		w := r.watch(app, aside)
		defer w.Unwatch(hostname.MustParse(app))
		defer w.Unwatch(hostname.MustParse(aside))
		r.settle()
		synctest.Wait()
		r.reports["db.test in 10.0.0.0/8"](origin.Resolution{Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.1")}})
		r.want(w, aside, cannotTell)
		r.reports["db.test"](origin.Resolution{Addresses: []netip.Addr{}, Failing: true})
		if name := w.routes(app).Site.Clusters[0].Name; name == w.routes(aside).Site.Clusters[0].Name {
			t.Errorf("both sites have cluster %s", name)
		}
	})
}

func TestSuspensionAndRedirectsNeedNoSite(t *testing.T) {
	r := newRig(t)
	redirect := &shinglev1.DomainRedirect{Hostname: www}
	r.put(rawSite("http://192.0.2.1", nil), domain("acme", app), domain("acme", aside, noSite, func(d *model.Domain) { d.Redirect = redirect }))
	w := r.watch(app, aside)
	r.settle()
	if w.routes(aside).Site.Table.Hash != (render.Policies{}).DomainRedirect(redirect).Table.Hash {
		t.Error("the redirect is not served")
	}

	suspended := tenant("acme")
	suspended.Suspended, suspended.SuspendedStatus = true, 402
	r.put(suspended)
	r.settle()
	for _, name := range []string{app, aside} {
		if w.routes(name).Site.Table.Hash != (render.Policies{}).Suspended(402).Table.Hash {
			t.Errorf("%s is not suspended", name)
		}
	}
	if _, ok := r.subscribed[model.SiteKey("acme", "web")]; ok {
		t.Error("a suspended tenant's site is still followed")
	}
}
