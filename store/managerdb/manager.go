// Package managerdb lists the resources that each manager has, by their names in the API.
//
// The truth is in each record's Meta. A release that knows of no managers deletes a record and
// leaves its entry here, so whoever reads the list checks it against the records.
package managerdb

import (
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Assign gives a resource to a manager. It edits meta, whose record is for the caller to write.
func Assign(tx *store.Tx, name string, meta *model.Meta, manager string) {
	Drop(tx, name, meta)
	meta.Manager = manager
	if manager != "" {
		tx.Mark(schema.Managed.Key(manager, name))
	}
}

// Drop takes a resource that is being deleted off the list of its manager, if it has one.
func Drop(tx *store.Tx, name string, meta *model.Meta) {
	if meta.GetManager() != "" {
		tx.Delete(schema.Managed.Key(meta.GetManager(), name))
	}
}

// Names returns in order up to limit of a manager's names that come after one, which may be empty.
func Names(tx *store.Tx, manager, after string, limit int) ([]string, error) {
	prefix := schema.Managed.Key(manager)
	names, err := store.KeysIn(tx, prefix+after+"\x00", clientv3.GetPrefixRangeEnd(prefix), limit)
	for i, key := range names {
		names[i] = strings.TrimPrefix(key, prefix)
	}
	return names, err
}
