package watch

import (
	"context"
	"errors"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// rootWatch is the id of a mirror's only watch.
const rootWatch = 1

// A Write is a key of the store, less the root, and its value as it is stored.
type Write struct {
	Key   string
	Value []byte // nil if the key was deleted
}

// A Mirror keeps something for keys of every partition. Its methods are called one at a time.
type Mirror interface {
	// Classes returns the prefixes of the keys that it is to be loaded with.
	Classes() []string
	// Reset empties it, ahead of a load.
	Reset() error
	// Load adds a key. The mirror is of no use until [Mirror.Reach] ends the load.
	Load(Write) error
	// Apply takes the writes of whole transactions, in order and to keys of any class. It then
	// has every write up to the mark.
	Apply([]Write, *model.Mark) error
	// Reach says that it has every write up to the mark, and has caught up.
	Reach(*model.Mark) error
}

// Reflect is [Follow] for a mirror that has got as far as a mark, which is nil if it is empty.
// A mirror is never the only copy of anything, so one that etcd contradicts is loaded anew. So
// is one that is far behind.
//
// It has one watch on the whole store, as etcd keeps no order between watches.
func Reflect(ctx context.Context, s *store.Store, m Mirror, from *model.Mark, hurry <-chan struct{}) error {
	identity, head, err := s.Resume(ctx, nil)
	if err != nil {
		return err
	}
	r := &reflector{follower: follower{store: s, identity: identity, head: head}, mirror: m, since: from.GetRevision()}
	at := model.Position{Epoch: from.GetEpoch(), Revision: from.GetRevision()}
	horizon, err := r.horizon(ctx, Checkpoint{Positions: map[model.Partition]model.Position{0: at}})
	if err != nil {
		return err
	}
	if from.GetStore() == identity.GetUid() && !at.Before(horizon) && !r.position(head).Before(at) {
		err := r.reflect(ctx, hurry)
		if _, compacted := errors.AsType[*CompactedError](err); !compacted {
			return err
		}
		return Reflect(ctx, s, m, nil, hurry)
	}
	if err := r.loadAll(ctx); err != nil {
		return err
	}
	return r.reflect(ctx, hurry)
}

// A reflector is one attempt to keep a mirror current.
type reflector struct {
	follower
	mirror Mirror
	since  int64 // the revision at which the watch starts, and whose writes the mirror has
}

func (r *reflector) mark(revision int64) *model.Mark {
	return &model.Mark{Store: r.identity.GetUid(), Epoch: r.identity.GetEpoch(), Revision: revision}
}

func (r *reflector) loadAll(ctx context.Context) error {
	if err := r.mirror.Reset(); err != nil {
		return err
	}
	for _, class := range r.mirror.Classes() {
		err := r.store.Scan(ctx, class, r.head, func(key string, kv *mvccpb.KeyValue) error {
			return r.mirror.Load(Write{key, present(kv)})
		})
		if err != nil {
			return err
		}
	}
	// An etcd that has been replaced meanwhile has revisions of the same numbers.
	if identity, _, err := r.store.Head(ctx); err != nil {
		return err
	} else if identity.GetEpoch() != r.identity.GetEpoch() {
		return ErrIdentityChanged
	}
	r.since = r.head
	return r.mirror.Reach(r.mark(r.head))
}

func (r *reflector) reflect(ctx context.Context, hurry <-chan struct{}) error {
	return r.run(ctx, 1, func(context.Context) error { return r.watch(rootWatch, "", r.since) }, r.pass, hurry)
}

// pass gives the mirror what the stream has brought.
func (r *reflector) pass(_ context.Context, resp *pb.WatchResponse) error {
	defer r.watchdog.pause()()
	if resp.GetWatchId() == clientv3.InvalidWatchID {
		return r.mirror.Reach(r.mark(resp.GetHeader().GetRevision()))
	}
	var (
		writes []Write
		last   int64
	)
	for _, event := range resp.GetEvents() {
		w := Write{Key: string(event.GetKv().GetKey()[len(r.store.Root()):])}
		if event.GetType() == mvccpb.Event_PUT {
			w.Value = present(event.GetKv())
		}
		switch last = event.GetKv().GetModRevision(); {
		case last > r.head && w.Key == schema.Identity.Key():
			return ErrIdentityChanged
		case last > r.since:
			writes = append(writes, w)
		}
	}
	if len(writes) == 0 {
		return nil
	}
	return r.mirror.Apply(writes, r.mark(last))
}

// present returns the value of a key that is there, which is not nil even if it is empty.
func present(kv *mvccpb.KeyValue) []byte {
	if kv.GetValue() == nil {
		return []byte{}
	}
	return kv.GetValue()
}
