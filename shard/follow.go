package shard

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/wake"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// Updates that are waiting go to disk together, up to about this size.
	maxCommitBytes = 8 << 20
	updateBuffer   = 64
	dropBatch      = 32 // partitions
	// Progress alone is not worth a write to disk, but is saved now and then so
	// that a restart after a crash need not list idle partitions again.
	saveInterval = 30 * time.Second

	minBackoff = 50 * time.Millisecond
	maxBackoff = 2 * time.Second
)

// Run keeps the copy current until ctx ends, and then returns nil. Trouble with etcd
// is logged and retried while the copy goes on answering. Run fails only if the disk
// does, or if the shard has no copy and the wrong key to make one.
func (s *Shard) Run(ctx context.Context) error {
	checkpoint, err := s.disk.checkpoint()
	if err != nil {
		return err
	}
	f := &follower{Shard: s, checkpoint: checkpoint, saved: time.Now(), backoff: minBackoff}
	for oldest := int64(0); ; {
		from, err := f.resume(oldest)
		var lost error
		if err == nil {
			lost, err = f.follow(ctx, from)
		}
		var compacted *store.CompactedError
		switch {
		case err != nil:
			return fmt.Errorf("write the shard's copy: %w", err)
		case ctx.Err() != nil:
			return s.disk.save(f.checkpoint)
		case errors.Is(lost, store.ErrWrongKey) && f.checkpoint.Store == 0:
			return lost
		case errors.Is(lost, errReassigned):
		case errors.As(lost, &compacted):
			s.log.Info("reloading partitions that etcd no longer has the history of", "compacted", compacted.Revision)
			oldest = compacted.Revision
			continue
		default:
			f.rest(ctx, lost)
		}
		oldest = 0
	}
}

var errReassigned = errors.New("the shard has been assigned other partitions")

// A follower is the state of Run, which is the copy's only writer of records.
type follower struct {
	*Shard
	checkpoint store.Checkpoint // what the copy has, progress included
	saved      time.Time
	backoff    time.Duration
	trouble    string // what was last logged, until etcd is followed again
}

// rest reports why etcd was lost, and waits before the next try.
func (f *follower) rest(ctx context.Context, lost error) {
	f.update(func() { f.following = false })
	if lost.Error() != f.trouble {
		f.trouble = lost.Error()
		f.log.Warn("cannot follow etcd; retrying, and answering from the copy if there is one", "error", lost)
	}
	wake.Sleep(ctx, f.backoff/2+rand.N(f.backoff/2))
	f.backoff = min(2*f.backoff, maxBackoff)
}

// resume deletes the partitions that are no longer assigned, and returns the checkpoint
// for those that are. Any that is behind the oldest revision is given as never loaded,
// though the copy answers for it meanwhile.
func (f *follower) resume(oldest int64) (store.Checkpoint, error) {
	f.mu.Lock()
	assigned := f.assigned
	select {
	case <-f.reassigned:
	default:
	}
	f.mu.Unlock()

	var surplus []model.Partition
	for p := range f.checkpoint.Positions {
		if !assigned.Has(p) {
			surplus = append(surplus, p)
			delete(f.checkpoint.Positions, p)
		}
	}
	for some := range slices.Chunk(surplus, dropBatch) {
		if err := f.disk.drop(some); err != nil {
			return store.Checkpoint{}, err
		}
	}
	f.publish(f.checkpoint.Positions, nil) // any that was taken away and given back since the last time

	from := store.Checkpoint{Store: f.checkpoint.Store, Positions: make(map[model.Partition]model.Position)}
	for p := range assigned.All() {
		from.Positions[p] = model.Position{}
		if position := f.checkpoint.Positions[p]; position.Revision >= oldest {
			from.Positions[p] = position
		}
	}
	return from, nil
}

// follow applies updates until it loses etcd or is reassigned, and says which, or until
// the disk fails.
func (f *follower) follow(ctx context.Context, from store.Checkpoint) (lost, err error) {
	ctx, cancel := context.WithCancel(ctx)
	updates, ended := make(chan store.Update, updateBuffer), make(chan struct{})
	defer func() { cancel(); <-ended }()
	var cause error
	go func() {
		defer close(ended)
		cause = f.store.Follow(ctx, from, f.hurry, updates)
		close(updates)
	}()
	for {
		select {
		case first, ok := <-updates:
			if !ok {
				return cause, nil
			}
			if err := f.apply(gather(first, updates)); err != nil {
				return nil, err
			}
		case <-f.reassigned:
			return errReassigned, nil
		}
	}
}

// gather returns first and the updates that are waiting behind it.
func gather(first store.Update, updates <-chan store.Update) []store.Update {
	batch, size := []store.Update{first}, 0
	for len(updates) > 0 && len(batch) < model.Partitions {
		for _, entry := range batch[len(batch)-1].Entries {
			size += len(entry.Value)
		}
		if size > maxCommitBytes {
			break
		}
		batch = append(batch, <-updates)
	}
	return batch
}

func (f *follower) apply(batch []store.Update) error {
	changed, err := f.disk.apply(batch, f.readable)
	if err != nil {
		return err
	}
	current := false // the copy has caught up
	moved := make(map[model.Partition]model.Position)
	advance := func(p model.Partition, to model.Position) {
		if f.checkpoint.Positions[p].Before(to) {
			f.checkpoint.Positions[p], moved[p] = to, to
		}
	}
	for _, update := range batch {
		f.checkpoint.Store = update.Store
		if update.Kind != store.Progress {
			advance(update.Partition, update.Position)
			continue
		}
		for p := range f.checkpoint.Positions {
			advance(p, update.Position)
		}
		current = true
	}
	f.publish(moved, changed)
	if current && !f.status().following {
		if f.trouble != "" {
			f.log.Info("following etcd again")
		}
		f.backoff, f.trouble = minBackoff, ""
		f.update(func() { f.following = true })
	}

	if len(moved) == 0 || time.Since(f.saved) < saveInterval {
		return nil
	}
	f.saved = time.Now()
	return f.disk.save(f.checkpoint)
}
