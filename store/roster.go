package store

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
)

// aliveTTL is how long a shard that has stopped talking to etcd still counts as alive.
const aliveTTL = 5 * time.Second

// The cluster's keys are these. Leases show only who is alive: what a shard holds
// outlasts it in the roster, so that a restart moves no data.
func (l layout) cluster() string        { return string(l) + "cluster/" }
func (l layout) roster() string         { return l.cluster() + "roster" }
func (l layout) alive(id string) string { return l.cluster() + "alive/" + id }

// Roster returns the roster, which is empty until a shard joins, and which of its
// members are alive.
func (tx *Tx) Roster() (roster *model.Roster, alive map[string]bool, err error) {
	roster = new(model.Roster)
	if _, err := tx.get(tx.keys.roster(), roster); err != nil {
		return nil, nil, err
	}
	roster.Epoch, roster.Revision = tx.identity.GetEpoch(), tx.reads[tx.keys.roster()].GetModRevision()

	var keys []string
	for _, m := range roster.GetMembers() {
		keys = append(keys, tx.keys.alive(m.GetId()))
	}
	if err := tx.load(keys...); err != nil {
		return nil, nil, err
	}
	alive = make(map[string]bool)
	for i, m := range roster.GetMembers() {
		alive[m.GetId()] = tx.reads[keys[i]] != nil
	}
	return roster, alive, nil
}

// PutRoster replaces the roster that was read in this transaction.
func (tx *Tx) PutRoster(roster *model.Roster) error {
	return tx.put(tx.keys.roster(), &model.Roster{Members: roster.GetMembers()})
}

// Attend shows a shard as alive, until ctx ends or it loses touch with etcd. It calls
// changed once that shows, and then whenever the roster or who is alive may have changed.
func (s *Store) Attend(ctx context.Context, id string, changed func()) error {
	if err := s.Check(ctx); err != nil { // so as to write nothing to a store that is not ours
		return err
	}
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	start, started := context.WithTimeout(ctx, aliveTTL/2)
	defer started()
	lease, err := s.etcd.Grant(start, int64(aliveTTL.Seconds()))
	if err != nil {
		return etcdError(start, err)
	}
	put, err := s.etcd.Put(start, s.keys.alive(id), "", clientv3.WithLease(lease.ID))
	if err != nil {
		return etcdError(start, err)
	}
	renewals, err := s.etcd.KeepAlive(ctx, lease.ID)
	if err != nil {
		return etcdError(ctx, err)
	}
	events := s.etcd.Watch(ctx, s.keys.cluster(), clientv3.WithPrefix(), clientv3.WithRev(put.Header.GetRevision()))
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
				// It can have passed to another lease, by a write that came late.
				if event.GetType() == clientv3.EventTypeDelete && string(event.GetKv().GetKey()) == s.keys.alive(id) {
					return errors.New("the shard no longer shows as alive")
				}
			}
			changed()
		}
	}
}
