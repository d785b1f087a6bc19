package store

import (
	"google.golang.org/protobuf/proto"

	"slices"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// keyOverhead is what etcd reckons for each key that is written, besides its name and value.
const keyOverhead = 256

// A Weight is about how many bytes a transaction adds to etcd.
type Weight struct {
	// Written is all of them. etcd keeps them until it compacts, even if they are overwritten.
	Written int
	// Events is the part that stays in the log of events.
	Events int
}

// Weight returns that of what has been put, deleted and recorded so far.
func (tx *Tx) Weight() (w Weight) {
	for key, value := range tx.writes {
		w.Written += keyOverhead + len(tx.root) + len(key) + len(value)
	}
	if events := slices.Concat(tx.events, tx.effects); len(events) > 0 {
		w.Events = len(tx.root) + len(schema.EventSegment(0)) + proto.Size(&model.EventRecord{Author: tx.author, Person: tx.person, Events: events})
		w.Written += keyOverhead + w.Events
	}
	return w
}

// deletionOps is more than the operations, or the comparisons, that it takes to delete a
// domain and then to commit.
const deletionOps = 32

// Crowded reports whether the deletion of one more domain might not fit in the transaction.
func (tx *Tx) Crowded() bool {
	return tx.Ops() > MaxOps-deletionOps
}

// Overfull reports whether the transaction has grown past what is sure to be committed.
func (tx *Tx) Overfull() bool {
	size := 0
	for key, value := range tx.writes {
		size += len(key) + len(value)
	}
	return tx.Ops() > BulkOps || size > bulkBytes
}

// MaxBatch is how many new domains of one tenant are sure to fit in a transaction.
// Each may need six comparisons of its own: its serving record and claim, the
// wildcard above it, the usage of its chain, and either its site and that site's
// usage or the name that it redirects to and the wildcard above that.
const MaxBatch = 20

const (
	// commitOps is what a commit may add to a transaction: the events and the head of
	// their log, a tenant's pace, and the commit's [stamp].
	commitOps = 4
	// bulkBytes is well within etcd's default limit on a request, of 1.5 MiB, and within
	// what it writes without keeping others waiting.
	bulkBytes = 512 << 10

	// BulkOps is how many operations a caller may stage, and still leave room for those of the commit.
	BulkOps = MaxOps - commitOps
)

// Ops returns how much of etcd's limit on comparisons, or on operations, the transaction has used.
func (tx *Tx) Ops() int { return max(len(tx.reads), len(tx.writes)+len(tx.purges)) }

// BytesRead returns the size of the records that the transaction has fetched from etcd.
func (tx *Tx) BytesRead() int { return tx.bytesRead }
