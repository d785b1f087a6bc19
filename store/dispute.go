package store

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Seen returns how far this process has seen the store get, or nil if it has seen none.
func (s *Store) Seen() *model.Mark {
	m := s.fence.latest()
	if m.uid == 0 {
		return nil
	}
	return &model.Mark{Store: m.uid, Epoch: m.Epoch, Revision: m.Revision, Writer: m.last.writer, WriterRevision: m.last.revision}
}

func markOf(m *model.Mark) mark {
	return mark{m.GetStore(), model.Position{Epoch: m.GetEpoch(), Revision: m.GetRevision()}, stamp{m.GetWriter(), m.GetWriterRevision()}}
}

// Corroborate checks etcd against what another process has [Store.Seen]. If etcd lacks any
// of that, it stops the store for every process, and fails with [ErrNoStore].
func (s *Store) Corroborate(ctx context.Context, seen *model.Mark) error {
	return s.View(ctx, func(tx *Tx) error {
		m := markOf(seen)
		found, err := tx.observe(m, tx.identity)
		if err != nil {
			return err
		}
		if err = m.dispute(found); err != nil {
			tx.declare(tx.identity, err, true)
		}
		return err
	})
}

// standingDispute returns the dispute that stops a store, or nil. A new epoch ends one, even
// if it was begun by a release that did not know to clear the field.
func standingDispute(identity *model.Identity) *model.Dispute {
	if d := identity.GetDispute(); d.GetEpoch() == identity.GetEpoch() {
		return d
	}
	return nil
}

// checkUndisputed fails if any process has stopped the store.
func checkUndisputed(identity *model.Identity) error {
	d := standingDispute(identity)
	if d == nil {
		return nil
	}
	kind := ErrNoStore
	if d.GetWritesLost() {
		kind = ErrRewound
	}
	return Errorf(kind, "a shard has stopped the store: %s", d.GetReason())
}

// declare writes in the identity that tx has read why the store must not be used. Every
// transaction compares the identity and every shard watches it, so all stop at once, as
// do those that start later. A store that the keyring does not open is somebody else's.
func (tx *Tx) declare(identity *model.Identity, reason error, writesLost bool) {
	if d := standingDispute(identity); d != nil && (d.GetWritesLost() || !writesLost) {
		return
	}
	if _, err := tx.keyring.Unlock(identity); err != nil {
		return
	}
	disputed := proto.CloneOf(identity)
	disputed.Dispute = &model.Dispute{Epoch: identity.GetEpoch(), Reason: reason.Error(), WritesLost: writesLost}
	value, err := schema.Encode(disputed)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(tx.ctx), commitTimeout)
	defer cancel()
	key := schema.Identity.Key()
	// If this fails, the next transaction finds the same and tries again.
	_, _ = tx.etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision(key), "=", tx.IdentityRevision())).Then(clientv3.OpPut(key, string(value))).Commit()
}
