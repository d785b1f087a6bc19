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
	// borrows its wildcard's. The view of a shared wildcard itself has only a lender.
	serving, lender *domain
	// One of these is set if the name is served: the route table of its site, or what stands in for one.
	table string
	fixed *lazy[render.Site]
}

var (
	cannotTell = view{}
	notServed  = view{known: true}
)

// render returns v's entry, which cannot be told if making some part of it panics.
func (v view) render(p model.Position) delta.Entry {
	switch {
	case !v.known, v.fixed != nil && v.fixed.get() == nil:
		return delta.Entry{}
	case v.lender == nil:
		return delta.Entry{Known: true, Position: p}
	}
	entry := delta.Entry{Known: true, Secret: v.lender.secret, Lender: v.lender.version(), Position: p}
	if v.serving == nil {
		entry.Exceptions = v.lender.survey.GetLabels()
		return entry
	}
	entry.Table, entry.Label, entry.Domain, entry.Shared = v.table, v.serving.label, v.serving.version(), v.lender.Terms().Shared
	if v.fixed != nil {
		entry.Fixed = v.fixed.get()
		entry.Table = render.FixedTable(entry.Fixed)
	}
	return entry
}
