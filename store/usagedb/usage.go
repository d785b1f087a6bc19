// Package usagedb keeps the counts of what depends on each tenant, site, chain and origin.
package usagedb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Get returns the counts of what depends on the tenant, site or chain at key.
func Get(tx *store.Tx, key model.Key) (*model.Usage, error) {
	usage := new(model.Usage)
	_, err := tx.Get(schema.Usage(key), usage)
	return usage, err
}

// Paces are the states of a tenant's limits on writes.
type Paces struct{ Writes, WriteBytes, EventBytes int64 }

// SetPaces stores a tenant's paces in its usage.
func SetPaces(tx *store.Tx, t *model.Tenant, p Paces) error {
	_, err := Change(tx, t.Key(), func(u *model.Usage) {
		u.WritePace, u.WriteBytesPace, u.EventBytesPace = p.Writes, p.WriteBytes, p.EventBytes
	})
	return err
}

// Change changes the usage of key. However often one transaction does so, it
// compares and writes that usage once.
func Change(tx *store.Tx, key model.Key, change func(*model.Usage)) (*model.Usage, error) {
	usage, err := Get(tx, key)
	if err != nil {
		return nil, err
	}
	change(usage)
	return usage, tx.Put(schema.Usage(key), usage)
}

// DeleteCounted deletes a record that nothing depends on, and its usage.
func DeleteCounted(tx *store.Tx, key model.Key, meta *model.Meta) {
	tx.Delete(schema.Serving(key))
	tx.Delete(schema.Usage(key))
	if meta != nil {
		tx.Touch(meta)
	}
}

// Keys returns the keys of some records and of their usages.
func Keys(records ...model.Key) (keys []string) {
	for _, key := range records {
		keys = append(keys, schema.Serving(key), schema.Usage(key))
	}
	return keys
}
