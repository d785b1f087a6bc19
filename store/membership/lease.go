package membership

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// aliveTTL is how long a shard that has stopped talking to etcd still counts as alive.
const aliveTTL = 5 * time.Second

// ErrDuplicateID says that a shard's id belongs to another process, which is running.
var ErrDuplicateID = errors.New("another shard is running with the same id")

// A Lease is one process's claim on a shard's id. It is not safe for concurrent use.
//
// An id whose lease has not run out may be that of a process that has died. A restart in the
// same place takes it at once. Anyone else probes: a holder that is running answers, and the
// lease of one that is not runs out. So nobody is refused on the strength of a timeout.
type Lease struct {
	store     *store.Store
	id, place string
	holder    string // the value of the alive key: a token for this process, and the place
	taken     bool   // it has had the id, so whoever has that now came later
}

// NewLease returns a claim on id. place tells an operator where the process runs, and is
// something that two cannot use at once, such as a locked file on a machine.
func NewLease(s *store.Store, id, place string) *Lease {
	return &Lease{store: s, id: id, place: place, holder: rand.Text() + " " + place}
}

func placeOf(alive *mvccpb.KeyValue) string {
	_, place, _ := strings.Cut(string(alive.GetValue()), " ")
	return place
}

// Hold shows the shard as alive, until ctx ends or it loses touch with etcd. It calls
// changed once that shows, and then whenever the roster or who is alive may have changed.
// It fails with [ErrDuplicateID] if the id is in use. After any other error, call it again.
func (s *Lease) Hold(ctx context.Context, changed func()) error {
	if err := s.store.Check(ctx); err != nil { // so as to write nothing to a store that is not ours
		return err
	}
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	start, started := context.WithTimeout(ctx, aliveTTL/2)
	defer started()
	etcd := s.store.Namespace()
	lease, err := etcd.Grant(start, int64(aliveTTL.Seconds()))
	if err != nil {
		return store.EtcdError(start, err)
	}
	found, err := etcd.Get(start, schema.Alive.Key(s.id))
	if err != nil {
		return store.EtcdError(start, err)
	}
	var alive *mvccpb.KeyValue
	if len(found.Kvs) > 0 {
		alive = found.Kvs[0]
	}
	if alive != nil && string(alive.GetValue()) != s.holder && (s.taken || placeOf(alive) != s.place) {
		return s.probe(ctx, lease.ID, found.Header.GetRevision())
	}
	revision, err := s.acquire(start, lease.ID, clientv3.Compare(clientv3.ModRevision(schema.Alive.Key(s.id)), "=", alive.GetModRevision()))
	if err != nil {
		return err
	}
	return s.keepAlive(ctx, lease.ID, revision, changed)
}

var errLeaseLost = errors.New("the shard does not show as alive")

// acquire writes the alive key if a condition holds, and returns the revision of that.
func (s *Lease) acquire(ctx context.Context, lease clientv3.LeaseID, condition clientv3.Cmp) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, aliveTTL/2)
	defer cancel()
	put := clientv3.OpPut(schema.Alive.Key(s.id), s.holder, clientv3.WithLease(lease))
	resp, err := s.store.Namespace().Txn(ctx).If(condition).Then(put).Commit()
	if err != nil {
		return 0, store.EtcdError(ctx, err)
	}
	if !resp.Succeeded {
		return 0, errLeaseLost
	}
	s.taken = true
	return resp.Header.GetRevision(), nil
}

// keepAlive keeps the id that was taken at a revision, and answers probes.
func (s *Lease) keepAlive(ctx context.Context, lease clientv3.LeaseID, revision int64, changed func()) error {
	etcd := s.store.Namespace()
	renewals, err := etcd.KeepAlive(ctx, lease)
	if err != nil {
		return store.EtcdError(ctx, err)
	}
	events := etcd.Watch(ctx, schema.ClusterPrefix, clientv3.WithPrefix(), clientv3.WithRev(revision))
	changed()
	for {
		select {
		case _, ok := <-renewals:
			if !ok {
				return store.EtcdError(ctx, errors.New("the shard's lease has run out"))
			}
		case resp, ok := <-events:
			if !ok {
				return store.EtcdError(ctx, errors.New("the watch on the roster has ended"))
			}
			for _, event := range resp.Events {
				switch key := string(event.GetKv().GetKey()); {
				case key == schema.Alive.Key(s.id) && string(event.GetKv().GetValue()) != s.holder: // or it is deleted
					return errLeaseLost
				case key == schema.Probes.Key(s.id) && event.GetType() == clientv3.EventTypePut:
					if _, err := s.acquire(ctx, lease, clientv3.Compare(clientv3.Value(schema.Alive.Key(s.id)), "=", s.holder)); err != nil {
						return err
					}
				}
			}
			changed()
		}
	}
}

// probe asks whoever had the id at a revision to show that it is running. It returns
// [ErrDuplicateID] if it does, and otherwise another error.
func (s *Lease) probe(ctx context.Context, lease clientv3.LeaseID, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, aliveTTL)
	defer cancel()
	etcd := s.store.Namespace()
	if _, err := etcd.Put(ctx, schema.Probes.Key(s.id), "", clientv3.WithLease(lease)); err != nil {
		return store.EtcdError(ctx, err)
	}
	for resp := range etcd.Watch(ctx, schema.Alive.Key(s.id), clientv3.WithRev(revision+1)) {
		if len(resp.Events) == 0 {
			continue
		}
		if event := resp.Events[0]; event.GetType() == clientv3.EventTypePut {
			return store.Errorf(ErrDuplicateID, "another shard is already running with the id %q, from %s", s.id, placeOf(event.GetKv()))
		}
		break
	}
	return errLeaseLost
}
