// Package watch feeds a shard's copy and its catalog from etcd, and notices when that has stopped working.
package watch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

const (
	listPage = 1000
	// A list costs a round trip to etcd, so a shard that loaded its partitions one by one would
	// wait for hundreds. listsAtOnce also bounds how many partitions are in memory.
	listsAtOnce = 8
	// etcd ignores a request for progress until new watches have caught up, which
	// it sees to ten times a second.
	firstProgressRetry = 25 * time.Millisecond
	// identityWatch is the id of the watch on the identity. A partition's is one
	// more than its number, as etcd takes 0 to mean "choose one".
	identityWatch = model.Partitions + 1
	stampWatch    = identityWatch + 1
)

// A Checkpoint says what a copy holds.
type Checkpoint struct {
	// Store is the uid of the store that it came from, or 0 for an empty copy.
	Store uint64
	// Positions has the partitions to follow, and how far each is complete: the
	// zero Position for one that has never been loaded.
	Positions map[model.Partition]model.Position
}

// Mark returns the furthest that any of the copy has got.
func (c Checkpoint) Mark() *model.Mark {
	var furthest model.Position
	for _, position := range c.Positions {
		furthest = furthest.Max(position)
	}
	return &model.Mark{Store: c.Store, Epoch: furthest.Epoch, Revision: furthest.Revision}
}

// An Update brings a copy forward. Updates of one partition come in order.
type Update struct {
	Kind      UpdateKind
	Store     uint64 // the store's uid
	Partition model.Partition
	Position  model.Position // how far the copy is complete with the update applied
	Entries   []Entry
}

// An UpdateKind says what an [Update]'s entries are.
type UpdateKind int

const (
	// Changes are writes to the partition, in order.
	Changes UpdateKind = iota
	// Snapshot is all of the partition, in key order. What it lacks is gone.
	Snapshot
	// Progress has no entries, and is for every partition followed: none has a
	// write up to the position that has not been delivered.
	Progress
)

// An Entry is a record as it is stored, with its secrets sealed. See [schema.DecodeServed].
type Entry struct {
	Key   model.Key
	Value []byte // nil if the record was deleted
}

// A CompactedError says that etcd no longer has the history to resume some
// partition. Follow again, with every position before Revision set to zero.
type CompactedError struct{ Revision int64 }

func (e *CompactedError) Error() string {
	return fmt.Sprintf("etcd has compacted its history up to revision %d", e.Revision)
}

// Follow sends out the updates that bring a copy from the checkpoint to the present
// and keep it there, until ctx ends or anything goes wrong. It does not retry: the
// next call must again make sure that etcd still holds this store, and fails with
// [store.ErrNoStore] if that is missing, another one, or older than the copy, and with
// [store.ErrOldEtcd] as [store.Store.CheckEtcd] does. After [store.Store.Adopt], it starts with a [Snapshot] of every partition.
//
// The checkpoint may have any partitions, or none. A [Progress] comes as soon as they
// have all caught up. If the member in use or the whole cluster stops answering, Follow
// fails within seconds, and the next call goes to another member.
//
// A receive from hurry asks for a [Progress] now. It may be lost, so keep asking.
func Follow(ctx context.Context, s *store.Store, from Checkpoint, hurry <-chan struct{}, out chan<- Update) error {
	identity, head, err := s.Resume(ctx, from.Mark())
	if err != nil {
		return err
	}
	f := &follower{store: s, out: out, identity: identity, head: head}
	return f.run(ctx, len(from.Positions)+2, func(ctx context.Context) error { return f.watchAll(ctx, from) }, f.handle, hurry)
}

// run opens the stream, on which start is to create so many watches. Their events and their
// progress go to handle, until anything goes wrong.
func (f *follower) run(ctx context.Context, watches int, start func(context.Context) error, handle handler, hurry <-chan struct{}) error {
	// A member that is cut off from its cluster would otherwise keep the stream for ever.
	group, ctx := errgroup.WithContext(clientv3.WithRequireLeader(ctx))
	group.Go(func() error { return f.watchdog.monitor(ctx) })
	group.Go(func() error { return f.watchdog.probe(ctx, f.store) })
	group.Go(func() error { return f.store.KeepCheckingEtcd(ctx) })
	group.Go(func() error {
		if err := f.open(ctx, watches); err != nil {
			return err
		}
		group.Go(func() error { return f.receive(ctx, handle) })
		err := start(ctx)
		if err == nil {
			err = f.requestProgress(ctx, hurry)
		}
		if errors.Is(err, io.EOF) { // the stream has ended, and receive is told why
			return nil
		}
		return err
	})
	return group.Wait()
}

