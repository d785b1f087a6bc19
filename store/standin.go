package store

import (
	"context"
	"maps"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// A StandIn answers for some keys in place of etcd.
type StandIn interface {
	// Covers reports whether key is one of those.
	Covers(key string) bool
	// Value returns the value of such a key, or nil if it has none.
	Value(key string) []byte
}

// Through returns a view of the snapshot of tx that reads from s whatever that covers, and keeps
// none of it. So code that is written for one record can be run over any number. The view may
// be used once tx has ended, for as long as ctx lasts, and nothing commits it.
func (tx *Tx) Through(ctx context.Context, s StandIn) *Tx {
	return &Tx{
		ctx: ctx, etcd: tx.etcd, root: tx.root, keyring: tx.keyring, now: tx.now, identity: tx.identity, revision: tx.revision,
		fetched: maps.Clone(tx.fetched), reads: make(map[string]*mvccpb.KeyValue), standIn: s,
	}
}

func (tx *Tx) standsIn(key string) bool { return tx.standIn != nil && tx.standIn.Covers(key) }
