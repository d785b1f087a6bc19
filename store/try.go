package store

import (
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// Try calls fn, which may put records but neither deletes any nor calls [Tx.Record]. If it
// fails, the transaction goes on as if it had never been called. Calls do not nest.
func (tx *Tx) Try(fn func() error) error {
	tx.undo = undoLog{open: true, reads: tx.undo.reads[:0], writes: tx.undo.writes[:0]}
	touched, effects := tx.touched, tx.effects
	err := fn()
	tx.undo.open = false
	if err == nil {
		return nil
	}
	for _, key := range tx.undo.reads {
		delete(tx.reads, key)
	}
	for _, w := range slices.Backward(tx.undo.writes) {
		tx.writes[w.key] = w.value
		if !w.written {
			delete(tx.writes, w.key)
		}
	}
	tx.touched, tx.effects = touched, effects
	return err
}

// An undoLog holds what a Try has added to its transaction.
type undoLog struct {
	open   bool // nothing is noted otherwise
	reads  []string
	writes []overwritten
}

// overwritten is what a transaction was to do with a key before a write.
type overwritten struct {
	key     string
	value   []byte
	written bool
}

func (u *undoLog) noteRead(key string) {
	if u.open {
		u.reads = append(u.reads, key)
	}
}

func (u *undoLog) noteWrite(key string, writes map[string][]byte) {
	if u.open {
		value, written := writes[key]
		u.writes = append(u.writes, overwritten{key, value, written})
	}
}

// Pretend goes on as if what has been put and deleted were committed, and leaves nothing
// to commit. It lets one [Store.View] be the dry run of many transactions.
func (tx *Tx) Pretend() {
	for key, value := range tx.writes {
		tx.fetched[key] = nil
		if value != nil {
			tx.fetched[key] = &mvccpb.KeyValue{Value: value, ModRevision: tx.revision}
		}
	}
	clear(tx.reads)
	clear(tx.writes)
	tx.touched, tx.events, tx.effects = nil, nil, nil
}
