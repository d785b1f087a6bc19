package router

import (
	"cmp"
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
	table    *table        // the last that its view has had
	served   *domain       // the last that it was served by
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
	j := join{router: r, host: h, inputs: make([]*record, 0, maxMutableInputs+1)}
	delete(r.unsurveyed, h)
	next := j.run()
	if next.known {
		r.give(h, next.table)
	}
	for _, old := range h.inputs {
		if !slices.Contains(j.inputs, old) {
			if !r.kinds[old.key.Kind].immutable {
				h.former = h.former.with(old, maxMutableInputs)
			}
			r.unsubscribe(old, h)
		}
	}
	if !slices.Equal(h.inputs, j.inputs) {
		h.inputs = slices.Clone(j.inputs)
	}
	if next != h.view {
		h.view = next
		h.served = cmp.Or(next.serving, h.served)
		for _, w := range h.watchers {
			w.mark(h.name)
		}
	}
}

// A join is one working out of a host's view. It notes each record that it looks at.
type join struct {
	router  *Router
	host    *host
	inputs  []*record
	serving *domain // once it has got that far
}

// run returns the view, which cannot be told if working it out panics, unless the name has changed
// hands. A panic is put down to the last record that it looked at.
func (j *join) run() (v view) {
	defer func() {
		if cause := recover(); cause != nil {
			blamed := &culprit{key: model.DomainKey(j.host.name)}
			for _, rec := range j.inputs {
				if rec.key != model.DeploymentKey { // which every name looks at
					blamed = rec.culprit()
				}
			}
			j.router.blame(blamed, cause)
			v = cannotTell
			if was := j.host.served; was != nil && j.serving != nil && !j.serving.sameClaim(was) {
				v = notServed
			}
		}
	}()
	return j.view()
}

func (j *join) need(key model.Key) *record {
	rec := j.router.subscribe(key, j.host)
	if !slices.Contains(j.inputs, rec) {
		j.inputs = append(j.inputs, rec)
	}
	if j.host.former.outdates(rec) {
		rec.outdated, rec.awaited = true, true
		return unknown
	}
	return rec
}

// unknown stands in for a record whose answer is too old to use.
var unknown = &record{detail: new(detail)}

func (j *join) view() view {
	if j.host.name == render.PendingName {
		return j.unclaimed()
	}
	exact := j.need(model.DomainKey(j.host.name))
	j.need(model.DeploymentKey) // now, so that the first name of all does not wait for it afterwards
	if !exact.known {
		return cannotTell
	}
	if j.host.name.IsWildcard() {
		return j.lend(exact.domain)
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
	if choice.Domain == nil || !choice.Domain.Terms().Serves {
		return notServed
	}
	return j.serve(choice.Domain, choice.Certifier)
}

// follow subscribes to the record that ref names, and reports whether that has come and fits.
func (j *join) follow(ref reference) (rec *record, ok bool) {
	if ref == (reference{}) {
		return unknown, true
	}
	rec = j.need(ref.key)
	if ok = ref.fits(rec.content); !ok && rec != unknown {
		rec.awaited = true
	}
	return rec, ok
}

// lend returns the view of a wildcard, which is served only if its certificate may be shown for every
// name beneath it that its survey does not list.
func (j *join) lend(wildcard *domain) view {
	usable := wildcard != nil && wildcard.Terms().Shared && wildcard.Terms().Certified
	if usable && !wildcard.survey.Over() {
		j.router.unsurveyed[j.host] = struct{}{}
	}
	if !usable || !wildcard.survey.Over() || wildcard.survey.GetOverflowed() {
		return notServed
	}
	chain, ok := j.follow(wildcard.terms.Value().chain)
	if !ok {
		return cannotTell
	}
	wildcard.makeSecret(as[*model.Chain](chain))
	return view{known: true, lender: wildcard}
}
