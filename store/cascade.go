package store

import (
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
)

// deletionOps is more than the operations, or the comparisons, that it takes to delete a
// domain and then to commit.
const deletionOps = 32

// Crowded reports whether the deletion of one more domain might not fit in the transaction.
func (tx *Tx) Crowded() bool {
	return max(len(tx.reads), len(tx.writes)+len(tx.purges)) > maxOps-deletionOps
}

// SetCascadeCursor notes in its usage how far the deletion of a site's domains has come.
func (tx *Tx) SetCascadeCursor(s *model.Site, cursor string) error {
	_, err := tx.count(s.Key(), func(u *model.Usage) { u.CascadeCursor = cursor })
	return err
}

// DomainsNamed is [Tx.Domains] for the few whose hostnames are wanted. It looks at limit
// names, reads no other record, and returns the cursor to go on from, or "" at the end.
func (tx *Tx) DomainsNamed(tenant, cursor string, limit int, wanted func(hostname string) bool) (_ []Listed[*model.Domain], next string, err error) {
	all, err := tx.pageIndex(tenant, cursor, limit)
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
	list, err := collect(tx, cursors, func(cursor string) ([]string, func() (*model.Domain, error)) {
		tenant, _ := splitIndexCursor(cursor)
		name := nameIn(cursor)
		keys := []string{tx.keys.serving(model.Key{Kind: model.KindDomain, ID: name}), tx.keys.claim(name, tenant)}
		return keys, func() (*model.Domain, error) { return tx.domain(tenant, name) }
	})
	return list, next, err
}
