package router_test

import (
	"net/netip"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// badSite returns a site that panics as it is rendered: it is not UTF-8.
func badSite(tenant string) *model.Site {
	s := site(tenant, "http://192.0.2.1")
	s.Config.ResponseHeaders = &shinglev1.HeaderChanges{Set: map[string]string{"x": "\xff"}}
	return s
}

func (r *rig) wantLogged(key string) {
	r.t.Helper()
	if log := r.log.String(); strings.Count(log, "\n") != 1 || !strings.Contains(log, " key="+key+" ") {
		r.t.Errorf("want one line about %s, got:\n%s", key, log)
	}
}

func TestPanicCostsOnlyItsOwnNames(t *testing.T) {
	for name, bad := range map[string]*model.Site{"rendering": badSite("acme"), "locating": site("acme", "http://192.0.2.66")} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.panics = map[any]bool{netip.MustParseAddr("192.0.2.66"): true}
			r.put(domain("acme", app), domain("acme", www), domain("other", aside))
			w := r.watch(app, aside)
			r.settle()
			good := r.served("acme", app)
			r.want(w, app, good)

			r.put(bad, site("other", "http://192.0.2.8"))
			cold := r.watch(www, app)
			r.settle()
			r.want(w, app, good)
			r.want(cold, app, good)
			r.want(cold, www, cannotTell)
			r.want(w, aside, r.served("other", aside))
			if kept, fresh := w.entry(app).Located, w.entry(aside).Located; kept >= fresh {
				t.Errorf("the addresses that were kept (%d) would overrule newer ones (%d)", kept, fresh)
			}
			r.wantLogged("site/acme/web")

			r.set(domain("acme", app).Key(), nil)
			r.settle()
			r.want(w, app, notServed)
			r.put(site("acme", "http://192.0.2.9"))
			r.settle()
			r.want(cold, www, r.served("acme", www))
		})
	}
}

func TestPanicInAJoinKeepsTheLastGoodEntry(t *testing.T) {
	r := newRig(t)
	r.panics = map[any]bool{model.TenantKey("other"): true, model.ChainKey("bad"): true}
	r.put(domain("acme", app), domain("other", aside))
	w := r.watch(app, aside)
	r.settle(model.TenantKey("other"))
	r.want(w, aside, cannotTell)
	r.wantLogged("domain/" + aside)
	good := r.served("acme", app)
	r.want(w, app, good)

	r.put(domain("acme", app, func(d *model.Domain) { d.Certificate.ChainId = "bad" }))
	r.settle()
	r.want(w, app, good)
	if e := w.Fallback(hostname.MustParse(app)); e.Known {
		t.Errorf("with no certificate to go with it, the fallback is %+v", e)
	}
	r.set(domain("acme", app).Key(), nil)
	r.settle()
	r.want(w, app, notServed)
}

func TestDeletionAndOwnershipNeverFallBack(t *testing.T) {
	for name, change := range map[string]func(*rig){
		"taken over":               func(r *rig) { r.put(domain("other", app)) },
		"deleted under a wildcard": func(r *rig) { r.put(domain("other", wildcard)); r.set(domain("acme", app).Key(), nil) },
		"deleted and made again, unseen": func(r *rig) {
			r.set(domain("acme", app).Key(), nil)
			r.settle()
			r.put(badSite("acme"), domain("acme", app))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put(domain("acme", app), badSite("other"))
			w := r.watch(app)
			r.settle()
			r.want(w, app, r.served("acme", app))
			change(r)
			r.settle()
			r.want(w, app, notServed)
		})
	}
}
