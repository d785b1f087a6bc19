package store

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

func (tx *Tx) commit() error {
	if err := tx.putEvents(); err != nil {
		return err
	}
	var ops []clientv3.Op
	for key, value := range tx.writes {
		if value == nil {
			ops = append(ops, clientv3.OpDelete(key))
		} else {
			ops = append(ops, clientv3.OpPut(key, string(value)))
		}
	}
	for _, prefix := range tx.purges {
		ops = append(ops, clientv3.OpDelete(prefix, clientv3.WithPrefix()))
	}
	if len(ops) == 0 {
		return nil
	}
	writer := tx.writer.Load()
	ops = append(ops, clientv3.OpPut(writerKey(writer), ""))
	unchanged := make([]clientv3.Cmp, 0, len(tx.reads)+1)
	if tx.after.revision != 0 {
		unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(writerKey(tx.after.writer)), ">", tx.after.revision-1))
	}
	for key, kv := range tx.reads {
		unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(key), "=", kv.GetModRevision()))
	}
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(tx.ctx), commitTimeout)
	defer cancel()
	resp, err := tx.etcd.Txn(ctx).If(unchanged...).Then(ops...).Commit()
	if errors.Is(err, rpctypes.ErrNoLeader) { // it was never proposed, so may be tried again
		return ErrConflict
	}
	if err != nil {
		tx.writer.draw() // etcd may have made the commit unseen, so later ones use another writer key; see stamp
		return EtcdError(tx.ctx, err)
	}
	if !resp.Succeeded {
		return ErrConflict
	}
	tx.fence.accept(tx.identity, resp.Header.GetRevision(), stamp{writer, resp.Header.GetRevision()})
	for _, meta := range tx.touched {
		meta.Epoch, meta.Revision = tx.identity.GetEpoch(), resp.Header.GetRevision()
	}
	return nil
}
