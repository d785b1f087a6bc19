package membership

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// maxKeyFileError is the most bytes of that error that are stored.
const maxKeyFileError = 512

// ShardKeys is what a shard says of its keys. One that is away says nothing.
type ShardKeys struct {
	ID    string
	Alive bool
	*model.Presence
}

// AnnounceKeys reads the key file again, and makes known which keys a shard has and which its
// copy needs, until its present lease ends. An empty copy is about to need those that the
// store does, which it returns, with when that was so. It writes only what is news, and
// nothing for a shard that does not show as alive.
func AnnounceKeys(ctx context.Context, s *store.Store, id string, copyNeeds []string) (needed []string, at model.Position, err error) {
	p := &model.Presence{CopyKeyIds: copyNeeds, KeepsSurveys: true}
	p.KeyIds, err = s.Keyring().Reload()
	if err != nil {
		p.KeyFileError = textutil.Clip(err.Error(), maxKeyFileError)
	}
	err = s.View(ctx, func(tx *store.Tx) (err error) {
		needed, err = tx.NeededKeys()
		if err != nil {
			return err
		}
		at = tx.Position()
		if len(copyNeeds) == 0 {
			p.CopyKeyIds = needed
		}
		value, err := schema.Encode(p)
		if err != nil {
			return err
		}
		key := schema.ShardKeys.Key(id)
		if err := tx.Load(schema.Alive.Key(id), key); err != nil {
			return err
		}
		lease, said := tx.Stored(schema.Alive.Key(id)).GetLease(), tx.Stored(key)
		if lease == 0 || said.GetLease() == lease && bytes.Equal(said.GetValue(), value) {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, store.RequestTimeout)
		defer cancel()
		if _, err := s.Namespace().Put(ctx, key, string(value), clientv3.WithLease(clientv3.LeaseID(lease))); err != nil {
			return store.EtcdError(ctx, err)
		}
		return nil
	})
	return needed, at, err
}

// ListShardKeys returns the shards that are alive or on the roster, in order of id. A change
// to the roster or to its members' leases aborts the commit.
func ListShardKeys(tx *store.Tx) ([]ShardKeys, error) {
	roster, _, err := Roster(tx)
	if err != nil {
		return nil, err
	}
	shards, leases := make(map[string]ShardKeys), make(map[string]int64)
	for _, m := range roster.GetMembers() {
		shards[m.GetId()] = ShardKeys{ID: m.GetId()}
	}
	kvs, err := store.Beneath(tx, schema.ClusterPrefix, 0)
	for _, kv := range kvs { // leases sort first
		if id, ok := strings.CutPrefix(string(kv.GetKey()), schema.Alive.Key()); ok {
			shards[id], leases[id] = ShardKeys{ID: id, Alive: true}, kv.GetLease()
		}
		// Under another lease, it is the word of an earlier process.
		if id, ok := strings.CutPrefix(string(kv.GetKey()), schema.ShardKeys.Key()); ok && kv.GetLease() == leases[id] {
			if p := new(model.Presence); schema.Decode(kv.GetValue(), p) == nil {
				shards[id] = ShardKeys{ID: id, Alive: true, Presence: p}
			}
		}
	}
	return slices.SortedFunc(maps.Values(shards), func(a, b ShardKeys) int { return strings.Compare(a.ID, b.ID) }), err
}

// Silence returns why nothing is known of the shard's keys, or "" if something is.
func (s ShardKeys) Silence() string {
	switch {
	case !s.Alive:
		return fmt.Sprintf("shard %s is away", s.ID)
	case s.Presence == nil:
		return fmt.Sprintf("shard %s has not yet said which keys it has", s.ID)
	}
	return ""
}

// Lacking returns why not every shard can be counted on to have a key, or nothing if all can.
func Lacking(shards []ShardKeys, id string, ignoreAway bool) (reasons []string) {
	for _, shard := range shards {
		switch {
		case !shard.Alive && ignoreAway, slices.Contains(shard.GetKeyIds(), id):
		case shard.Silence() != "":
			reasons = append(reasons, shard.Silence())
		case shard.GetKeyFileError() != "":
			reasons = append(reasons, fmt.Sprintf("shard %s: %s", shard.ID, shard.GetKeyFileError()))
		default:
			reasons = append(reasons, fmt.Sprintf("shard %s lacks key %s", shard.ID, id))
		}
	}
	return reasons
}
