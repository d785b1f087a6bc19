package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// probeTimeout leaves the cluster time for an election.
const probeTimeout = 5 * time.Second

// UID returns what tells this store from any other. A backup has the same.
func (tx *Tx) UID() uint64 { return tx.identity.GetUid() }

// Init creates the store by giving it an identity, without which nothing is read
// or written. It fails with [ErrExists] if there is one, and with [ErrNoStore] in the
// middle of a restore.
func (s *Store) Init(ctx context.Context) error {
	value, err := schema.Encode(&model.Identity{
		Uid:      NewUID(),
		Epoch:    time.Now().Unix(),
		KeyCheck: s.keyring.Seal(nil, sealing.IdentityContext),
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	key := schema.Identity.Key()
	resp, err := s.etcd.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0), clientv3.Compare(clientv3.CreateRevision(schema.Restoring.Key()), "=", 0)).
		Then(clientv3.OpPut(key, string(value))).
		Else(clientv3.OpGet(key, clientv3.WithCountOnly())).
		Commit()
	if err != nil {
		return EtcdError(ctx, err)
	}
	switch {
	case resp.Succeeded:
		return nil
	case resp.Responses[0].GetResponseRange().GetCount() == 0:
		return errRestoring(s.root)
	}
	return Errorf(ErrExists, "there is a store at %s already", s.root)
}

// firstKeys are read by every transaction. Most writes need the head of the log, which thus costs no round trip.
func firstKeys() []string { return []string{schema.Identity.Key(), schema.EventHead.Key()} }

// identify reads the store's identity, and checks that it is the store in use, that
// it has not gone back, and that the keyring is its own.
func (tx *Tx) identify(from *Reading) (*model.Identity, error) {
	before, identity := tx.fence.latest(), new(model.Identity)
	first := firstKeys()
	wanted := append(tx.resume(from, before), first...)
	tx.after = before.last
	if tx.after.revision != 0 {
		wanted = append(wanted, writerKey(tx.after.writer))
	}
	if err := tx.Prefetch(wanted...); err != nil {
		return nil, err
	}
	if err := tx.Load(first...); err != nil {
		return nil, err
	}
	found, err := tx.Get(schema.Identity.Key(), identity)
	if err != nil {
		return nil, err
	}
	if !found {
		identity = nil
	}
	err = tx.admit(before, identity)
	if !found {
		return nil, tx.unlessRestoring(cmp.Or(err, Errorf(ErrNoStore, "etcd has no store at %s; for a new deployment, run `shingle store init`", tx.root)))
	}
	if err != nil {
		return nil, err
	}
	if err := tx.checkKey(identity); err != nil {
		return nil, err
	}
	if before.yieldsTo(identity) {
		tx.after = stamp{}
	}
	tx.fence.accept(identity, tx.revision, stamp{})
	return identity, nil
}

// guardIdentity closes the store to releases that know only [schema.Format].
func (tx *Tx) guardIdentity() error {
	identity := new(model.Identity)
	found, err := tx.Get(schema.Identity.Key(), identity)
	if !found || identity.GetGuarded() {
		return err
	}
	identity.Guarded = true
	return tx.Put(schema.Identity.Key(), identity)
}

// checkKey makes sure that the keyring has every key that the store needs, and tells it which seals.
func (tx *Tx) checkKey(identity *model.Identity) error {
	needed, err := tx.keyring.Unlock(identity)
	if err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	tx.keyring.SealWithAsOf(needed[0], model.Position{Epoch: identity.GetEpoch(), Revision: tx.IdentityRevision()})
	return nil
}

// Check reports whether the store exists and opens with the keyring.
func (s *Store) Check(ctx context.Context) error {
	return s.View(ctx, func(*Tx) error { return nil })
}

// NeededKeys returns the ids of the keys without which the store does not open, starting
// with the one that seals. There are others only during a rotation.
func (tx *Tx) NeededKeys() ([]string, error) { return tx.keyring.Unlock(tx.identity) }

// IdentityRevision returns when the identity that tx has read was written.
func (tx *Tx) IdentityRevision() int64 { return tx.reads[schema.Identity.Key()].GetModRevision() }

// While a restore is under way, [schema.Restoring] holds the identity that it will end with. The
// store then has none, so no process reads what is half written, and shards go on serving their copies.
func errRestoring(root string) error {
	return Errorf(ErrNoStore, "a restore to %s is under way or was interrupted; let it finish, or run `shingle store restore` again", root)
}

// unlessRestoring returns err, which says that there is no store, unless a restore is why.
func (tx *Tx) unlessRestoring(err error) error {
	if tx.Load(schema.Restoring.Key()) == nil && tx.reads[schema.Restoring.Key()] != nil {
		return errRestoring(tx.root)
	}
	return err
}

// Head returns the store's identity and etcd's revision, as a quorum has them.
func (s *Store) Head(ctx context.Context) (identity *model.Identity, revision int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err = s.View(ctx, func(tx *Tx) error {
		identity, revision = tx.identity, tx.revision
		return nil
	})
	return identity, revision, err
}
