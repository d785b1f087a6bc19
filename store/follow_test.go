package store_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/watch"
)

// patience is how long a test waits for what should happen at once.
const patience = 30 * time.Second

// A replica follows a store as a shard does, but only while a test waits for it.
type replica struct {
	t          *testing.T
	store      *store.Store
	checkpoint watch.Checkpoint
	records    map[model.Key]bool
	snapshots  int
	failures   []error

	updates chan watch.Update // nil between calls of Follow
	ended   chan error
}

func follow(t *testing.T, s *store.Store, partitions ...model.Partition) *replica {
	t.Helper()
	r := &replica{t: t, store: s, records: make(map[model.Key]bool)}
	r.checkpoint.Positions = make(map[model.Partition]model.Position)
	for _, p := range partitions {
		r.checkpoint.Positions[p] = model.Position{}
	}
	return r
}

// next applies and returns one update, or returns why Follow has ended.
func (r *replica) next(ctx context.Context) (watch.Update, error) {
	r.t.Helper()
	if r.updates == nil {
		from := watch.Checkpoint{Store: r.checkpoint.Store, Positions: maps.Clone(r.checkpoint.Positions)}
		updates, ended := make(chan watch.Update), make(chan error, 1)
		r.updates, r.ended = updates, ended
		go func() { ended <- watch.Follow(r.t.Context(), r.store, from, nil, updates) }()
	}
	select {
	case u := <-r.updates:
		r.apply(u)
		return u, nil
	case err := <-r.ended:
		r.updates, r.failures = nil, append(r.failures, err)
		return watch.Update{}, err
	case <-ctx.Done():
		r.t.Fatalf("still waiting after %v; Follow has failed %d times, first with %v", patience, len(r.failures), r.failures[:min(len(r.failures), 3)])
		return watch.Update{}, nil
	}
}

func (r *replica) apply(u watch.Update) {
	r.checkpoint.Store = u.Store
	for p, position := range r.checkpoint.Positions {
		if u.Kind == watch.Progress || p == u.Partition {
			r.checkpoint.Positions[p] = position.Max(u.Position)
		}
	}
	if u.Kind == watch.Snapshot {
		r.snapshots++
		maps.DeleteFunc(r.records, func(key model.Key, _ bool) bool { return key.Partition() == u.Partition })
	}
	for _, entry := range u.Entries {
		r.records[entry.Key] = true
		if entry.Value == nil {
			delete(r.records, entry.Key)
		}
	}
}

// reach follows, again if need be, until a Progress says that it is at position.
func (r *replica) reach(position model.Position) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	for {
		if u, err := r.next(ctx); err == nil && u.Kind == watch.Progress && !u.Position.Before(position) {
			return
		}
	}
}

// failure follows until Follow ends, and returns why.
func (r *replica) failure() error {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), patience)
	defer cancel()
	for {
		if _, err := r.next(ctx); err != nil {
			return err
		}
	}
}

// wantTenants checks which tenants the replica has.
func (r *replica) wantTenants(want ...string) {
	r.t.Helper()
	var got []string
	for key := range r.records {
		if key.Kind == model.KindTenant {
			got = append(got, key.ID)
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		r.t.Errorf("the replica has tenants %q, want %q", got, want)
	}
}

func partitionsOf(ids ...string) (partitions []model.Partition) {
	for _, id := range ids {
		partitions = append(partitions, model.PartitionOf(id))
	}
	return partitions
}

func allPartitions() (partitions []model.Partition) {
	for p := range model.Partition(model.Partitions) {
		partitions = append(partitions, p)
	}
	return partitions
}

func addTenant(t *testing.T, s *store.Store, id string) model.Position {
	t.Helper()
	var tenant *model.Tenant
	must(t, s.Update(t.Context(), func(tx *store.Tx) error {
		tenant = &model.Tenant{Id: id}
		return tenantdb.Put(tx, tenant)
	}))
	return tenant.GetMeta().Position()
}

// within checks that fn takes no longer than limit.
func within(t *testing.T, limit time.Duration, what string, fn func()) {
	t.Helper()
	start := time.Now()
	fn()
	took := time.Since(start).Round(time.Millisecond)
	t.Logf("%s took %v", what, took)
	if took > limit {
		t.Errorf("%s should take no more than %v", what, limit)
	}
}

func TestFollowAnySubsetOfPartitions(t *testing.T) {
	f := storetest.New(t)
	written := addTenant(t, f.Store, "a")
	none, some := follow(t, f.Replica()), follow(t, f.Replica(), partitionsOf("a", "c")...)
	within(t, 2*time.Second, "the first progress of both", func() {
		none.reach(written)
		some.reach(written)
	})
	addTenant(t, f.Store, "c")
	written = addTenant(t, f.Store, "b")
	none.reach(written)
	some.reach(written)
	none.wantTenants()
	some.wantTenants("a", "c")
	if none.snapshots != 0 || some.snapshots != 2 || len(none.failures)+len(some.failures) > 0 {
		t.Errorf("got %d and %d snapshots, and failures %v and %v", none.snapshots, some.snapshots, none.failures, some.failures)
	}
}
