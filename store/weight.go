package store

import (
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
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
		w.Written += keyOverhead + len(key) + len(value)
	}
	if len(tx.events) > 0 {
		w.Events = len(tx.keys.segment(0)) + proto.Size(&model.EventRecord{Author: tx.author, Events: tx.events})
		w.Written += keyOverhead + w.Events
	}
	return w
}
