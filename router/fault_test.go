package router_test

import (
	"net/netip"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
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
			r.want(w, app, cannotTell) // so Envoy keeps the route table that it has
			r.want(cold, www, cannotTell)
			r.want(w, aside, r.served("other", aside))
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

func TestPanicInAJoinChangesNothingInEnvoy(t *testing.T) {
	r := newRig(t)
	r.panics = map[any]bool{model.TenantKey("other"): true, model.ChainKey("bad"): true}
	r.put(domain("acme", app), domain("other", aside))
	w := r.watch(app, aside)
	r.settle(model.TenantKey("other"))
	r.want(w, aside, cannotTell)
	r.wantLogged("domain/" + aside)
	good := r.served("acme", app)
	r.want(w, app, good)

	r.put(domain("acme", app, badChain))
	r.settle()
	r.want(w, app, cannotTell)
	r.set(domain("acme", app).Key(), nil)
	r.settle()
	r.want(w, app, notServed)
}

// badChain gives a domain a chain that the link can be told to panic on.
func badChain(d *model.Domain) { d.Certificate.ChainId = "bad" }

func TestANameThatHasChangedHandsIsNotKeptThroughAPanic(t *testing.T) {
	r := newRig(t)
	r.panics = map[any]bool{model.ChainKey("bad"): true}
	r.put(domain("acme", app))
	w := r.watch(app)
	r.settle()
	r.want(w, app, r.served("acme", app))
	taken := domain("other", app, badChain)
	r.put(taken)
	r.deliver(r.answer(taken.Key()))
	r.want(w, app, notServed)
}
