// Package bulk helps a transaction to take many tenants, sites and domains at once.
package bulk

import (
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// Cost estimates the operations that creating a tenant, site or domain like draft adds to
// a transaction whose last was previous. Either may be nil.
func Cost(draft, previous model.Record) int {
	const counted = 2 // a tenant or site, and its usage
	ops := 0
	switch r := draft.(type) {
	case *model.Site:
		ops = 1 + len(sitedb.OriginIDs(r.GetConfig(), r.Ranges())) // its first version, and its origins' counts
	case *model.Domain:
		ops = 2
		if !r.Verified() || strings.HasPrefix(r.GetHostname(), "*.") { // its record, its entry in the index, and any check or review
			ops++
		}
	}
	before := owners(previous)
	for i, key := range owners(draft) {
		if key != (model.Key{}) && key != before[i] {
			ops += counted
		}
	}
	return ops
}

// owners returns the tenant and the site whose counts draft moves, where it has them.
func owners(draft model.Record) (keys [2]model.Key) {
	switch r := draft.(type) {
	case *model.Tenant:
		keys[0] = r.Key()
	case *model.Site:
		keys[0], keys[1] = model.TenantKey(r.GetTenant()), r.Key()
	case *model.Domain:
		keys[0] = model.TenantKey(r.GetTenant())
		if r.GetSite() != nil {
			keys[1] = r.GetSite().Key()
		}
	}
	return keys
}

// Preload fetches, in few round trips, most of what reading or writing tenants, sites and
// domains like these drafts will need. Calling it only saves time.
func Preload(tx *store.Tx, drafts ...model.Record) error {
	keys := []string{schema.Edges.Key()}
	for _, draft := range drafts {
		switch r := draft.(type) {
		case *model.Tenant:
			keys = append(keys, usagedb.Keys(r.Key())...)
		case *model.Site:
			keys = append(keys, sitedb.KeysFor(r)...)
		case *model.Domain:
			keys = append(keys, domaindb.KeysFor(r)...)
		}
	}
	return tx.Prefetch(keys...)
}
