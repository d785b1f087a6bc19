package router

import (
	"container/list"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A host is a hostname that some stream watches.
type host struct {
	name     hostname.Name
	watchers []*watcher
	inputs   []*record
	former   former
	view     view
	serial   int // counts its views
	good     lastGood
	absence  *list.Element // while it has no watchers
	stale    bool          // it is in that queue
}

// position returns that of h's newest input.
func (h *host) position() (p model.Position) {
	for _, input := range h.inputs {
		p = p.Max(input.position)
	}
	return p
}

// refresh works out h's view from the records as they now are, subscribes to just
// those that it took, and tells h's watchers if anything has changed.
func (r *Router) refresh(h *host) {
	j := join{router: r, host: h, inputs: make([]*record, 0, maxInputs)}
	next := j.run()
	for _, old := range h.inputs {
		if !slices.Contains(j.inputs, old) {
			h.former = h.former.with(old)
			r.unsubscribe(old, h)
		}
	}
	if !slices.Equal(h.inputs, j.inputs) {
		h.inputs = slices.Clone(j.inputs)
	}
	if next != h.view {
		h.view = next
		h.serial++
		if next == notServed { // now, as no stream may look before the next change
			h.good = lastGood{notServed, h.position(), h.serial}
		}
		for _, w := range h.watchers {
			w.mark(h.name)
		}
	}
}

// maxInputs is a name, its wildcard, a tenant, a site and a chain.
const maxInputs = 5

// A join is one working out of a host's view. It notes each record that it looks at.
type join struct {
	router  *Router
	host    *host
	inputs  []*record
	serving *domain // once it has got that far
}

// run returns the view, which cannot be rendered if working it out panics. That is
// put down to the last record that it looked at.
func (j *join) run() (v view) {
	defer func() {
		if cause := recover(); cause != nil {
			blamed := &culprit{key: model.DomainKey(j.host.name)}
			if n := len(j.inputs); n > 0 {
				blamed = j.inputs[n-1].culprit()
			}
			j.router.blame(blamed, cause)
			v = view{known: true, serving: j.serving, site: unrenderable, fallback: unrenderable}
		}
	}()
	return j.view()
}

func (j *join) need(key model.Key) *record {
	rec := j.router.subscribe(key, j.host)
	j.inputs = append(j.inputs, rec)
	if j.host.former.outdates(rec) {
		rec.outdated = true
		return unknown
	}
	return rec
}

// unknown stands in for a record whose answer is too old to use.
var unknown = &record{detail: new(detail)}

func (j *join) view() view {
	exact := j.need(model.DomainKey(j.host.name))
	if !exact.known {
		return cannotTell
	}
	var wildcard *domain
	if name, ok := j.host.name.Wildcard(); ok && model.NeedsWildcard(exact.domain) {
		above := j.need(model.DomainKey(name))
		if !above.known {
			return cannotTell
		}
		wildcard = above.domain
	}
	choice := model.ChooseDomain(exact.domain, wildcard)
	if !choice.Served {
		return notServed
	}
	return j.serve(choice.Domain, choice.Certifier)
}

// serve joins a domain with its tenant and site, and with the certificate in lender.
//
// The store lets nothing refer to a record that is gone, so if these do not fit
// together, one of the copies is behind: partitions move on independently.
func (j *join) serve(serving, lender *domain) view {
	t := serving.terms.Value()
	j.serving = serving
	owner, site := j.need(model.TenantKey(t.tenant)), unknown
	tenant := as[*model.Tenant](owner)
	if t.site != "" && !tenant.GetSuspended() {
		site = j.need(model.Key{Kind: model.KindSite, ID: t.site})
	}
	var chain *model.Chain
	if id := lender.terms.Value().chain; id != "" {
		if chain = as[*model.Chain](j.need(model.ChainKey(id))); chain == nil {
			return cannotTell
		}
	}

	v := view{known: true, serving: serving, lender: lender, fallback: unavailable}
	switch meta := as[*model.Site](site).GetMeta(); {
	case tenant == nil || tenant.GetMeta().GetUid() != t.TenantUID:
		return cannotTell
	case tenant.GetSuspended():
		if owner.site == nil {
			owner.site = newLazy(j.router, owner, func() *render.Site { return render.Suspended(tenant.GetSuspendedStatus()) })
		}
		v.site = owner.site
	case t.site == "":
		v.site = serving.redirect
	case meta.GetUid() != t.siteUID || meta.GetGeneration() < t.siteGeneration || site.site == nil:
		return cannotTell
	default:
		v.site, v.fallback = site.site, site.fallback
	}
	serving.makeLabel(owner)
	lender.makeSecret(chain)
	return v
}