// A follower is one attempt to follow the store, on one watch stream. It uses the
// stream directly because the client's watcher reconnects by itself, and would
// carry on across a restore of etcd without noticing.
type follower struct {
	store    *store.Store
	out      chan<- Update
	stream   pb.Watch_WatchClient
	identity *model.Identity
	head     int64 // etcd's revision when the identity was read

	// seen is the revision at which each partition's watch starts, and whose
	// events the copy has already.
	seen        [model.Partitions]atomic.Int64
	unconfirmed atomic.Int64 // watches that etcd has yet to create
	intact      atomic.Int64 // a revision up to which the identity is known to be unchanged
	confirmed   chan struct{}
	flowing     atomic.Bool // a Progress has come
	watchdog    watchdog
}

func (f *follower) open(ctx context.Context, watches int) (err error) {
	f.intact.Store(f.head)
	f.confirmed = make(chan struct{})
	f.unconfirmed.Store(int64(watches))
	f.stream, err = pb.NewWatchClient(f.store.Conn()).Watch(ctx, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return store.EtcdError(ctx, err)
	}
	return nil
}

func (f *follower) position(revision int64) model.Position {
	return model.Position{Epoch: f.identity.GetEpoch(), Revision: revision}
}

// watchAll watches every partition, first those that can resume, then each of the
// others as soon as it has been listed.
func (f *follower) watchAll(ctx context.Context, from Checkpoint) error {
	if err := f.watch(identityWatch, schema.Identity.Key(), f.head); err != nil {
		return err
	}
	if err := f.watch(stampWatch, schema.Writers.Key(), f.head); err != nil {
		return err
	}
	horizon, err := f.horizon(ctx, from)
	if err != nil {
		return err
	}
	var stale []model.Partition
	for _, p := range slices.Sorted(maps.Keys(from.Positions)) {
		position := from.Positions[p]
		if position.Before(horizon) {
			stale = append(stale, p)
		} else if err := f.watchPartition(p, position.Revision); err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(stale, listsAtOnce) {
		if err := f.load(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// load lists partitions side by side, and then sends and watches each.
func (f *follower) load(ctx context.Context, partitions []model.Partition) error {
	snapshots := make([]Update, len(partitions))
	var lists errgroup.Group
	for i, p := range partitions {
		lists.Go(func() (err error) {
			snapshots[i], err = f.list(ctx, p)
			return err
		})
	}
	if err := lists.Wait(); err != nil {
		return err
	}
	for _, snapshot := range snapshots {
		if err := f.send(ctx, snapshot); err != nil {
			return err
		}
		if err := f.watchPartition(snapshot.Partition, snapshot.Position.Revision); err != nil {
			return err
		}
	}
	return nil
}

// list reads a partition at one revision.
func (f *follower) list(ctx context.Context, p model.Partition) (Update, error) {
	defer f.watchdog.pause()()
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	prefix := schema.ServingPartition(p)
	snapshot := Update{Kind: Snapshot, Partition: p}
	for from := prefix; ; {
		resp, err := store.ReadRange(ctx, f.store.Namespace(), from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)),
			clientv3.WithRev(snapshot.Position.Revision), clientv3.WithLimit(listPage))
		if err != nil {
			return Update{}, err
		}
		if from == prefix {
			snapshot.Position = f.position(resp.Header.GetRevision())
		}
		for _, kv := range resp.Kvs {
			snapshot.add(prefix, kv, false)
			from = string(kv.GetKey()) + "\x00"
		}
		if !resp.More {
			return snapshot, nil
		}
	}
}

func (u *Update) add(prefix string, kv *mvccpb.KeyValue, deleted bool) {
	key, ok := model.ParseKey(string(kv.GetKey()[len(prefix):]))
	if !ok || key.Partition() != u.Partition {
		return // not ours, and no lookup could reach it
	}
	entry := Entry{Key: key, Value: kv.GetValue()}
	if !deleted && entry.Value == nil {
		entry.Value = []byte{} // damaged, which is not the same as gone
	}
	u.Entries = append(u.Entries, entry)
}

// watchPartition watches from a revision that the copy has, not from the one after.
// etcd reports no progress on a stream while any of its watches starts in the future.
func (f *follower) watchPartition(p model.Partition, seen int64) error {
	f.seen[p].Store(seen)
	return f.watch(int64(p)+1, schema.ServingPartition(p), seen)
}

func (f *follower) watch(id int64, prefix string, revision int64) error {
	prefix = f.store.Root() + prefix
	return f.stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{
		CreateRequest: &pb.WatchCreateRequest{
			WatchId:       id,
			Key:           []byte(prefix),
			RangeEnd:      []byte(clientv3.GetPrefixRangeEnd(prefix)),
			StartRevision: revision,
		},
	}})
}

