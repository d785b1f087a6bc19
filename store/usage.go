package store

import "github.com/shingle-proxy/shingle/internal/model"

// Usage returns the counts of what depends on the tenant, site or chain at key.
func (tx *Tx) Usage(key model.Key) (*model.Usage, error) {
	usage := new(model.Usage)
	_, err := tx.get(tx.keys.usage(key), usage)
	return usage, err
}

// Paces are the states of a tenant's limits on writes.
type Paces struct{ Writes, WriteBytes, EventBytes int64 }

// SetPaces stores a tenant's paces in its usage.
func (tx *Tx) SetPaces(t *model.Tenant, p Paces) error {
	_, err := tx.count(t.Key(), func(u *model.Usage) {
		u.WritePace, u.WriteBytesPace, u.EventBytesPace = p.Writes, p.WriteBytes, p.EventBytes
	})
	return err
}

// count changes the usage of key. However often one transaction does so, it
// compares and writes that usage once.
func (tx *Tx) count(key model.Key, change func(*model.Usage)) (*model.Usage, error) {
	usage, err := tx.Usage(key)
	if err != nil {
		return nil, err
	}
	change(usage)
	return usage, tx.put(tx.keys.usage(key), usage)
}

// remove deletes a record that nothing depends on, and its usage.
func (tx *Tx) remove(key model.Key, meta *model.Meta) {
	tx.delete(tx.keys.serving(key))
	tx.delete(tx.keys.usage(key))
	if meta != nil {
		tx.touched = append(tx.touched, meta)
	}
}
