package store

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// aliveTTL is how long a shard that has stopped talking to etcd still counts as alive.
const aliveTTL = 5 * time.Second

// ErrTwin says that a shard's id belongs to another process, which is running.
var ErrTwin = errors.New("another shard is running with the same id")

// A Seat is one process's claim on a shard's id. It is not safe for concurrent use.
//
// An id whose lease has not run out may be that of a process that has died. A restart in the
// same place takes it at once. Anyone else knocks: a holder that is running answers, and the
// lease of one that is not runs out. So nobody is refused on the strength of a timeout.
type Seat struct {
	store     *Store
	id, place string
	holder    string // the value of the alive key: a token for this process, and the place
	taken     bool   // it has had the id, so whoever has that now came later
}

// NewSeat returns a claim on id. place tells an operator where the process runs, and is
// something that two cannot use at once, such as a locked file on a machine.
func (s *Store) NewSeat(id, place string) *Seat {
	return &Seat{store: s, id: id, place: place, holder: rand.Text() + " " + place}
}

func placeOf(alive *mvccpb.KeyValue) string {
	_, place, _ := strings.Cut(string(alive.GetValue()), " ")
	return place
}

// Attend shows the shard as alive, until ctx ends or it loses touch with etcd. It calls
// changed once that shows, and then whenever the roster or who is alive may have changed.
// It fails with [ErrTwin] if the id is in use. After any other error, call it again.
func (s *Seat) Attend(ctx context.Context, changed func()) error {
	if err := s.store.Check(ctx); err != nil { // so as to write nothing to a store that is not ours
		return err
	}
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	start, started := context.WithTimeout(ctx, aliveTTL/2)
	defer started()
	etcd, keys := s.store.etcd, s.store.keys
	lease, err := etcd.Grant(start, int64(aliveTTL.Seconds()))
	if err != nil {
		return etcdError(start, err)
	}
	found, err := etcd.Get(start, keys.alive(s.id))
	if err != nil {
		return etcdError(start, err)
	}
	var alive *mvccpb.KeyValue
	if len(found.Kvs) > 0 {
		alive = found.Kvs[0]
	}
	if alive != nil && string(alive.GetValue()) != s.holder && (s.taken || placeOf(alive) != s.place) {
		return s.knock(ctx, lease.ID, found.Header.GetRevision())
	}
	revision, err := s.sit(start, lease.ID, clientv3.Compare(clientv3.ModRevision(keys.alive(s.id)), "=", alive.GetModRevision()))
	if err != nil {
		return err
	}
	return s.stay(ctx, lease.ID, revision, changed)
}

var errUnseated = errors.New("the shard does not show as alive")

// sit writes the alive key if a condition holds, and returns the revision of that.
func (s *Seat) sit(ctx context.Context, lease clientv3.LeaseID, condition clientv3.Cmp) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, aliveTTL/2)
	defer cancel()
	put := clientv3.OpPut(s.store.keys.alive(s.id), s.holder, clientv3.WithLease(lease))
	resp, err := s.store.etcd.Txn(ctx).If(condition).Then(put).Commit()
	if err != nil {
		return 0, etcdError(ctx, err)
	}
	if !resp.Succeeded {
		return 0, errUnseated
	}
	s.taken = true
	return resp.Header.GetRevision(), nil
}

// stay keeps the id that was taken at a revision, and answers knocks.
func (s *Seat) stay(ctx context.Context, lease clientv3.LeaseID, revision int64, changed func()) error {
	etcd, keys := s.store.etcd, s.store.keys
	renewals, err := etcd.KeepAlive(ctx, lease)
	if err != nil {
		return etcdError(ctx, err)
	}
	events := etcd.Watch(ctx, keys.cluster(), clientv3.WithPrefix(), clientv3.WithRev(revision))
	changed()
	for {
		select {
		case _, ok := <-renewals:
			if !ok {
				return etcdError(ctx, errors.New("the shard's lease has run out"))
			}
		case resp, ok := <-events:
			if !ok {
				return etcdError(ctx, errors.New("the watch on the roster has ended"))
			}
			for _, event := range resp.Events {
				switch key := string(event.GetKv().GetKey()); {
				case key == keys.alive(s.id) && string(event.GetKv().GetValue()) != s.holder: // or it is deleted
					return errUnseated
				case key == keys.knock(s.id) && event.GetType() == clientv3.EventTypePut:
					if _, err := s.sit(ctx, lease, clientv3.Compare(clientv3.Value(keys.alive(s.id)), "=", s.holder)); err != nil {
						return err
					}
				}
			}
			changed()
		}
	}
}

// knock asks whoever had the id at a revision to show that it is running. It returns
// [ErrTwin] if it does, and otherwise another error.
func (s *Seat) knock(ctx context.Context, lease clientv3.LeaseID, revision int64) error {
	ctx, cancel := context.WithTimeout(ctx, aliveTTL)
	defer cancel()
	etcd, keys := s.store.etcd, s.store.keys
	if _, err := etcd.Put(ctx, keys.knock(s.id), "", clientv3.WithLease(lease)); err != nil {
		return etcdError(ctx, err)
	}
	for resp := range etcd.Watch(ctx, keys.alive(s.id), clientv3.WithRev(revision+1)) {
		if len(resp.Events) == 0 {
			continue
		}
		if event := resp.Events[0]; event.GetType() == clientv3.EventTypePut {
			return errorf(ErrTwin, "another shard is already running with the id %q, from %s", s.id, placeOf(event.GetKv()))
		}
		break
	}
	return errUnseated
}
