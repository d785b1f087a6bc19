package store

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/shingle-proxy/shingle/internal/model"
)

// View calls fn on a snapshot of the store. Whatever fn writes is checked like
// any write and then dropped, which makes a dry run.
func (s *Store) View(ctx context.Context, fn func(*Tx) error) error { return s.ViewFrom(ctx, nil, fn) }

// ViewFrom is [Store.View], but may continue at the snapshot of an earlier [Reading].
func (s *Store) ViewFrom(ctx context.Context, from *Reading, fn func(*Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return retry(ctx, func() error {
		_, err := s.run(ctx, from, fn)
		return err
	})
}

// Update calls fn on a snapshot of the store and, unless it fails, commits its
// writes: all of them, and only if no record that it read has changed. Otherwise
// it calls fn again, so fn must start afresh each time, and should be quick.
// Records that were put or deleted then carry the position of the commit.
func (s *Store) Update(ctx context.Context, fn func(*Tx) error) error { return s.update(ctx, nil, fn) }

func (s *Store) update(ctx context.Context, from *Reading, fn func(*Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	return s.writer.during(ctx, func() error {
		return retry(ctx, func() error {
			tx, err := s.run(ctx, from, fn)
			if err != nil {
				return err
			}
			return tx.commit()
		})
	})
}

// A Caller says for whom a write is made, and how it waits in the fair queue.
type Caller struct {
	// Name is the caller's place in the queue. However many writes one caller has waiting,
	// another's write waits for only one commit of them.
	Name string
	// Admit, if set, is called when the write's turn comes. If it fails, the write is given up,
	// and unless it is Grouped, has cost etcd nothing.
	Admit func() error
	// Optimistic runs the first attempt without the write lock, so a write that is slow to
	// prepare, fails or changes nothing delays no other. After a conflict it runs under the lock.
	Optimistic bool
	// Grouped lets the write share a commit with others of the caller's that wait with it. Its
	// function then runs again, perhaps on another goroutine.
	Grouped bool
	// From, if set, is an earlier reading that the first attempt may continue.
	From *Reading
}

func (c Caller) admit() error {
	if c.Admit == nil {
		return nil
	}
	return c.Admit()
}

// UpdateFor is [Store.Update] by way of the fair queue.
func (s *Store) UpdateFor(ctx context.Context, c Caller, fn func(*Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	own := s.queue.join(c.Name)
	defer s.queue.leave(c.Name, own)
	if c.Grouped {
		err := s.updateInGroup(ctx, own, c.From, func(tx *Tx) error {
			if err := c.admit(); err != nil {
				return err
			}
			return fn(tx)
		})
		if !errors.Is(err, errAlone) {
			return err
		}
	}
	return own.during(ctx, func() error { return s.updateAlone(ctx, c, fn) })
}

func (s *Store) updateAlone(ctx context.Context, c Caller, fn func(*Tx) error) error {
	if err := c.admit(); err != nil {
		return err
	}
	if c.Optimistic {
		tx, err := s.run(ctx, c.From, fn)
		if err == nil && tx.Changed() {
			err = s.writer.during(ctx, tx.commit)
		}
		if !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return s.update(ctx, c.From, fn)
}

func retry(ctx context.Context, attempt func() error) error {
	for n := 1; ; n++ {
		err := attempt()
		if !errors.Is(err, ErrConflict) || n == maxAttempts {
			return err
		}
		select {
		case <-time.After(rand.N(time.Duration(n) * 2 * time.Millisecond)):
		case <-ctx.Done():
			return err
		}
	}
}

func (s *Store) begin(ctx context.Context) *Tx {
	return &Tx{
		ctx:     ctx,
		etcd:    s.etcd,
		root:    s.root,
		keyring: s.keyring,
		fence:   &s.fence,
		writer:  &s.id,
		now:     time.Now(),
		fetched: make(map[string]*mvccpb.KeyValue),
		reads:   make(map[string]*mvccpb.KeyValue),
		writes:  make(map[string][]byte),
		offered: make(map[model.Key]model.Record),
	}
}

func (s *Store) run(ctx context.Context, from *Reading, fn func(*Tx) error) (*Tx, error) {
	tx, err := s.begin(ctx), s.releases.err()
	if err != nil {
		return nil, err
	}
	tx.identity, err = tx.identify(from)
	if err != nil {
		return nil, err
	}
	return tx, fn(tx)
}