// requestProgress asks etcd for progress. It starts once every watch exists, as the answer
// speaks only for those that did when it was made.
func (f *follower) requestProgress(ctx context.Context, hurry <-chan struct{}) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-f.confirmed:
	}
	for {
		request := &pb.WatchRequest_ProgressRequest{ProgressRequest: new(pb.WatchProgressRequest)}
		if err := f.stream.Send(&pb.WatchRequest{RequestUnion: request}); err != nil {
			return err
		}
		wait := heartbeat
		if !f.flowing.Load() {
			wait = firstProgressRetry
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		case <-hurry:
		}
	}
}

// A handler takes the events of a watch, or with [clientv3.InvalidWatchID], the progress of all.
type handler func(context.Context, *pb.WatchResponse) error

func (f *follower) receive(ctx context.Context, handle handler) error {
	for {
		resp, err := f.stream.Recv()
		if err != nil {
			return store.EtcdError(ctx, err)
		}
		if resp.GetWatchId() != clientv3.InvalidWatchID || resp.GetHeader().GetRevision() >= f.watchdog.due.Load() {
			f.watchdog.heard.Store(true)
		}
		if resp.GetWatchId() == clientv3.InvalidWatchID && !resp.GetCreated() {
			f.flowing.Store(true)
		}
		switch {
		case resp.GetCompactRevision() != 0:
			return &CompactedError{resp.GetCompactRevision()}
		case resp.GetCanceled():
			return store.Errorf(store.ErrUnavailable, "etcd ended a watch: %s", resp.GetCancelReason())
		case resp.GetCreated():
			if f.unconfirmed.Add(-1) == 0 {
				close(f.confirmed)
			}
		default:
			if err := handle(ctx, resp); err != nil {
				return err
			}
		}
	}
}

func (f *follower) handle(ctx context.Context, resp *pb.WatchResponse) error {
	switch id := resp.GetWatchId(); id {
	case clientv3.InvalidWatchID:
		return f.send(ctx, Update{Kind: Progress, Position: f.position(resp.GetHeader().GetRevision())})
	case identityWatch:
		if slices.ContainsFunc(resp.GetEvents(), func(e *mvccpb.Event) bool { return e.GetKv().GetModRevision() > f.head }) {
			return ErrIdentityChanged
		}
	case stampWatch:
		for _, event := range resp.GetEvents() {
			if event.GetType() == mvccpb.Event_PUT {
				f.store.ExpectCommit(f.identity, string(event.GetKv().GetKey()[len(f.store.Root()):]), event.GetKv().GetModRevision())
			}
		}
	default:
		if changes := f.changes(model.Partition(id-1), resp.GetEvents()); changes.Position != (model.Position{}) {
			return f.send(ctx, changes)
		}
	}
	return nil
}

func (f *follower) changes(p model.Partition, events []*mvccpb.Event) Update {
	prefix := f.store.Root() + schema.ServingPartition(p)
	changes := Update{Kind: Changes, Partition: p}
	for _, event := range events {
		if revision := event.GetKv().GetModRevision(); revision > f.seen[p].Load() {
			changes.add(prefix, event.GetKv(), event.GetType() == mvccpb.Event_DELETE)
			changes.Position = f.position(revision)
		}
	}
	return changes
}

// ErrIdentityChanged ends a watch, as the store may have been adopted or deleted. The next one finds out.
var ErrIdentityChanged = errors.New("the store's identity has changed")

// checkIdentity makes sure that the store was still itself at a revision. The watch on
// the identity may be the last to hear that someone has deleted the whole store, and
// the copy, which is then all that is left, must not follow it.
func (f *follower) checkIdentity(ctx context.Context, revision int64) error {
	if revision <= f.intact.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, store.RequestTimeout)
	defer cancel()
	resp, err := store.ReadRange(ctx, f.store.Namespace(), schema.Identity.Key(), clientv3.WithKeysOnly())
	if err != nil {
		return err
	}
	if len(resp.Kvs) == 0 || resp.Kvs[0].GetModRevision() > f.head {
		return ErrIdentityChanged
	}
	f.intact.Store(resp.Header.GetRevision())
	return nil
}

func (f *follower) send(ctx context.Context, u Update) error {
	defer f.watchdog.pause()()
	if u.Kind == Snapshot || slices.ContainsFunc(u.Entries, func(e Entry) bool { return e.Value == nil }) {
		if err := f.checkIdentity(ctx, u.Position.Revision); err != nil {
			return err
		}
	}
	u.Store = f.identity.GetUid()
	f.store.Expect(&model.Mark{Store: u.Store, Epoch: u.Position.Epoch, Revision: u.Position.Revision})
	select {
	case f.out <- u:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
