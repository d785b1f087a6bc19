// Package catalog lets lists find tenants, sites and domains by name, in order, and count them.
//
// etcd has its keys by partition, and a shard's copy has only some partitions and no pending
// claims. So each shard keeps a file with a digest of every such record, and an index of their
// names that is small enough to be read whole for one page. The file follows etcd, and is made
// anew whenever it cannot be trusted. It only says where to look: what a list returns is read
// from etcd.
package catalog

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/boltfile"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/watch"
)

const (
	// patience is how long a reader waits for the catalog to catch up, or to be loaded.
	patience = 20 * time.Second
	// etcd may ignore a request for progress, so a reader that waits repeats it this often.
	hurryInterval = 25 * time.Millisecond

	minBackoff, maxBackoff = 50 * time.Millisecond, 5 * time.Second
)

// ErrBehind says that the catalog has not caught up with the store in time.
var ErrBehind = errors.New("the catalog is behind the store")

// A Catalog is one shard's. It is safe for concurrent use.
type Catalog struct {
	path  string
	store *store.Store
	log   *slog.Logger
	hurry chan struct{}

	mu      sync.Mutex
	edition *edition      // nil while there is nothing to read
	changed chan struct{} // closed and replaced when that is
}

// An edition is the file as readers may have it.
type edition struct {
	*file
	position model.Position // how far it is complete
}

// New returns the catalog in the file at path, which is of no use until [Catalog.Run] is called.
func New(path string, s *store.Store, log *slog.Logger) *Catalog {
	return &Catalog{path: path, store: s, log: log, hurry: make(chan struct{}, 1), changed: make(chan struct{})}
}

// Run keeps the catalog current until ctx ends. Trouble with etcd or the disk is retried.
func (c *Catalog) Run(ctx context.Context) {
	w := &writer{catalog: c}
	defer w.close()
	for backoff, trouble := minBackoff, ""; ; backoff = min(2*backoff, maxBackoff) {
		err := w.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if w.caughtUp {
			backoff, trouble = minBackoff, ""
		}
		// What is wrong with etcd is logged for the shard's copy.
		if err.Error() != trouble && !ofEtcd(err) {
			trouble = err.Error()
			c.log.Warn("cannot keep the catalog current; retrying, while lists wait", "file", c.path, "error", err)
		}
		if !wake.Sleep(ctx, backoff/2+rand.N(backoff/2)) {
			return
		}
	}
}

func ofEtcd(err error) bool {
	return errors.Is(err, store.ErrUnavailable) || errors.Is(err, store.ErrNoStore) || errors.Is(err, watch.ErrIdentityChanged)
}

func (c *Catalog) publish(e *edition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.edition = e
	close(c.changed)
	c.changed = make(chan struct{})
}

// Read calls fn with a view that has every write up to a position, or fails with [ErrBehind].
// If the file turns out to be damaged, it calls fn again with the one that replaces it.
func (c *Catalog) Read(ctx context.Context, at model.Position, fn func(*View) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, ErrBehind)
	defer cancel()
	for retried := false; ; retried = true {
		e, err := c.await(ctx, at)
		if err != nil {
			return err
		}
		err = e.Read(func(tx *bolt.Tx) error { return fn(&View{buckets: bucketsOf(tx)}) })
		if !errors.Is(err, boltfile.ErrDamaged) && !errors.Is(err, errClosed) {
			return err
		}
		if e.damage.Store(&err); retried {
			return err
		}
	}
}

// await returns an edition that has reached a position, and is not known to be damaged.
func (c *Catalog) await(ctx context.Context, at model.Position) (*edition, error) {
	again := time.NewTicker(hurryInterval)
	defer again.Stop()
	for ask := true; ; {
		c.mu.Lock()
		e, changed := c.edition, c.changed
		c.mu.Unlock()
		if e != nil && e.damage.Load() == nil && !e.position.Before(at) {
			return e, nil
		}
		if ask {
			wake.Signal(c.hurry)
		}
		select {
		case <-changed:
			ask = false
		case <-again.C:
			ask = true
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
