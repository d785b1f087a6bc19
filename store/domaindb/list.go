package domaindb

import (
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// A Name is that of a claim, with its hostname as it is stored.
type Name struct{ Tenant, Hostname string }

// PreloadShown fetches, in few round trips, what showing some domains will need: their records
// and statuses, the wildcards above them, and their tenants and sites. Calling it only saves time.
func PreloadShown(tx *store.Tx, names []Name) error {
	var keys []string
	for _, n := range names {
		keys = append(keys, schema.Serving(model.Key{Kind: model.KindDomain, ID: n.Hostname}), schema.Statuses.Key(n.Hostname, n.Tenant), schema.Serving(model.TenantKey(n.Tenant)))
	}
	if err := tx.Prefetch(keys...); err != nil {
		return err
	}
	// Most domains need none of these.
	keys = keys[:0]
	for _, n := range names {
		d, _ := ServingNamed(tx, n.Hostname) // whoever reads it is told of any error
		if d.GetTenant() != n.Tenant {
			keys = append(keys, schema.Claims.Key(n.Hostname, n.Tenant))
		} else if _, parent, _ := strings.Cut(n.Hostname, "."); d.GetCertificate() == nil {
			keys = append(keys, schema.Serving(model.Key{Kind: model.KindDomain, ID: "*." + parent}))
		}
		if found, _ := tx.Get(schema.Statuses.Key(n.Hostname, n.Tenant), new(model.Status)); found {
			keys = append(keys, schema.Checks.Key(n.Hostname, n.Tenant))
		}
	}
	if err := tx.Prefetch(keys...); err != nil {
		return err
	}
	keys = keys[:0]
	for _, n := range names {
		if d, _ := Claim(tx, n.Tenant, n.Hostname); d.GetSite() != nil {
			keys = append(keys, usagedb.Keys(d.GetSite().Key())...)
		}
	}
	return tx.Prefetch(keys...)
}

// ListNamed lists those of a tenant's domains, or of all if that is empty, whose hostnames are wanted.
// It looks at limit names, reads no other record, and returns the cursor to go on from, or "" at the end.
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
