package store

import (
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/shingle-proxy/shingle/store/schema"
)

// needsOwnCommit reports whether tx works on ranges of keys. Those neither show other
// transactions' staged writes, nor are seen by them.
func (tx *Tx) needsOwnCommit() bool { return tx.ranged || len(tx.purges) > 0 }

// canAbsorb reports whether one commit can make tx and then part.
//
// They may share no written key but counts. Any other record is told from its earlier forms by the
// revision of its commit, so one commit must not write it twice. And they need one author, as
// the log has one record for each revision.
func (tx *Tx) canAbsorb(part *Tx) bool {
	if !tx.Changed() {
		return true
	}
	if part.author != tx.author || tx.Weight().Written+part.Weight().Written > bulkBytes {
		return false
	}
	reads, writes := len(tx.reads), len(tx.writes)
	for key := range part.reads {
		if _, written := tx.writes[key]; written && !isCount(key) {
			return false
		}
		if _, read := tx.reads[key]; !read {
			reads++
		}
	}
	for key := range part.writes {
		if _, written := tx.writes[key]; !written {
			writes++
		} else if !isCount(key) {
			return false
		}
	}
	return max(reads, writes) <= BulkOps
}

// absorb adds part to tx. The counts that part has moved then read as if they were committed.
func (tx *Tx) absorb(part *Tx) {
	if !part.Changed() {
		return
	}
	for key, kv := range part.reads {
		if _, written := tx.writes[key]; !written { // or else kv is no value that etcd has
			tx.reads[key] = kv
		}
	}
	for key, value := range part.writes {
		tx.writes[key] = value
		if isCount(key) {
			tx.fetched[key] = nil
			if value != nil {
				tx.fetched[key] = &mvccpb.KeyValue{Value: value}
			}
		}
	}
	tx.effects = append(tx.effects, part.effects...)
	tx.author, tx.person = part.author, part.person
	tx.events, tx.touched = append(tx.events, part.events...), append(tx.touched, part.touched...)
}

func isCount(key string) bool { return schema.KindOf(key) == schema.Usages }
