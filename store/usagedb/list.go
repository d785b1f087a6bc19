package usagedb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// List lists tenants or sites by way of their usage records.
func List[T any](tx *store.Tx, kind model.Kind, tenant, cursor string, limit int, get func(id string) (T, error)) ([]store.Listed[T], error) {
	cursors, err := Page(tx, kind, tenant, cursor, limit)
	if err != nil {
		return nil, err
	}
	return store.Collect(tx, cursors, func(cursor string) ([]string, func() (T, error)) {
		key := model.Key{Kind: kind, ID: cursor[schema.PartitionWidth:]}
		return []string{schema.Serving(key), schema.Usage(key)}, func() (T, error) { return get(key.ID) }
	})
}

// Page pages through tenants or sites. Only sites can be those of one tenant.
func Page(tx *store.Tx, kind model.Kind, tenant, cursor string, limit int) ([]string, error) {
	only := ""
	if tenant != "" {
		only = schema.Usage(model.SiteKey(tenant, ""))
	}
	return store.Page(tx, schema.Usages.Key(string(kind)), only, cursor, limit)
}
