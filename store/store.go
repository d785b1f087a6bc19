// Package store keeps Shingle's records in etcd.
//
// A [Tx] reads and writes tenants, sites, domains and tokens, and holds up what
// must be true between them: a name has one serving record, nothing refers to a
// record that is gone, and counts and indexes are exact. Who may make a change
// is not its concern. [Store.Follow] feeds a shard's copy. Private keys are
// sealed by a [Keyring] before they leave the process.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
)

// DefaultPrefix is the etcd key beneath which a store lives unless told otherwise.
const DefaultPrefix = "/shingle"

// A Store is the records beneath one prefix of one etcd cluster. It is safe for
// concurrent use.
//
// Once it has found etcd empty, holding another store, or without a write that it has seen,
// all reads and writes fail with [ErrNoStore], in every process, until one calls [Store.Adopt].
type Store struct {
	etcd     *clientv3.Client
	keys     layout
	keyring  *Keyring
	witness  witness
	id       writerID
	releases releases

	// writer is held by the one Update that may run. Nearly every write moves a
	// count that others move too, such as a shared site's, so writes made side
	// by side would only abort each other.
	writer turn
	// lanes lets each party have only one write in line for writer.
	lanes lanes
}

// New returns the store beneath prefix. It does not contact etcd.
func New(etcd *clientv3.Client, prefix string, keyring *Keyring) *Store {
	s := &Store{
		etcd:    etcd,
		keys:    layout(strings.TrimRight(prefix, "/") + "/v1/"),
		keyring: keyring.fork(),
		writer:  newTurn(),
	}
	s.id.draw()
	return s
}

// Keyring returns the keys that seal the store's secrets.
func (s *Store) Keyring() *Keyring { return s.keyring }

// Init creates the store by giving it an identity, without which nothing is read
// or written. It fails with [ErrExists] if there is one, and with [ErrNoStore] in the
// middle of a restore.
func (s *Store) Init(ctx context.Context) error {
	value, err := encode(&model.Identity{
		Uid:      newUID(),
		Epoch:    time.Now().Unix(),
		KeyCheck: s.keyring.seal(nil, identityContext),
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	key := s.keys.identity()
	resp, err := s.etcd.Txn(ctx).
		If(clientv3.Compare(clientv3.CreateRevision(key), "=", 0), clientv3.Compare(clientv3.CreateRevision(s.keys.restoring()), "=", 0)).
		Then(clientv3.OpPut(key, string(value))).
		Else(clientv3.OpGet(key, clientv3.WithCountOnly())).
		Commit()
	if err != nil {
		return etcdError(ctx, err)
	}
	switch {
	case resp.Succeeded:
		return nil
	case resp.Responses[0].GetResponseRange().GetCount() == 0:
		return s.keys.errRestoring()
	}
	return errorf(ErrExists, "there is a store at %s already", s.keys)
}

// identify reads the store's identity, and checks that it is the store in use, that
// it has not gone back, and that the keyring is its own.
func (tx *Tx) identify(from *Reading) (*model.Identity, error) {
	before, identity := tx.witness.latest(), new(model.Identity)
	// Most writes need the head of the log, which thus costs no round trip.
	first := []string{tx.keys.identity(), tx.keys.eventHead()}
	wanted := append(tx.resume(from, before), first...)
	if tx.after = before.last; tx.after.revision != 0 {
		wanted = append(wanted, tx.keys.writer(tx.after.writer))
	}
	if err := tx.fetch(wanted...); err != nil {
		return nil, err
	}
	if err := tx.load(first...); err != nil {
		return nil, err
	}
	found, err := tx.get(tx.keys.identity(), identity)
	if err != nil {
		return nil, err
	}
	if !found {
		identity = nil
	}
	err = tx.admit(before, identity)
	if !found {
		return nil, tx.unlessRestoring(cmp.Or(err, errorf(ErrNoStore, "etcd has no store at %s; for a new deployment, run `shingle store init`", tx.keys)))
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
	tx.witness.accept(identity, tx.revision, stamp{})
	return identity, nil
}

// checkKey makes sure that the keyring has every key that the store needs, and tells it which seals.
func (tx *Tx) checkKey(identity *model.Identity) error {
	needed, err := tx.keyring.unlock(identity)
	if err != nil {
		return fmt.Errorf("open the store: %w", err)
	}
	tx.keyring.obey(needed[0], model.Position{Epoch: identity.GetEpoch(), Revision: tx.identityRevision()})
	return nil
}

// Check reports whether the store exists and opens with the keyring.
func (s *Store) Check(ctx context.Context) error {
	return s.View(ctx, func(*Tx) error { return nil })
}

// found turns the error of a lookup into whether it found something.
func found(err error) (bool, error) {
	if errors.Is(err, ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}
