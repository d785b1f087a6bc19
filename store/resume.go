package store

import (
	"maps"
	"slices"
	"sync/atomic"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

// A Reading is what a view has fetched. One later transaction can go on from it, and so be
// spared those round trips.
type Reading struct {
	at      mark
	fetched map[string]*mvccpb.KeyValue
	taken   atomic.Bool
}

// Expecting returns a reading of no store. A transaction that is given it fetches key in its
// first round trip.
func Expecting(key string) *Reading { return &Reading{fetched: map[string]*mvccpb.KeyValue{key: nil}} }

// Reading returns all that tx fetches, for use once tx has ended.
func (tx *Tx) Reading() *Reading {
	return &Reading{at: mark{uid: tx.identity.GetUid(), Position: tx.Position()}, fetched: tx.fetched}
}

// resume has tx go on at the revision of r, with all that r has fetched. If this process has seen
// a later revision, a commit from that snapshot would be likely to conflict. It then leaves tx
// as it is, and returns the keys of r for the caller to fetch again.
func (tx *Tx) resume(r *Reading, latest mark) []string {
	switch {
	case r == nil || r.taken.Swap(true):
		return nil
	case r.at.uid == 0 || r.at.uid != latest.uid || r.at.Before(latest.Position):
		return slices.Collect(maps.Keys(r.fetched))
	}
	tx.revision, tx.fetched = r.at.Revision, r.fetched
	return nil
}
