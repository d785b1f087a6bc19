package bulk

import (
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// Names lists tenants, sites or domains as drafts that have only their names, so no record
// that is damaged can stop it. Sites and domains are those of one tenant, unless that is empty.
func Names(tx *store.Tx, kind model.Kind, tenant, cursor string, limit int) ([]store.Listed[model.Record], error) {
	var cursors []string
	var err error
	if kind == model.KindDomain {
		cursors, err = domaindb.PageIndex(tx, tenant, cursor, limit)
	} else {
		cursors, err = usagedb.Page(tx, kind, tenant, cursor, limit)
	}
	list := make([]store.Listed[model.Record], len(cursors))
	for i, cursor := range cursors {
		list[i].Cursor = cursor
		switch owner, rest := store.SplitCursor(cursor); kind {
		case model.KindDomain:
			_, name, _ := strings.Cut(rest, "/")
			list[i].Record = &model.Domain{Tenant: owner, Hostname: name}
		case model.KindSite:
			list[i].Record = &model.Site{Tenant: owner, Id: rest}
		default:
			list[i].Record = &model.Tenant{Id: owner}
		}
	}
	return list, err
}
