// Package cache lets a lone router answer while every shard is down.
//
// It stands between a router and its link. It stays subscribed to records that the
// router has let go of, so that an Envoy can restart, and may mirror them to a sealed
// file, so that the relay can too.
package cache

import (
	"container/list"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/router"
)

// Config is what a [Cache] needs.
type Config struct {
	Upstream router.Link
	// Idle is how many records are kept, still subscribed, after the router lets go
	// of them. The least recently used go first. More are kept for a short grace, and
	// for as long as they could not be fetched again.
	Idle int
	// Path is the file of the disk cache, of which there is none if it is empty.
	// KeyFile has the key that seals it, 32 bytes in base64, and is made if missing.
	Path, KeyFile string
	Log           *slog.Logger
}

// A Cache is a [router.Link] for one router. It is safe for concurrent use.
type Cache struct {
	upstream router.Link
	limit    int
	log      *slog.Logger
	wake     chan struct{}
	restored int

	// saving guards file, and keeps writes to it in order. It is taken before mu.
	saving sync.Mutex
	file   *file // nil if there is none, or once closed

	// mu guards the rest, and all entries. It is never held across I/O.
	mu       sync.Mutex
	entries  map[model.Key]*entry
	due      map[*entry]struct{} // for the next Drain
	withheld map[*entry]struct{} // from disk, and due if no replica is there to answer
	useful   list.List           // of the idle entries that serve a name, oldest first
	spare    list.List           // of the other idle entries, likewise
	reached  reached
	expiring model.PartitionSet     // those that may still have answers from disk
	unsaved  map[model.Key]struct{} // nil if there is no file
}

// An entry is one upstream subscription.
type entry struct {
	key    model.Key
	answer model.Answer
	origin origin
	given  bool // the router has had the answer

	// While the router has no subscription of its own:
	queue    *list.List
	place    *list.Element
	released time.Time
}

// An origin says where an entry's answer came from.
type origin int

const (
	unanswered origin = iota
	fromDisk
	fromReplica
)

// Open returns a cache, subscribed to all that its file has. A file that is damaged
// or has another key is logged and replaced. One that is in use, or of a later format, is an error.
func Open(config Config) (*Cache, error) {
	c := &Cache{
		upstream: config.Upstream,
		limit:    config.Idle,
		log:      config.Log,
		wake:     make(chan struct{}, 1),
		entries:  make(map[model.Key]*entry),
		due:      make(map[*entry]struct{}),
		withheld: make(map[*entry]struct{}),
	}
	if config.Path != "" {
		if err := c.restore(config.Path, config.KeyFile); err != nil {
			return nil, fmt.Errorf("open the disk cache %s: %w", config.Path, err)
		}
	}
	return c, nil
}

// Restored returns how many records [Open] found on disk.
func (c *Cache) Restored() int { return c.restored }

// Run takes in answers, evicts, and keeps the file current, until ctx ends. It then
// returns nil: a disk that fails is logged and tried again, as memory still serves.
func (c *Cache) Run(ctx context.Context) error {
	var saver sync.WaitGroup
	defer saver.Wait()
	saver.Go(func() { c.keepSaving(ctx) })
	poll, sweep := time.NewTicker(pollInterval), time.NewTicker(sweepInterval)
	defer poll.Stop()
	defer sweep.Stop()
	for {
		select {
		case <-c.upstream.Wake():
			c.locked(c.pull)
		case <-poll.C:
			c.locked(c.offerWithheld)
		case <-sweep.C:
			c.locked(c.sweep)
		case <-ctx.Done():
			return nil
		}
	}
}

func (c *Cache) locked(fn func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fn()
}
