package shard

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sealing"
	"github.com/shingle-proxy/shingle/store/watch"
)

const (
	// Progress alone is not worth a write to disk, but is saved now and then so
	// that a restart after a crash need not list idle partitions again.
	saveInterval = 30 * time.Second

	// A partition with an unreadable record is listed again this often, as the key file may
	// have gained what it needs.
	relistInterval = time.Minute

	minBackoff = 50 * time.Millisecond
	maxBackoff = 2 * time.Second
)

// outranked is the position of a copy that agrees with an etcd which is known to lack writes.
// It is below every real one, so routers use the copy only for what no other replica has, and
// its answers undo nothing.
var outranked = model.Position{Epoch: 1, Revision: 1}

// Run keeps the copy current until ctx ends, and then returns nil. Trouble with etcd or the
// disk is logged and retried while the copy goes on answering. Run fails only if etcd is too
// old from the start, or if the shard has no copy and the wrong key to make one.
func (s *Shard) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var scrubbing sync.WaitGroup
	defer scrubbing.Wait()
	defer cancel()
	scrubbing.Go(func() { s.scrub(ctx) })

	f := newFollower(s, s.saved)
	for oldest := int64(0); ; {
		if s.isCondemned() {
			if !f.replaceCopy(ctx) {
				return nil
			}
			f = newFollower(s, saved{})
			f.followed = true
		}
		lost := f.follow(ctx, f.resume(oldest))
		f.drain()
		var compacted *watch.CompactedError
		switch {
		case ctx.Err() != nil:
			s.disk.stageProgress(f.checkpoint.Positions)
			f.drain()
			return nil
		case errors.Is(lost, sealing.ErrWrongKey) && f.checkpoint.Store == 0, errors.Is(lost, store.ErrOldEtcd) && !f.followed:
			return lost
		case errors.Is(lost, errAnew):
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

// errAnew ends a watch for no fault of etcd's: other partitions are to be followed, or listed.
var errAnew = errors.New("the shard is to follow etcd anew")

// A follower is the state of Run, which is the copy's only writer of records.
type follower struct {
	*Shard
	checkpoint watch.Checkpoint // what the copy has, progress included
	saved      time.Time
	resumed    time.Time
	followed   bool  // etcd has been, by this process
	lastChange int64 // the revision of the last change since the last progress
	backoff    time.Duration
	trouble    string // what was last logged, until etcd is followed again

	writer writer
	// withheld has the changes to partitions that the file does not have yet. Those are not
	// called loaded, as other shards would let go of them.
	withheld map[model.Partition][]model.Key
}

func newFollower(s *Shard, from saved) *follower {
	f := &follower{
		Shard: s, saved: time.Now(), backoff: minBackoff, withheld: make(map[model.Partition][]model.Key),
		checkpoint: watch.Checkpoint{Store: from.checkpoint.Store, Positions: make(map[model.Partition]model.Position)},
		writer:     writer{disk: s.disk, seen: s.store.Seen, filed: from.held()},
	}
	maps.Copy(f.checkpoint.Positions, from.checkpoint.Positions)
	return f
}

// replaceCopy gives up a damaged copy, and reports true, unless ctx ends first. It waits until
// there is an etcd to load another from, as till then the copy may be all that there is.
func (f *follower) replaceCopy(ctx context.Context) bool {
	for err := f.store.Check(ctx); err != nil; err = f.store.Check(ctx) {
		if ctx.Err() != nil {
			return false
		}
		f.rest(ctx, err)
	}
	f.update(func() { f.loaded, f.following = model.PartitionSet{}, false })
	f.disk.discard()
	f.unreadable.restore(saved{})
	f.update(func() {
		f.withdrawn, f.condemned = (model.PartitionSet{}), false
		if f.roster != nil {
			f.disk.noteMessage(rosterKey, f.roster)
		}
	})
	return true
}

// yield makes the copy [outranked]. Only a new epoch ends a stop, and that reloads every partition.
func (f *follower) yield() {
	moved := make(map[model.Partition]model.Position)
	for p, position := range f.checkpoint.Positions {
		if position != outranked {
			f.checkpoint.Positions[p] = outranked
			moved[p] = outranked
		}
	}
	f.disk.stageProgress(moved)
	f.drain()
	maps.DeleteFunc(moved, func(p model.Partition, _ model.Position) bool { return !f.writer.filed.Has(p) })
	f.publish(moved, nil)
}

// rest reports why etcd was lost, and waits before the next try.
func (f *follower) rest(ctx context.Context, lost error) {
	if errors.Is(lost, store.ErrRewound) {
		f.yield()
	}
	f.update(func() { f.following = false })
	if lost.Error() != f.trouble {
		f.trouble = lost.Error()
		f.log.Warn("cannot follow etcd; retrying, and answering from the copy if there is one", "error", lost)
	}
	wake.Sleep(ctx, f.backoff/2+rand.N(f.backoff/2))
	f.backoff = min(2*f.backoff, maxBackoff)
}

// resume has the partitions deleted that are no longer assigned, and returns the checkpoint
// for those that are. Any that is behind the oldest revision, or may differ from etcd, is given
// as never loaded, though the copy answers for it meanwhile.
func (f *follower) resume(oldest int64) watch.Checkpoint {
	f.mu.Lock()
	assigned := f.assigned
	select {
	case <-f.reassigned:
	default:
	}
	f.mu.Unlock()

	if f.writer.failed { // no partition can come or go until the file has caught up
		assigned = saved{checkpoint: f.checkpoint}.held()
	}
	surplus := f.writer.filed.Without(assigned)
	f.writer.filed = f.writer.filed.Without(surplus)
	for p := range surplus.All() {
		f.writer.surplus = append(f.writer.surplus, p)
		delete(f.checkpoint.Positions, p)
	}
	filed := maps.Clone(f.checkpoint.Positions)
	maps.DeleteFunc(filed, func(p model.Partition, _ model.Position) bool { return !f.writer.filed.Has(p) })
	f.publish(filed, nil) // any that was taken away and given back since the last time

	doubtful, unchecked := f.unreadable.partitions()
	f.resumed = time.Now()
	if f.followed { // so that an upgraded shard catches up first
		doubtful = doubtful.Union(unchecked)
	}
	from := watch.Checkpoint{Store: f.checkpoint.Store, Positions: make(map[model.Partition]model.Position)}
	for p := range assigned.All() {
		from.Positions[p] = model.Position{}
		if position := f.checkpoint.Positions[p]; position.Revision >= oldest && !doubtful.Has(p) {
			from.Positions[p] = position
		}
	}
	return from
}

// relistDue reports whether any partition that may differ from etcd is to be listed again now.
func (f *follower) relistDue() bool {
	known, unchecked := f.unreadable.partitions()
	return !f.writer.failed && (unchecked.Len() > 0 || known.Len() > 0 && time.Since(f.resumed) > relistInterval)
}

// follow applies updates until it loses etcd or has to start anew, and says why.
func (f *follower) follow(ctx context.Context, from watch.Checkpoint) error {
	ctx, cancel := context.WithCancel(ctx)
	updates, ended := make(chan watch.Update), make(chan struct{}) // no buffer: one may be a whole partition
	defer func() { cancel(); <-ended }()
	var cause error
	go func() {
		defer close(ended)
		cause = watch.Follow(ctx, f.store, from, f.hurry, updates)
	}()
	for w := &f.writer; !f.isCondemned(); {
		next := updates
		w.start()
		if !w.ready() {
			next = nil
		}
		select {
		case <-ended:
			return cause
		case update := <-next:
			f.apply(update)
			if update.Kind == watch.Progress && f.relistDue() {
				return errAnew
			}
		case err := <-w.ended:
			f.written(err)
		case <-w.rested:
			w.rested = nil
		case <-f.flush:
			w.urgent = f.disk.pending()
		case <-f.reassigned:
			return errAnew
		}
	}
	return errAnew
}

// drain returns once the writer has nothing left to do, or has failed at it.
func (f *follower) drain() {
	w := &f.writer
	for w.rested = nil; w.ended != nil || !f.isCondemned() && w.start(); w.rested = nil {
		f.written(<-w.ended)
		if w.failed {
			return
		}
	}
}

// written takes the result of a write, and makes known the partitions that it has loaded.
func (f *follower) written(err error) {
	if !f.condemn(err) {
		f.reportWrite(err)
	}
	if err != nil {
		f.writer.fail()
		return
	}
	if f.writer.failed { // the assignment has been left to wait
		wake.Signal(f.reassigned)
	}
	fresh, dropped := f.writer.end()
	f.learn(nil, dropped)
	var changed []model.Key
	loaded := make(map[model.Partition]model.Position)
	for _, p := range fresh {
		loaded[p], changed = f.checkpoint.Positions[p], append(changed, f.withheld[p]...)
		delete(f.withheld, p)
	}
	if len(loaded) > 0 {
		f.publish(loaded, changed)
	}
}

func (f *follower) apply(update watch.Update) {
	f.applying.Begin()
	defer f.applying.End()
	f.checkpoint.Store = update.Store
	if update.Kind == watch.Progress {
		f.progress(update.Position)
		return
	}
	p := update.Partition
	changed, err := f.stage(update)
	if f.condemn(err, p) {
		return
	}
	f.checkpoint.Positions[p], f.lastChange = f.checkpoint.Positions[p].Max(update.Position), update.Position.Revision
	if f.writer.filed.Has(p) {
		f.publish(map[model.Partition]model.Position{p: f.checkpoint.Positions[p]}, changed)
	} else {
		f.withheld[p] = append(f.withheld[p], changed...)
	}
}

// stage stages changes or a snapshot, along with the note of which records cannot be read.
func (f *follower) stage(update watch.Update) (changed []model.Key, err error) {
	var whole model.PartitionSet
	results := make(map[model.Key]error)
	readable := func(entry watch.Entry) bool {
		results[entry.Key] = f.vet(entry)
		return results[entry.Key] == nil
	}
	if update.Kind == watch.Snapshot {
		whole.Add(update.Partition)
		for _, entry := range update.Entries {
			if err := f.vet(entry); err != nil {
				results[entry.Key] = err
			}
		}
		readable = func(entry watch.Entry) bool { return results[entry.Key] == nil }
	}
	changed, err = f.disk.stage(update, readable)
	f.learn(results, whole)
	return changed, err
}

// progress brings every partition to a position, at which the copy has caught up.
func (f *follower) progress(to model.Position) {
	moved := make(map[model.Partition]model.Position)
	for p, position := range f.checkpoint.Positions {
		if position.Before(to) {
			f.checkpoint.Positions[p] = to
			if f.writer.filed.Has(p) {
				moved[p] = to
			}
		}
	}
	f.publish(moved, nil)
	if !f.following { // which only this goroutine changes
		if f.trouble != "" {
			f.log.Info("following etcd again")
		}
		f.backoff, f.trouble, f.followed = minBackoff, "", true
		f.update(func() { f.following = true })
	}
	if f.writer.stamped < f.lastChange { // the commit's stamp came after its change had gone to the file
		f.writer.noteSeen()
	}
	f.lastChange = 0
	if len(moved) > 0 && time.Since(f.saved) >= saveInterval {
		f.saved = time.Now()
		f.disk.stageProgress(moved)
	}
}
