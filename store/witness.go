package store

import (
	"sync"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A mark is a point in the history of one store. The zero mark is of none.
type mark struct {
	uid uint64
	model.Position
}

// yieldsTo reports whether a store takes the place of the one that m is of. One that
// was merely made anew has a later epoch too, and does not.
func (m mark) yieldsTo(identity *model.Identity) bool {
	return m.Epoch < identity.GetEpoch() && (m.uid == identity.GetUid() || identity.GetAdopted())
}

// dispute returns why etcd, which has since been read at a revision, cannot hold the
// history that m is of, or nil if it can. The identity is nil if etcd has none.
func (m mark) dispute(identity *model.Identity, revision int64) error {
	switch {
	case m.uid == 0 || m.yieldsTo(identity):
		return nil
	case identity == nil:
		return errorf(ErrNoStore, "etcd has no store any more; restore a backup, or start afresh with `shingle store init`, and then run `shingle store adopt`")
	case identity.GetUid() != m.uid:
		return errorf(ErrNoStore, "etcd holds a different store from the one in use; to serve it instead, run `shingle store adopt`")
	case identity.GetEpoch() < m.Epoch:
		return errorf(ErrNoStore, "etcd has gone back to epoch %d from %d; to serve what it holds now, run `shingle store adopt`", identity.GetEpoch(), m.Epoch)
	case revision < m.Revision:
		return errorf(ErrNoStore, "etcd has gone back to before revision %d; to serve what it holds now, run `shingle store adopt`", m.Revision)
	}
	return nil
}

// A witness remembers how far the store has been seen to get, and stops all use of an
// etcd that contradicts that. Once revision numbers may have been used twice, none
// proves anything, so only a new epoch ends a stop. The zero witness has seen nothing.
// It is safe for concurrent use.
type witness struct {
	mu      sync.Mutex
	seen    mark
	stopped mark // what etcd contradicted; zero unless it has
}

// Expect tells the store of a copy that was made by an earlier process, so that it uses
// no etcd that contradicts that copy.
func (s *Store) Expect(c Checkpoint) { s.witness.note(c.mark()) }

// latest returns the mark that any read which starts from now on must reach.
func (w *witness) latest() mark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}

// note records that a store has reached m, unless that is not the store in use.
func (w *witness) note(m mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.seen.uid == 0 || w.seen.uid == m.uid && w.seen.Before(m.Position) {
		w.seen = m
	}
}

// judge returns an error unless etcd may be used, given what a read of it has found
// and a mark from before that read.
func (w *witness) judge(before mark, identity *model.Identity, revision int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := before.dispute(identity, revision); err != nil {
		if w.stopped.Epoch <= before.Epoch {
			w.stopped = before
		}
		return err
	}
	if w.stopped.uid == 0 || w.stopped.yieldsTo(identity) {
		return nil
	}
	if identity.GetUid() != w.stopped.uid {
		return w.stopped.dispute(identity, revision)
	}
	return errorf(ErrNoStore, "etcd has lost the store or gone back, and may lack writes; to serve what it holds now, run `shingle store adopt`")
}

// accept records a read that has passed judge, and was of a store that the keyring opens.
func (w *witness) accept(identity *model.Identity, revision int64) {
	read := mark{identity.GetUid(), model.Position{Epoch: identity.GetEpoch(), Revision: revision}}
	w.mu.Lock()
	if w.stopped.yieldsTo(identity) {
		w.stopped = mark{}
	}
	if w.seen.yieldsTo(identity) {
		w.seen = read
	}
	w.mu.Unlock()
	w.note(read)
}
