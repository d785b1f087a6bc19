package router

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/redirects"
	"github.com/shingle-proxy/shingle/internal/site/secrets"
)

// ruleIDs are those of a [model.RuleRefs], by slot. An empty slot has 0.
type ruleIDs [model.Slots]uint64

func idsOf(refs *model.RuleRefs) (ids ruleIDs) {
	for slot := range model.Slots {
		ids[slot] = slot.In(refs).GetId()
	}
	return ids
}

// An owner is a resource that can have rules.
type owner struct {
	level  policy.Level
	tenant string
	uid    uint64
	ids    ruleIDs
}

// rules are a policy or a redirect list, which is rendered once for all the route tables that have it.
type rules struct {
	id        uint64
	level     policy.Level
	layer     *policy.Layer // nil for a list
	rendered  func() *render.Rules
	redirects func() *render.Redirects
	large     atomic.Bool // and not rendered yet
}

func (r *rules) slow() bool { return r.large.Load() }

// gather subscribes to the rules of some owners, and reports whether all have come.
func (j *join) gather(owners ...owner) (all []*rules, complete bool) {
	complete = true
	for _, o := range owners {
		for slot, id := range o.ids {
			if id == 0 {
				continue
			}
			rec, ok := j.follow(reference{key: model.RulesKey(o.tenant, id)})
			if complete = complete && ok; !ok {
				continue
			}
			if rec.rules == nil {
				rec.rules = newRules(rec, o, model.Slot(slot))
			}
			all = append(all, rec.rules)
		}
	}
	return all, complete
}

func newRules(rec *record, o owner, slot model.Slot) *rules {
	stored := as[*model.Rules](rec)
	r := &rules{id: stored.GetId(), level: o.level}
	r.large.Store(len(stored.GetRedirects()) > quickRuleBytes || large(stored.GetPolicy()))
	if slot == model.RedirectList {
		r.redirects = sync.OnceValue(func() *render.Redirects {
			list, err := redirects.Decode(stored.GetRedirects())
			if err != nil {
				panic(err)
			}
			return render.NewRedirects(list)
		})
		return r
	}
	r.layer = &policy.Layer{Policy: revealed(stored.GetPolicy(), rec.secrets), Level: o.level, Owner: fmt.Sprint(o.level, o.uid), Platform: slot == model.PlatformPolicy}
	r.rendered = sync.OnceValue(func() *render.Rules { return render.NewRules(r.layer) })
	return r
}

// revealed returns m with its secrets in place. It panics if one is missing, so m is not served without it.
func revealed[M interface {
	secrets.Holder
	proto.Message
}](m M, values secrets.Values) M {
	if !secrets.Any(m) {
		return m
	}
	m = proto.CloneOf(m)
	if missing := secrets.Reveal(m, values); len(missing) > 0 {
		panic("the shard has given no secret for " + missing[0])
	}
	return m
}

// stackOf returns the policies among some rules.
func stackOf(all []*rules) (s policy.Stack) {
	for _, r := range all {
		if r.layer != nil {
			s = s.With(r.layer)
		}
	}
	return s
}

// renderAll adds some rules, which are widest first, to p.
func renderAll(p render.Policies, all []*rules) render.Policies {
	for _, r := range all {
		if r.layer != nil {
			p.Rules = append(p.Rules, r.rendered())
		} else { // a domain's list is looked up ahead of its site's
			p.Redirects = slices.Insert(p.Redirects, 0, r.redirects())
		}
		r.large.Store(false)
	}
	return p
}
