package router_test

import (
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

// denial returns a policy of a tenant's or, for "", the deployment's, and the reference to it.
func denial(tenant string) (*model.Rules, *model.RuleRefs) {
	const id = 7
	return &model.Rules{Id: id, Tenant: tenant, Policy: &shinglev1.Policy{DenyIps: []string{"203.0.113.0/24"}}},
		&model.RuleRefs{PlatformPolicy: &model.RuleRef{Id: id}}
}

func TestANameIsNotServedAheadOfItsRules(t *testing.T) {
	own, ownRefs := denial("acme")
	wide, wideRefs := denial("")
	d, owner, s := domain("acme", app), tenant("acme"), site("acme", "http://192.0.2.9")
	d.Rules, owner.Rules, s.Rules, s.Meta.Generation = ownRefs, ownRefs, ownRefs, 2
	for name, c := range map[string]struct {
		holder model.Record
		rules  *model.Rules
	}{
		"domain": {d, own}, "tenant": {owner, own}, "site": {s, own},
		"deployment": {&model.Deployment{Meta: meta("-"), Rules: wideRefs}, wide},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put(domain("acme", app))
			w := r.watch(app)
			r.settle()
			table := w.entry(app).Table

			r.put(c.holder, c.rules)
			r.settle(c.rules.Key())
			r.want(w, app, cannotTell)
			if routes := w.Routes(table); routes.Site != nil && routes.Generation > 1 {
				t.Errorf("generation %d is served with the rules of the one before", routes.Generation)
			}
			r.settle()
			if got := w.outcome(app); got.Table == 0 || got.Table == r.served("acme", app).Table {
				t.Errorf("with its rules it is %+v", got)
			}
		})
	}
}

func TestRulesOfOneDomainLeaveItsSitesOtherNamesAlone(t *testing.T) {
	r := newRig(t)
	rules, refs := denial("acme")
	r.put(domain("acme", app), domain("acme", www))
	w := r.watch(app, www)
	r.settle()
	shared := w.entry(www).Table

	r.put(rules, domain("acme", app, func(d *model.Domain) { d.Rules = refs }))
	r.settle()
	r.want(w, www, r.served("acme", www))
	if w.entry(www).Table != shared || w.entry(app).Table == shared {
		t.Errorf("the tables were %s, and are %s and %s", shared, w.entry(app).Table, w.entry(www).Table)
	}
}

func TestAPolicyWhoseSecretIsMissingIsNotServed(t *testing.T) {
	r := newRig(t)
	rules, refs := denial("acme")
	rules.Policy.Passwords = map[string]string{"ann": "sealed:password:a"}
	r.put(rules, domain("acme", app, func(d *model.Domain) { d.Rules = refs }))
	w := r.watch(app)
	r.settle()
	r.want(w, app, cannotTell)
	r.wantLogged(rules.Key().String())
}

func TestATableIsAsOldAsItsOldestRecordUntilARestore(t *testing.T) {
	r := newRig(t)
	r.put(domain("acme", app))
	w := r.watch(app)
	r.settle()
	site := model.Position{Epoch: 1, Revision: r.revision}
	for _, c := range []struct{ deployment, oldest, newest model.Position }{
		{model.Position{Epoch: 1, Revision: 99}, site, model.Position{Epoch: 1, Revision: 99}},
		{model.Position{Epoch: 2, Revision: 7}, model.Position{Epoch: 2}, model.Position{Epoch: 2}},
	} {
		r.deliver(model.Answer{Key: model.DeploymentKey, Position: c.deployment})
		if routes := w.routes(app); routes.Oldest != c.oldest || routes.Position != c.newest {
			t.Errorf("with the deployment as of %v, the table is as of %v to %v", c.deployment, routes.Oldest, routes.Position)
		}
	}
}
