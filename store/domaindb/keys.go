package domaindb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// Preload fetches, in one round trip, most of what reading or writing these
// domains of a tenant will need. Calling it only saves time.
func Preload(tx *store.Tx, tenant string, names ...hostname.Name) error {
	return tx.Prefetch(tenantsKeys(tenant, names...)...)
}

// PreloadEdit is [Preload] for one that exists, and so may have a status.
func PreloadEdit(tx *store.Tx, tenant string, name hostname.Name) error {
	return tx.Prefetch(append(tenantsKeys(tenant, name), schema.Statuses.Key(name.String(), tenant))...)
}

func tenantsKeys(tenant string, names ...hostname.Name) []string {
	owner := model.TenantKey(tenant)
	keys := []string{schema.Serving(owner), schema.Usage(owner)}
	for _, name := range names {
		keys = append(keys, nameKeys(tenant, name)...)
	}
	return keys
}

func nameKeys(tenant string, name hostname.Name) []string {
	keys := []string{schema.Serving(model.DomainKey(name)), schema.Claims.Key(name.String(), tenant)}
	if wildcard, ok := name.Wildcard(); ok {
		keys = append(keys, schema.Serving(model.DomainKey(wildcard)))
	}
	return keys
}

// domainKey returns where d is kept. Shards copy only the serving keys, so a claim is served
// once its verification has moved it to one.
func domainKey(d *model.Domain) string {
	if d.Verified() {
		return schema.Serving(d.Key())
	}
	return schema.Claims.Key(d.GetHostname(), d.GetTenant())
}

func indexKey(d *model.Domain) string { return schema.DomainIndex.Key(d.GetTenant(), d.GetHostname()) }

// KeysToShow returns most of the keys that showing a tenant's claim on a name will read.
func KeysToShow(tenant, name string) []string {
	keys := []string{schema.Serving(model.TenantKey(tenant)), schema.Statuses.Key(name, tenant)}
	if host, err := hostname.Parse(name); err == nil {
		keys = append(keys, nameKeys(tenant, host)...)
	}
	return keys
}

// PreloadServing reads the serving records of names in one round trip. Calling it only
// saves time.
func PreloadServing(tx *store.Tx, names ...hostname.Name) error {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = schema.Serving(model.DomainKey(name))
	}
	return tx.Load(keys...)
}

// KeysFor returns the keys that a write of d will read.
func KeysFor(d *model.Domain) []string {
	keys := append(usagedb.Keys(model.TenantKey(d.GetTenant())), schema.Edges.Key())
	if site := d.GetSite(); site != nil {
		keys = append(keys, usagedb.Keys(site.Key())...)
	}
	if id := d.GetCertificate().GetChainId(); id != "" {
		keys = append(keys, usagedb.Keys(model.ChainKey(id))...)
	}
	if name, err := hostname.Parse(d.GetHostname()); err == nil {
		keys = append(keys, nameKeys(d.GetTenant(), name)...)
	}
	return keys
}
