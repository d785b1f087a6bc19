package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// A write takes several round trips to etcd, and nearly every one moves a count that the next
// moves too, such as a shared site's. So writes that wait in one caller's lane are committed as
// a group. Each first runs by itself, to learn which keys it needs. Whichever then gets the lane
// fetches all of those keys at once, runs the writes again one after another, and commits them
// in one transaction.

// errAlone tells a member that nothing of it was committed, and that it needs a commit of its own.
var errAlone = errors.New("the write cannot share a commit")

// A member is a write that waits to be part of a group.
type member struct {
	ctx   context.Context
	fn    func(*Tx) error
	draft *Tx // its first run
	done  chan error
}

// A waitingRoom has the members that no group has taken. The zero value is empty. It is safe
// for concurrent use.
type waitingRoom struct {
	mu      sync.Mutex
	members []*member
}

func (r *waitingRoom) add(m *member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = append(r.members, m)
}

// withdraw reports false if a group has taken m.
func (r *waitingRoom) withdraw(m *member) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := len(r.members)
	r.members = slices.DeleteFunc(r.members, func(other *member) bool { return other == m })
	return len(r.members) < before
}

// take returns the oldest member, and those whose drafts fit with its own in plan, which is empty.
func (r *waitingRoom) take(plan *Tx) (group []*member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.members = slices.DeleteFunc(r.members, func(m *member) bool {
		if !plan.canAbsorb(m.draft) {
			return false
		}
		plan.absorb(m.draft)
		group = append(group, m)
		return true
	})
	return group
}

// updateInGroup makes a write together with any others that are waiting in its lane by then.
func (s *Store) updateInGroup(ctx context.Context, own *lane, from *Reading, fn func(*Tx) error) error {
	draft, err := s.run(ctx, from, fn)
	switch {
	case errors.Is(err, ErrConflict), err == nil && draft.needsOwnCommit():
		return errAlone
	case err != nil, !draft.Changed():
		return err
	}
	m := &member{ctx, fn, draft, make(chan error, 1)}
	own.waiting.add(m)
	for len(m.done) == 0 && ctx.Err() == nil {
		select {
		case err := <-m.done:
			return err
		case own.lock <- struct{}{}:
			s.lead(own, m)
		case <-ctx.Done():
		}
	}
	if own.waiting.withdraw(m) {
		return errLate(ctx)
	}
	return <-m.done // its function may be running, and must end before its caller goes on
}

// lead commits the next group of a lane, and then lets go of the lane's lock.
func (s *Store) lead(own *lane, leader *member) {
	defer func() { <-own.lock }()
	if len(leader.done) > 0 {
		return
	}
	// If the leader runs out of time here, it has taken nobody, and the next member leads.
	_ = s.writer.during(leader.ctx, func() error {
		// The others' writes must not fail because the leader's caller has left.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(leader.ctx), RequestTimeout)
		defer cancel()
		group := own.waiting.take(s.begin(ctx))
		results := slices.Repeat([]error{errAlone}, len(group)) // which is what a panic leaves them
		defer func() {
			for i, m := range group {
				m.done <- results[i]
			}
		}()
		if len(group) == 1 { // its draft will do, unless another commit has overtaken it
			err := group[0].draft.commit()
			if !errors.Is(err, ErrConflict) {
				results[0] = err
				return nil
			}
		}
		err := retry(ctx, func() error { return s.commitGroup(ctx, group, results) })
		if err != nil {
			results = slices.Repeat([]error{err}, len(group))
		}
		return nil
	})
}

// commitGroup makes one attempt, and fills in results if that succeeds. Even a member's refusal
// holds only then, as it may rest on what an earlier member has counted.
func (s *Store) commitGroup(ctx context.Context, group []*member, results []error) error {
	keys := &Reading{fetched: make(map[string]*mvccpb.KeyValue)}
	for _, m := range group {
		maps.Copy(keys.fetched, m.draft.fetched)
	}
	outcomes := make([]error, len(group))
	whole, err := s.run(ctx, keys, func(whole *Tx) error {
		for i, m := range group {
			outcomes[i] = whole.runMember(s.begin(m.ctx), m.fn)
		}
		return nil
	})
	if err == nil {
		err = whole.commit()
	}
	if err == nil {
		copy(results, outcomes)
	}
	return err
}

// runMember runs fn in part, which is new, as if it came after all that tx has absorbed. Unless
// fn fails, tx then absorbs it too.
func (tx *Tx) runMember(part *Tx, fn func(*Tx) error) error {
	if part.ctx.Err() != nil {
		return errLate(part.ctx)
	}
	part.identity, part.revision, part.now, part.fetched = tx.identity, tx.revision, tx.now, tx.fetched
	if err := part.Load(firstKeys()...); err != nil {
		return err
	}
	err := fn(part)
	switch {
	case errors.Is(err, ErrConflict), part.needsOwnCommit(), !tx.canAbsorb(part):
		return errAlone
	case err == nil:
		tx.absorb(part)
	}
	return err
}
