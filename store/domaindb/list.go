package domaindb

import (
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// List lists the domains of a tenant, or of all if that is empty. Their sites, and the
// wildcards above them, are read with them.
func List(tx *store.Tx, tenant, cursor string, limit int) ([]store.Listed[*model.Domain], error) {
	cursors, err := PageIndex(tx, tenant, cursor, limit)
	if err != nil {
		return nil, err
	}
	list, err := store.Collect(tx, cursors, func(cursor string) ([]string, func() (*model.Domain, error)) {
		tenant, rest := store.SplitCursor(cursor)
		_, text, _ := strings.Cut(rest, "/")
		name, err := hostname.Parse(text)
		if err != nil {
			return nil, func() (*model.Domain, error) { return Claim(tx, tenant, text) }
		}
		return append(nameKeys(tenant, name), schema.Statuses.Key(text, tenant), schema.Checks.Key(text, tenant)), func() (*model.Domain, error) { return Get(tx, tenant, name) }
	})
	if err != nil {
		return nil, err
	}
	var sites []string
	for _, listed := range list {
		if ref := listed.Record.GetSite(); ref != nil {
			sites = append(sites, schema.Serving(ref.Key()))
		}
	}
	return list, tx.Load(sites...)
}

// ListNamed is [List] for the few whose hostnames are wanted. It looks at limit
// names, reads no other record, and returns the cursor to go on from, or "" at the end.
func ListNamed(tx *store.Tx, tenant, cursor string, limit int, wanted func(hostname string) bool) (_ []store.Listed[*model.Domain], next string, err error) {
	all, err := PageIndex(tx, tenant, cursor, limit)
	if err != nil {
		return nil, "", err
	}
	if len(all) == limit {
		next = all[limit-1]
	}
	nameIn := func(cursor string) string { return cursor[strings.LastIndexByte(cursor, '/')+1:] }
	var cursors []string
	for _, cursor := range all {
		if wanted(nameIn(cursor)) {
			cursors = append(cursors, cursor)
		}
	}
	list, err := store.Collect(tx, cursors, func(cursor string) ([]string, func() (*model.Domain, error)) {
		tenant, _ := store.SplitCursor(cursor)
		name := nameIn(cursor)
		keys := []string{schema.Serving(model.Key{Kind: model.KindDomain, ID: name}), schema.Claims.Key(name, tenant)}
		return keys, func() (*model.Domain, error) { return Claim(tx, tenant, name) }
	})
	return list, next, err
}
