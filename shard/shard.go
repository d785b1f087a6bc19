// Package shard keeps a copy of partitions of the store on disk, and answers for
// the records in them.
//
// Answers come from the copy alone, so none waits for etcd, and a shard that has
// loaded once restarts without it. Memory follows the subscriptions, not the
// number of records.
package shard

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// While someone waits for progress, etcd is asked for it at once, and then at intervals
// that grow from the first of these to the second: the position may be one that never comes.
const (
	minHurry = 10 * time.Millisecond
	maxHurry = time.Second
)

// Config is what a [Shard] needs.
type Config struct {
	// Path is the file of the copy. It is created if it is missing.
	Path  string
	Store *store.Store
	Log   *slog.Logger
}

// A Shard holds every partition. It is safe for concurrent use.
type Shard struct {
	store *store.Store
	log   *slog.Logger
	disk  *disk
	hurry chan struct{} // asks etcd for progress
	ready chan struct{}

	// mu is never held across I/O. What it guards changes only after the disk has.
	mu          sync.Mutex
	positions   [model.Partitions]model.Position // zero until the partition is loaded
	complete    model.Position                   // the earliest of positions
	advanced    chan struct{}                    // closed and replaced when complete moves
	subscribers map[model.Key][]*Session
	observers   []func(model.Key)
}

// Open opens the copy. The shard answers from it at once, and [Shard.Run] keeps it current.
func Open(c Config) (*Shard, error) {
	disk, err := openDisk(c.Path, c.Store.Keyring())
	if err != nil {
		return nil, fmt.Errorf("open the shard's copy %s: %w", c.Path, err)
	}
	s := &Shard{
		store:       c.Store,
		log:         c.Log,
		disk:        disk,
		hurry:       make(chan struct{}, 1),
		ready:       make(chan struct{}),
		advanced:    make(chan struct{}),
		subscribers: make(map[model.Key][]*Session),
	}
	saved, err := disk.checkpoint()
	if err != nil {
		disk.close()
		return nil, fmt.Errorf("read the shard's copy %s: %w", c.Path, err)
	}
	s.publish(saved.Positions, nil)
	return s, nil
}

// Close closes the copy. Run must have returned.
func (s *Shard) Close() error { return s.disk.close() }

// Ready is closed once every partition has been loaded, by this process or an
// earlier one.
func (s *Shard) Ready() <-chan struct{} { return s.ready }

// Await returns once the copy has every write up to p, and sessions have been told.
func (s *Shard) Await(ctx context.Context, p model.Position) error {
	interval := minHurry
	retry := time.NewTimer(interval)
	defer retry.Stop()
	for ask := true; ; {
		s.mu.Lock()
		behind, advanced := s.complete.Before(p), s.advanced
		s.mu.Unlock()
		if !behind {
			return nil
		}
		if ask {
			signal(s.hurry)
		}
		select {
		case <-advanced:
			ask = false
		case <-retry.C:
			ask, interval = true, min(interval*3/2, maxHurry)
			retry.Reset(interval)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Observe has fn called with the key of every record that changes from now on. It
// must not block or call the shard.
func (s *Shard) Observe(fn func(model.Key)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = append(s.observers, fn)
}

// publish makes known what the disk now has.
func (s *Shard) publish(positions map[model.Partition]model.Position, changed []model.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()

	loaded := make(map[model.Partition]bool)
	for p, position := range positions {
		if s.positions[p] == (model.Position{}) {
			loaded[p] = true
		}
		s.positions[p] = position
	}
	if len(loaded) > 0 {
		for key := range s.subscribers {
			if loaded[key.Partition()] {
				s.notify(key) // absent keys too can be answered now
			}
		}
	}
	for _, key := range changed {
		s.notify(key)
		for _, observe := range s.observers {
			observe(key)
		}
	}

	complete := s.positions[0]
	for _, position := range s.positions {
		if position.Before(complete) {
			complete = position
		}
	}
	if s.complete.Before(complete) {
		if s.complete == (model.Position{}) {
			close(s.ready)
		}
		s.complete = complete
		close(s.advanced)
		s.advanced = make(chan struct{})
	}
}

func (s *Shard) notify(key model.Key) {
	for _, session := range s.subscribers[key] {
		session.mark(key)
	}
}

// signal leaves a token in c, whose capacity is 1, unless one is there.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
