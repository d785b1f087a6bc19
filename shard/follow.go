package shard

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/wake"
	"github.com/shingle-proxy/shingle/store"
)

const (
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
	f := &follower{
		Shard: s, checkpoint: checkpoint, saved: time.Now(), backoff: minBackoff,
		writer: writer{disk: s.disk}, withheld: make(map[model.Partition][]model.Key),
	}
	for p := range checkpoint.Positions {
		f.writer.filed.Add(p)
	}
	for oldest := int64(0); ; {
		lost, err := f.follow(ctx, f.resume(oldest))
		if err == nil {
			err = f.drain()
		}
		var compacted *store.CompactedError
		switch {
		case err != nil:
			return fmt.Errorf("write the shard's copy: %w", err)
		case ctx.Err() != nil:
			s.disk.stageProgress(f.checkpoint.Positions)
			return f.drain()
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

	writer writer
	// withheld has the changes to partitions that the file does not have yet. Those are not
	// called loaded, as other shards would let go of them.
	withheld map[model.Partition][]model.Key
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

// resume has the partitions deleted that are no longer assigned, and returns the checkpoint
// for those that are. Any that is behind the oldest revision is given as never loaded,
// though the copy answers for it meanwhile.
func (f *follower) resume(oldest int64) store.Checkpoint {
	f.mu.Lock()
	assigned := f.assigned
	select {
	case <-f.reassigned:
	default:
	}
	f.mu.Unlock()

	surplus := f.writer.filed.Without(assigned)
	f.writer.filed = f.writer.filed.Without(surplus)
	for p := range surplus.All() {
		f.writer.surplus = append(f.writer.surplus, p)
		delete(f.checkpoint.Positions, p)
	}
	f.publish(f.checkpoint.Positions, nil) // any that was taken away and given back since the last time

	from := store.Checkpoint{Store: f.checkpoint.Store, Positions: make(map[model.Partition]model.Position)}
	for p := range assigned.All() {
		from.Positions[p] = model.Position{}
		if position := f.checkpoint.Positions[p]; position.Revision >= oldest {
			from.Positions[p] = position
		}
	}
	return from
}

// follow applies updates until it loses etcd or is reassigned, and says which, or until
// the disk fails.
func (f *follower) follow(ctx context.Context, from store.Checkpoint) (lost, err error) {
	ctx, cancel := context.WithCancel(ctx)
	updates, ended := make(chan store.Update), make(chan struct{}) // no buffer: one may be a whole partition
	defer func() { cancel(); <-ended }()
	var cause error
	go func() {
		defer close(ended)
		cause = f.store.Follow(ctx, from, f.hurry, updates)
		close(updates)
	}()
	for w := &f.writer; err == nil; {
		next := updates
		if w.start(); !w.ready() {
			next = nil
		}
		select {
		case update, ok := <-next:
			if !ok {
				return cause, nil
			}
			err = f.apply(update)
		case failure := <-w.ended:
			err = f.written(failure)
		case <-w.rested:
			w.rested = nil
		case <-f.flush:
			w.urgent = len(f.disk.open.deltas) > 0
		case <-f.reassigned:
			return errReassigned, nil
		}
	}
	return nil, err
}

// drain returns once the writer has nothing left to do.
func (f *follower) drain() error {
	for f.writer.rested = nil; f.writer.start(); f.writer.rested = nil {
		if err := f.written(<-f.writer.ended); err != nil {
			return err
		}
	}
	return nil
}

// written takes the result of a write, and makes known the partitions that it has loaded.
func (f *follower) written(err error) error {
	if err != nil {
		return err
	}
	var changed []model.Key
	loaded := make(map[model.Partition]model.Position)
	for _, p := range f.writer.end() {
		loaded[p], changed = f.checkpoint.Positions[p], append(changed, f.withheld[p]...)
		delete(f.withheld, p)
	}
	if len(loaded) > 0 {
		f.publish(loaded, changed)
	}
	return nil
}

func (f *follower) apply(update store.Update) error {
	f.checkpoint.Store = update.Store
	if update.Kind == store.Progress {
		f.progress(update.Position)
		return nil
	}
	p := update.Partition
	if update.Kind == store.Snapshot {
		f.unreadable.forget(func(key model.Key) bool { return key.Partition() == p })
	}
	changed, err := f.disk.stage(update, f.vet)
	if err != nil {
		return err
	}
	f.checkpoint.Positions[p] = f.checkpoint.Positions[p].Max(update.Position)
	if f.writer.filed.Has(p) {
		f.publish(map[model.Partition]model.Position{p: f.checkpoint.Positions[p]}, changed)
	} else {
		f.withheld[p] = append(f.withheld[p], changed...)
	}
	return nil
}

// progress brings every partition to a position, at which the copy has caught up.
func (f *follower) progress(to model.Position) {
	moved := make(map[model.Partition]model.Position)
	for p, position := range f.checkpoint.Positions {
		if position.Before(to) {
			if f.checkpoint.Positions[p] = to; f.writer.filed.Has(p) {
				moved[p] = to
			}
		}
	}
	f.publish(moved, nil)
	if !f.status().following {
		if f.trouble != "" {
			f.log.Info("following etcd again")
		}
		f.backoff, f.trouble = minBackoff, ""
		f.update(func() { f.following = true })
	}
	if len(moved) > 0 && time.Since(f.saved) >= saveInterval {
		f.saved = time.Now()
		f.disk.stageProgress(moved)
	}
}
