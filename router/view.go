package router

import (
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// A view is an entry that may not have been rendered yet. Equal views render alike.
type view struct {
	known bool
	// serving answers for the name. lender has the certificate, and is serving itself unless that
	// borrows its wildcard's. lender is nil if the view cannot be rendered.
	serving, lender *domain
	site            *lazy[render.Site]
	// fallback is for an Envoy that rejects site. It is nil while it cannot be told.
	fallback *lazy[render.Site]
}

var (
	cannotTell = view{}
	notServed  = view{known: true}
)

var (
	// unavailable stands in for the last good version of a site that has none.
	unavailable = &lazy[render.Site]{get: func() *render.Site { return render.Unavailable }}
	// unrenderable stands in for a site that panicked before it got as far as rendering.
	unrenderable = &lazy[render.Site]{get: func() *render.Site { return nil }}
)

// render returns v's entry, or reports false if making some part of it panics.
func (v view) render(p model.Position) (delta.Entry, bool) {
	switch {
	case !v.known:
		return delta.Entry{}, true
	case v.site == nil:
		return delta.Entry{Known: true, Position: p}, true
	case v.lender == nil || v.site.get() == nil:
		return delta.Entry{}, false
	}
	return delta.Entry{
		Known: true, Site: v.site.get(), Label: v.serving.label, Secret: v.lender.secret, Position: p, Located: v.site.located,
		From: delta.Provenance{Site: v.site.from, Untried: v.site.untried, Domain: v.serving.version(), Lender: v.lender.version()},
	}, true
}
