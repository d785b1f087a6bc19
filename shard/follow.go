package shard

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// Updates that are waiting go to disk together, up to about this size.
	maxCommitBytes = 8 << 20
	updateBuffer   = 64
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
	from := f.resumeFrom(0)
	for {
		lost, err := f.follow(ctx, from)
		var compacted *store.CompactedError
		switch {
		case err != nil:
			return fmt.Errorf("write the shard's copy: %w", err)
		case ctx.Err() != nil:
			return s.disk.save(f.checkpoint)
		case errors.Is(lost, store.ErrWrongKey) && f.checkpoint.Store == 0:
			return lost
		case errors.As(lost, &compacted):
			s.log.Info("reloading partitions that etcd no longer has the history of", "compacted", compacted.Revision)
			from = f.resumeFrom(compacted.Revision)
			continue
		}
		if lost.Error() != f.trouble {
			f.trouble = lost.Error()
			s.log.Warn("cannot follow etcd; retrying, and answering from the copy if there is one", "error", lost)
		}
		select {
		case <-time.After(f.backoff/2 + rand.N(f.backoff/2)):
		case <-ctx.Done():
		}
		f.backoff = min(2*f.backoff, maxBackoff)
		from = f.resumeFrom(0)
	}
}

// A follower is the state of Run, which is the copy's only writer.
type follower struct {
	*Shard
	checkpoint store.Checkpoint // what the copy has, progress included
	saved      time.Time
	backoff    time.Duration
	trouble    string // what was last logged, until etcd is followed again
}

// resumeFrom returns the checkpoint for every partition, as if those behind the
// given revision had never been loaded. The copy answers for them meanwhile.
func (f *follower) resumeFrom(revision int64) store.Checkpoint {
	from := store.Checkpoint{Store: f.checkpoint.Store, Positions: make(map[model.Partition]model.Position, model.Partitions)}
	for p := range model.Partition(model.Partitions) {
		position := f.checkpoint.Positions[p]
		if position.Revision < revision {
			position = model.Position{}
		}
		from.Positions[p] = position
	}
	return from
}

// follow applies updates until it loses etcd, and says why, or until the disk fails.
func (f *follower) follow(ctx context.Context, from store.Checkpoint) (lost, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates, ended := make(chan store.Update, updateBuffer), make(chan error, 1)
	go func() {
		ended <- f.store.Follow(ctx, from, f.hurry, updates)
		close(updates)
	}()
	for first := range updates {
		if err = f.apply(gather(first, updates)); err != nil {
			cancel()
			break
		}
	}
	return <-ended, err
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
	changed, err := f.disk.apply(batch)
	if err != nil {
		return err
	}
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
		if f.trouble != "" {
			f.log.Info("following etcd again")
		}
		f.backoff, f.trouble = minBackoff, ""
	}
	f.publish(moved, changed)

	if len(moved) == 0 || time.Since(f.saved) < saveInterval {
		return nil
	}
	f.saved = time.Now()
	return f.disk.save(f.checkpoint)
}
