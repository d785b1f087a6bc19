package issuingdb

import (
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// EditAllowances calls edit with the allowances that have ids, in that order, and writes
// those that it changes. One that is not stored is empty.
func EditAllowances(tx *store.Tx, ids []string, edit func([]*model.Allowance)) error {
	keys := make([]string, len(ids))
	for i, id := range ids {
		keys[i] = schema.Allowances.Key(id)
	}
	if err := tx.Load(keys...); err != nil {
		return err
	}
	old, next := make([]*model.Allowance, len(ids)), make([]*model.Allowance, len(ids))
	for i, key := range keys {
		old[i] = new(model.Allowance)
		if _, err := tx.Get(key, old[i]); err != nil {
			return err
		}
		next[i] = proto.CloneOf(old[i])
	}
	edit(next)
	for i, key := range keys {
		if !proto.Equal(old[i], next[i]) {
			if err := tx.Put(key, next[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// DropLapsedAllowances deletes as many of a partition's lapsed allowances as are sure to
// fit in the transaction.
func DropLapsedAllowances(tx *store.Tx, p model.Partition) error {
	kvs, err := store.Beneath(tx, schema.Within(schema.Allowances.Key(), p), 0)
	if err != nil {
		return err
	}
	var lapsed []string
	for _, kv := range kvs {
		a := new(model.Allowance)
		if tx.Ops()+len(lapsed) < store.BulkOps && schema.Decode(kv.GetValue(), a) == nil && a.Lapsed(tx.Now()) {
			lapsed = append(lapsed, string(kv.GetKey()))
		}
	}
	for _, key := range lapsed {
		tx.Delete(key)
	}
	return tx.Load(lapsed...) // so that drawing on one meanwhile aborts the commit
}
