package router

import (
	"bytes"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/render"
)

// A record is one subscription. It lasts while it feeds any host, and is kept just
// the same when its answer is that there is no such record.
type record struct {
	key     model.Key
	answer  model.Answer
	known   bool
	feeds   map[*host]struct{}
	culprit *culprit
	// outdated says that some host has seen a later answer, and waits for another.
	outdated bool

	rendered
	lookups []*lookup // the names of a site's origins
	// rejected says that some Envoy has asked for a site's fallback. Until then, the
	// origins of a version that is over are not worth asking DNS about.
	rejected bool
}

// rendered is what is made from an answer, for all the hosts that it feeds.
type rendered struct {
	secret *lazy[render.Resource] // of a domain, once its chain is known
	label  *lazy[render.Label]    // of a domain
	// site is of a domain that redirects, of a tenant that is suspended, or of a site
	// whose origins' addresses are known.
	site     *lazy[render.Site]
	fallback *lazy[render.Site] // of a site, likewise
}

// A lazy is rendered by the first stream that needs it, outside the router's lock,
// from inputs that do not change. A new one is made when they would. It gives nil if
// rendering panics.
type lazy[T any] struct {
	get func() *T
	// from is what answers for it if Envoy rejects it.
	from    model.Version
	untried bool
}

func newLazy[T any](r *Router, rec *record, render func() *T) *lazy[T] {
	c := rec.culprit
	return &lazy[T]{get: sync.OnceValue(func() *T {
		defer r.contain(c)
		return render()
	})}
}

// subscribe returns the record for key, noting that it feeds h.
func (r *Router) subscribe(key model.Key, h *host) *record {
	rec := r.records[key]
	if rec == nil {
		rec = &record{key: key, feeds: make(map[*host]struct{}), culprit: &culprit{key: key}}
		r.records[key] = rec
		r.link.Subscribe(key)
		r.subscribes++
	}
	rec.feeds[h] = struct{}{}
	return rec
}

func (r *Router) unsubscribe(rec *record, h *host) {
	delete(rec.feeds, h)
	if len(rec.feeds) == 0 {
		delete(r.records, rec.key)
		r.link.Unsubscribe(rec.key)
		r.setLookups(rec, nil)
	}
}

// learn takes in an answer, and reports whether it is news. The highest position
// wins, so a shard that lags undoes nothing.
func (r *Router) learn(rec *record, answer model.Answer) bool {
	if rec.known && !rec.answer.Position.Before(answer.Position) {
		return false
	}
	if rec.known && proto.Equal(rec.answer.Record, answer.Record) && bytes.Equal(rec.answer.PrivateKey, answer.PrivateKey) {
		// Another holder has taken over, and repeats what the last one said.
		rec.answer.Position = answer.Position
		return rec.outdated
	}
	rec.answer, rec.known, rec.rendered, rec.rejected = answer, true, rendered{}, false
	rec.culprit, rec.outdated = &culprit{key: rec.key}, false
	if rec.key.Kind == model.KindSite {
		r.locateOrigins(rec)
	}
	return true
}

// as returns a record's content, or nil if it is absent or not known yet.
func as[T model.Record](rec *record) T {
	content, _ := rec.answer.Record.(T)
	return content
}

// secretOf returns the secret of a domain that has a certificate, given the
// certificate's chain, which is nil if it has none.
func (r *Router) secretOf(domain *record, chain *model.Chain) *lazy[render.Resource] {
	if domain.secret == nil {
		bundle := certs.Bundle{
			Leaf:          as[*model.Domain](domain).GetCertificate().GetLeaf(),
			Intermediates: chain.GetCertificates(),
			Key:           domain.answer.PrivateKey,
		}
		domain.secret = newLazy(r, domain, func() *render.Resource { return render.Secret(bundle) })
		domain.secret.from = as[*model.Domain](domain).Version()
	}
	return domain.secret
}

func (r *Router) labelOf(domain *record) *lazy[render.Label] {
	if domain.label == nil {
		d := as[*model.Domain](domain)
		domain.label = newLazy(r, domain, func() *render.Label { return render.NewLabel(d.GetTenant(), d.GetMetadata()) })
		domain.label.from = d.Version()
	}
	return domain.label
}

// standIn returns the routes of a tenant or domain that takes the place of a site.
func (r *Router) standIn(rec *record, render func() *render.Site) *lazy[render.Site] {
	if rec.site == nil {
		rec.site = newLazy(r, rec, render)
	}
	return rec.site
}
