package router

import (
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// A view is an entry that may not have been rendered yet. Equal views render alike.
type view struct {
	known bool
	// serving answers for the name. lender has the certificate, if there is one, and is serving itself
	// unless that borrows its wildcard's. The view of a shared wildcard itself has only a lender.
	serving, lender *domain
	// These go with serving.
	table   *table
	schemes render.Schemes
}

var (
	cannotTell = view{}
	notServed  = view{known: true}
)

// render returns v's entry.
func (v view) render(p model.Position) (entry delta.Entry) {
	if !v.known {
		return entry
	}
	entry.Known, entry.Position = true, p
	if v.serving != nil {
		entry.Table, entry.Schemes, entry.Label, entry.Domain = v.table.name, v.schemes, v.serving.label, v.serving.version()
	}
	if v.lender != nil {
		entry.Secret, entry.Lender, entry.Shared = v.lender.secret, v.lender.version(), v.serving != nil && v.lender.Terms().Shared
	}
	if v.lender != nil && v.serving == nil {
		entry.Exceptions = v.lender.survey.GetLabels()
	}
	return entry
}
