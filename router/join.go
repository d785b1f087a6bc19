package router

import (
	"container/list"
	"slices"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/render"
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
}

// position returns that of h's newest input.
func (h *host) position() (p model.Position) {
	for _, input := range h.inputs {
		p = p.Max(input.answer.Position)
	}
	return p
}

// refresh works out h's view from the records as they now are, subscribes to just
// those that it took, and tells h's watchers if anything has changed.
func (r *Router) refresh(h *host) {
	j := join{router: r, host: h}
	next := j.run()
	for _, old := range h.inputs {
		if !slices.Contains(j.inputs, old) {
			h.former = h.former.with(old)
			r.unsubscribe(old, h)
		}
	}
	h.inputs = j.inputs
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

// A join is one working out of a host's view. It notes each record that it looks at.
type join struct {
	router *Router
	host   *host
	inputs []*record
	owner  owner // once it has got that far
}

// run returns the view, which cannot be rendered if working it out panics. That is
// put down to the last record that it looked at.
func (j *join) run() (v view) {
	defer func() {
		if cause := recover(); cause != nil {
			blamed := &culprit{key: model.DomainKey(j.host.name)}
			if n := len(j.inputs); n > 0 {
				blamed = j.inputs[n-1].culprit
			}
			j.router.blame(blamed, cause)
			v = view{known: true, owner: j.owner, site: unrenderable, fallback: unrenderable}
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

var (
	// noWildcard stands in for the wildcard above a name that can have none.
	noWildcard = &record{known: true}
	// unknown stands in for a record whose answer is too old to use.
	unknown = &record{}
)

func (j *join) view() view {
	exact := j.need(model.DomainKey(j.host.name))
	domain := as[*model.Domain](exact)
	if domain.GetCertificate() != nil {
		return j.serve(exact, exact)
	}

	// This is asked for along with the name itself, so that a cold name waits for
	// one round trip and not two. It is let go if the name turns out to be enough.
	above := noWildcard
	if name, ok := j.host.name.Wildcard(); ok {
		above = j.need(model.DomainKey(name))
	}
	wildcard := as[*model.Domain](above)
	switch {
	case !exact.known || !above.known:
		return cannotTell
	case wildcard.GetCertificate() == nil:
		return notServed
	case domain == nil:
		return j.serve(above, above)
	case domain.MayBorrow(wildcard):
		return j.serve(exact, above)
	}
	return notServed
}

// serve joins a domain with its tenant and site, and with the certificate in lender.
//
// The store lets nothing refer to a record that is gone, so if these do not fit
// together, one of the copies is behind: partitions move on independently.
func (j *join) serve(serving, lender *record) view {
	r, domain := j.router, as[*model.Domain](serving)
	if !domain.Serves() {
		return notServed // it is only a certificate
	}
	j.owner = ownerOf(domain)
	owner, site := j.need(model.TenantKey(domain.GetTenant())), unknown
	tenant := as[*model.Tenant](owner)
	if ref := domain.GetSite(); ref != nil && !tenant.GetSuspended() {
		site = j.need(ref.Key())
	}
	var chain *model.Chain
	if id := as[*model.Domain](lender).GetCertificate().GetChainId(); id != "" {
		if chain = as[*model.Chain](j.need(model.ChainKey(id))); chain == nil {
			return cannotTell
		}
	}

	v := view{known: true, owner: j.owner, fallback: unavailable}
	switch meta, ref := as[*model.Site](site).GetMeta(), domain.GetSite(); {
	case tenant.GetMeta().GetUid() != domain.GetTenantUid():
		return cannotTell
	case tenant.GetSuspended():
		v.site = r.standIn(owner, func() *render.Site { return render.Suspended(tenant.GetSuspendedStatus()) })
	case ref == nil:
		v.site = r.standIn(serving, func() *render.Site { return render.DomainRedirect(domain.GetRedirect()) })
	case meta.GetUid() != ref.GetUid() || meta.GetGeneration() < ref.GetGeneration() || site.site == nil:
		return cannotTell
	default:
		v.site, v.fallback = site.site, site.fallback
	}
	v.label, v.secret = r.labelOf(serving), r.secretOf(lender, chain)
	return v
}
