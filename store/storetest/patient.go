package storetest

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The store gives a commit a few seconds, and a shared machine can stall for longer. So the writes
// that only set a test up wait for etcd until the test ends.

type patienceKey struct{}

// patiently marks ctx, so that a [patientKV] ignores any deadline that is added to it.
func patiently(ctx context.Context) context.Context {
	return context.WithValue(ctx, patienceKey{}, ctx)
}

// A patientKV has the two calls that a transaction is made of.
type patientKV struct{ clientv3.KV }

func (kv patientKV) Do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	return kv.KV.Do(unhurried(ctx), op)
}

func (kv patientKV) Txn(ctx context.Context) clientv3.Txn { return kv.KV.Txn(unhurried(ctx)) }

func unhurried(ctx context.Context) context.Context {
	if marked, ok := ctx.Value(patienceKey{}).(context.Context); ok {
		return marked
	}
	return ctx
}
