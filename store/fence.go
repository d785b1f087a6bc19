package store

import (
	"sync"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A mark is a point in the history of one store. The zero mark is of none.
type mark struct {
	uid uint64
	model.Position
	last stamp // the latest commit of that epoch that is known of
}

// An observation is what one read of etcd has found, for comparing with a mark.
type observation struct {
	identity *model.Identity // nil if etcd has none
	revision int64
	stamped  int64 // when the writer of the mark's last commit last wrote
}

// observe completes what tx has read, for comparing with m.
func (tx *Tx) observe(m mark, identity *model.Identity) (observation, error) {
	found := observation{identity: identity, revision: tx.revision}
	if m.last.revision == 0 {
		return found, nil
	}
	key := writerKey(m.last.writer)
	err := tx.Prefetch(key)
	found.stamped = tx.fetched[key].GetModRevision()
	return found, err
}

// yieldsTo reports whether a store takes the place of the one that m is of. One that
// was merely made anew has a later epoch too, and does not.
func (m mark) yieldsTo(identity *model.Identity) bool {
	return m.Epoch < identity.GetEpoch() && (m.uid == identity.GetUid() || identity.GetAdopted())
}

// dispute returns why etcd, which has since been read, cannot hold the history that m is
// of, or nil if it can.
func (m mark) dispute(found observation) error {
	const rewound = "etcd has gone back to before revision %d; to serve what it holds now, run `shingle store adopt`"
	switch identity := found.identity; {
	case m.uid == 0 || m.yieldsTo(identity):
		return nil
	case identity == nil:
		return Errorf(ErrNoStore, "etcd has no store any more; restore a backup, or start afresh with `shingle store init`, and then run `shingle store adopt`")
	case identity.GetUid() != m.uid:
		return Errorf(ErrNoStore, "etcd holds a different store from the one in use; to serve it instead, run `shingle store adopt`")
	case identity.GetEpoch() < m.Epoch:
		return Errorf(ErrNoStore, "etcd has gone back to epoch %d from %d; to serve what it holds now, run `shingle store adopt`", identity.GetEpoch(), m.Epoch)
	case found.stamped < m.last.revision:
		return Errorf(ErrNoStore, rewound, m.last.revision)
	case found.revision < m.Revision: // an earlier release stamps no commits
		return Errorf(ErrNoStore, rewound, m.Revision)
	}
	return nil
}

// A fence remembers how far the store has been seen to get, and stops all use of an
// etcd that contradicts that. Once revision numbers may have been used twice, none
// proves anything, so only a new epoch ends a stop. The zero fence has seen nothing.
// It is safe for concurrent use.
type fence struct {
	mu      sync.Mutex
	seen    mark
	stopped mark // what etcd contradicted; zero unless it has
}

// latest returns the mark that any read which starts from now on must reach.
func (w *fence) latest() mark {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen
}

// note records that a store has reached m, unless that is not the store in use.
func (w *fence) note(m mark) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.seen.uid == 0, w.seen.uid == m.uid && w.seen.Epoch < m.Epoch:
		w.seen = m
	case w.seen.uid == m.uid && w.seen.Epoch == m.Epoch:
		w.seen.Position = w.seen.Max(m.Position)
		if w.seen.last.revision < m.last.revision {
			w.seen.last = m.last
		}
	}
}

// judge returns an error unless etcd may be used, given what a read of it has found and a
// mark from before that read. contradicted says that this very read is the reason.
func (w *fence) judge(before mark, found observation) (contradicted bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := before.dispute(found); err != nil {
		if w.stopped.Epoch <= before.Epoch {
			w.stopped = before
		}
		return true, err
	}
	if w.stopped.uid == 0 || w.stopped.yieldsTo(found.identity) {
		return false, nil
	}
	if found.identity.GetUid() != w.stopped.uid {
		return true, w.stopped.dispute(found)
	}
	return false, Errorf(ErrNoStore, "etcd has lost the store or gone back, and may lack writes; to serve what it holds now, run `shingle store adopt`")
}

// admit fails unless the etcd that tx has read may be used, given a mark from before the
// read. What stops this process is made to stop every other.
func (tx *Tx) admit(before mark, identity *model.Identity) error {
	found, err := tx.observe(before, identity)
	if err != nil {
		return err
	}
	contradicted, err := tx.fence.judge(before, found)
	if err == nil {
		return checkUndisputed(identity)
	}
	if identity != nil {
		tx.declare(identity, err, contradicted)
	}
	return err
}

// accept records a read that has passed judge, and was of a store that the keyring opens,
// or a commit that followed one.
func (w *fence) accept(identity *model.Identity, revision int64, last stamp) {
	read := mark{identity.GetUid(), model.Position{Epoch: identity.GetEpoch(), Revision: revision}, last}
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
