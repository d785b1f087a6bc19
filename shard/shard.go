// Package shard keeps a copy of partitions of the store on disk, and answers for
// the records in them.
//
// Answers come from the copy alone, so none waits for etcd, and a shard that has
// loaded once restarts without it. Memory follows the subscriptions, not the
// number of records. Every read is checked, and a damaged copy is loaded again. A [Member]
// decides which partitions a [Shard] holds, and a [Server] lets routers at them.
package shard

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/boltfile"
	"github.com/shingle-proxy/shingle/internal/util/liveness"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
)

// stallLimit is how long a shard may apply nothing, not even progress, and still say that
// it follows etcd. Its disk may be stuck.
const stallLimit = 5 * time.Second

// Config is what a [Shard] needs.
type Config struct {
	// ID is the shard's name in the cluster.
	ID string
	// Path is the file of the copy. It is created if it is missing.
	Path  string
	Store *store.Store
	Log   *slog.Logger
}

// A Shard holds the partitions that it is assigned. It is safe for concurrent use.
type Shard struct {
	id         string
	store      *store.Store
	log        *slog.Logger
	disk       *disk
	saved      saved         // what that held when it was opened
	hurry      chan struct{} // asks etcd for progress
	flush      chan struct{} // asks Run not to wait with the open batch
	reassigned chan struct{} // tells Run to look again at what it is to follow
	ready      chan struct{}
	unreadable unreadables
	applying   liveness.Work

	// mu is never held across I/O. What it guards changes only after the copy has.
	mu          sync.Mutex
	assigned    model.PartitionSet
	loaded      model.PartitionSet               // of those
	positions   [model.Partitions]model.Position // of those
	roster      *model.Roster                    // nil until one has been seen
	condemned   bool                             // the copy is damaged, and is to be replaced
	withdrawn   model.PartitionSet               // where that has been found
	health      *model.CopyHealth
	following   bool
	published   time.Time
	leaving     bool
	changed     chan struct{} // closed and replaced when the status does, but for its position
	advanced    chan struct{} // closed and replaced when a position moves
	subscribers map[model.Key][]*Session
	observers   []func(model.Key)
}

// Open opens the copy. The shard answers from it at once, and [Shard.Run] keeps it current.
// If it is damaged, or there is no room to make one, the shard starts with none.
func Open(c Config) (*Shard, error) {
	s := &Shard{
		id:          c.ID,
		store:       c.Store,
		log:         c.Log,
		disk:        newDisk(c.Path, c.Store.Keyring()),
		health:      &model.CopyHealth{Shard: c.ID},
		hurry:       make(chan struct{}, 1),
		flush:       make(chan struct{}, 1),
		reassigned:  make(chan struct{}, 1),
		ready:       make(chan struct{}),
		changed:     make(chan struct{}),
		advanced:    make(chan struct{}),
		subscribers: make(map[model.Key][]*Session),
	}
	var err error
	s.saved, err = s.disk.load()
	switch {
	case errors.Is(err, boltfile.ErrDamaged):
		s.reportDamage(err)
		s.disk.discard()
	case errors.Is(err, boltfile.ErrNoRoom):
		s.reportWrite(err)
		s.disk.discard()
		s.disk.note(formatKey, []byte(diskFormat)) // so that Run goes on trying
	case err != nil:
		return nil, fmt.Errorf("open the shard's copy %s: %w", c.Path, err)
	}
	s.measureDisk()
	s.unreadable.restore(s.saved)
	c.Store.Expect(s.saved.seen)
	c.Store.Expect(s.saved.checkpoint.Mark())
	s.roster = s.saved.roster
	s.assigned = share(s.roster, s.id).Union(s.saved.held())
	if s.roster == nil && s.assigned.Len() > 0 { // it was made by a shard that held everything
		s.assigned = model.AllPartitions()
	}
	s.publish(s.saved.checkpoint.Positions, nil)
	return s, nil
}

// Close closes the copy. Run must have returned.
func (s *Shard) Close() error { return s.disk.close() }

// Ready is closed once the shard has been assigned partitions and has loaded them, in
// this process or an earlier one.
func (s *Shard) Ready() <-chan struct{} { return s.ready }

// Assign says which partitions the shard is to hold. It stops answering for any others
// at once, and Run then deletes them and loads the new ones.
func (s *Shard) Assign(set model.PartitionSet) { s.update(func() { s.assign(set) }) }

func (s *Shard) assign(set model.PartitionSet) {
	if set != s.assigned {
		s.assigned, s.loaded = set, s.loaded.Without(s.assigned.Without(set))
		wake.Signal(s.reassigned)
	}
}

// adopt holds what a roster says, and has that saved.
func (s *Shard) adopt(roster *model.Roster) {
	if proto.Equal(roster, s.status().roster) {
		return
	}
	s.update(func() {
		s.roster = roster
		s.disk.noteMessage(rosterKey, roster)
		s.assign(share(roster, s.id))
	})
	wake.Signal(s.flush)
}

func (s *Shard) isCondemned() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.condemned
}

// A status is a shard's state at one moment.
type status struct {
	loaded             model.PartitionSet
	complete           model.Position // how far all of those are
	roster             *model.Roster
	following, leaving bool
	changed            <-chan struct{}
}

func (s *Shard) status() status {
	s.mu.Lock()
	defer s.mu.Unlock()
	following := s.following && time.Since(s.published) < stallLimit && !s.condemned && s.health.GetWriteError() == ""
	return status{s.loaded, s.complete(), s.roster, following, s.leaving, s.changed}
}

func (s *Shard) complete() (earliest model.Position) {
	for p := range s.loaded.All() {
		if earliest == (model.Position{}) || s.positions[p].Before(earliest) {
			earliest = s.positions[p]
		}
	}
	return earliest
}

// update changes the status.
func (s *Shard) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.announce()
}

func (s *Shard) announce() {
	select {
	case <-s.ready:
	default:
		if s.loaded == s.assigned && s.loaded.Len() > 0 {
			close(s.ready)
		}
	}
	broadcast(&s.changed)
	broadcast(&s.advanced)
}

// Observe has fn called with the key of every record that changes from now on. It
// must not block or call the shard.
func (s *Shard) Observe(fn func(model.Key)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers = append(s.observers, fn)
}

// publish makes known what the copy now has.
func (s *Shard) publish(positions map[model.Partition]model.Position, changed []model.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()

	s.published = time.Now()
	var fresh model.PartitionSet
	for p, position := range positions {
		s.positions[p] = position
		if s.assigned.Has(p) && !s.loaded.Has(p) && !s.withdrawn.Has(p) {
			fresh.Add(p)
		}
	}
	if fresh.Len() > 0 {
		s.loaded = s.loaded.Union(fresh)
		for key := range s.subscribers {
			if fresh.Has(key.Partition()) {
				s.notify(key) // absent keys too can be answered now
			}
		}
		s.announce()
	}
	for _, key := range changed {
		s.notify(key)
		for _, observe := range s.observers {
			observe(key)
		}
	}
	broadcast(&s.advanced)
}

func (s *Shard) notify(key model.Key) {
	for _, session := range s.subscribers[key] {
		session.mark(key)
	}
}

// broadcast wakes all who are waiting on *c, and readies it for the next time.
func broadcast(c *chan struct{}) {
	close(*c)
	*c = make(chan struct{})
}
