package replicas_test

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc/credentials/insecure"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
	"github.com/shingle-proxy/shingle/router/replicas"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/shard/fleet"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience bounds every wait. Nothing is expected to come near it.
const patience = time.Minute

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually polls for something that announces itself in no other way.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	tick, deadline := time.NewTicker(10*time.Millisecond), time.After(patience)
	defer tick.Stop()
	for !holds() {
		select {
		case <-tick.C:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// background runs tasks until the function that it returns is called, or the test ends.
func background(t *testing.T, tasks ...func(context.Context)) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var group sync.WaitGroup
	for _, task := range tasks {
		group.Go(func() { task(ctx) })
	}
	stop = func() { cancel(); group.Wait() }
	t.Cleanup(stop)
	return stop
}

// A cluster is real shards on a real etcd, with tenant "acme".
type cluster struct {
	t      *testing.T
	store  *storetest.Fixture
	shards []*member
}

// A member is a shard that reaches etcd through one relay, and is reached through another.
type member struct {
	*shard.Shard
	id         string
	server     *shard.Server
	registry   *fleet.Registry
	etcd, link *relaytest.Relay
}

// newCluster returns once each shard has loaded just its share.
func newCluster(t *testing.T, ids ...string) *cluster {
	t.Helper()
	t.Parallel()
	c := &cluster{t: t, store: storetest.New(t)}
	c.store.AddTenant(t, "acme")
	for _, id := range ids {
		c.shards = append(c.shards, c.startShard(id))
	}
	r := c.newRouter("setup")
	eventually(t, "the shards have settled", func() bool {
		described, copies := r.Describe(), 0
		for _, s := range described.GetShards() {
			if !s.GetStale() && s.GetLoadedPartitionCount() == s.GetAssignedPartitionCount() {
				copies += int(s.GetLoadedPartitionCount())
			}
		}
		return len(described.GetShards()) == len(ids) && copies == min(2, len(ids))*model.Partitions
	})
	r.Leave(t.Context())
	r.stop()
	c.awaitRecord()
	return c
}

func (c *cluster) startShard(id string) *member {
	t := c.t
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	m := &member{id: id, etcd: relaytest.New(t, c.store.Listen(t)), link: relaytest.New(t, l.Addr().String())}
	store := c.store.Via(t, m.etcd.Addr())
	m.Shard, err = shard.Open(shard.Config{ID: id, Path: filepath.Join(t.TempDir(), "shard.db"), Store: store, Log: quiet})
	must(t, err)
	m.registry = fleet.New(store, time.Hour, quiet)
	m.server = shard.NewServer(m.Shard, m.registry)
	t.Cleanup(func() {
		m.server.Close()
		must(t, m.Close())
	})
	membership := shard.NewMember(m.Shard, shard.MemberConfig{Address: m.link.Addr(), DropAfter: time.Hour, Reaches: func(string) bool { return true }})
	report := func(err error) {
		if err != nil {
			t.Errorf("shard %s: %v", id, err)
		}
	}
	background(t, m.server.Run, m.registry.Run,
		func(ctx context.Context) { report(m.Run(ctx)) },
		func(ctx context.Context) { report(membership.Run(ctx)) },
		func(ctx context.Context) { report(m.server.Serve(ctx, l, insecure.NewCredentials())) })
	return m
}

func key(name string) model.Key { return model.DomainKey(hostname.MustParse(name)) }

func (c *cluster) add(name string) model.Change {
	return model.Change{Key: key(name), Position: c.store.Put(c.t, storetest.Domain("acme", name))}
}

func (c *cluster) delete(name string) model.Change {
	return model.Change{Key: key(name), Position: c.store.Delete(c.t, "acme", name)}
}

// A router is a relay's link to the shards, of which it is told only the first. It also
// stands in for the relay's Envoys, which have a change as soon as it does.
type router struct {
	*replicas.Client
	t    *testing.T
	stop func()

	mu     sync.Mutex
	envoys []*shinglev1.Envoy
}

func (c *cluster) newRouter(id string) *router {
	c.t.Helper()
	r := &router{t: c.t}
	r.Client = replicas.New(replicas.Config{ID: id, Seeds: []string{c.shards[0].link.Addr()}, Credentials: insecure.NewCredentials(), Log: quiet})
	r.stop = background(c.t, func(ctx context.Context) { r.Run(ctx, r) })
	select {
	case <-r.Complete():
	case <-time.After(patience):
		c.t.Fatal("the router found no holder for some partition")
	}
	return r
}

func (r *router) Wait(ctx context.Context, change model.Change) (instances []string, err error) {
	if r.Await(ctx, change.Position) != nil {
		return nil, new(model.LagError)
	}
	for _, envoy := range r.List() {
		instances = append(instances, envoy.GetInstance())
	}
	return instances, nil
}

func (*router) Holding(context.Context, hostname.Name) model.Holding { return model.Holding{} }

func (*router) Hottest(context.Context, int) model.Heat { return nil }
func (*router) Unsurveyed() []string                    { return nil }
func (*router) SetTickets([][]byte, time.Time)          {}

func (r *router) List() []*shinglev1.Envoy {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.envoys
}

// serve makes these the connected Envoys. Any others have lost their streams.
func (r *router) serve(envoys ...*shinglev1.Envoy) {
	r.mu.Lock()
	r.envoys = envoys
	r.mu.Unlock()
	for _, envoy := range envoys {
		r.Arrived(envoy)
	}
}

// next returns the next answer for a name that the router subscribes to, and to no other.
func (r *router) next(name string) model.Answer {
	r.t.Helper()
	for deadline := time.After(patience); ; {
		for _, answer := range r.Drain() {
			if answer.Key == key(name) {
				return answer
			}
		}
		select {
		case <-r.Wake():
		case <-deadline:
			r.t.Fatalf("no answer came for %s", name)
		}
	}
}

// finds reports whether the first answer for a name has a record, as a visitor would be told.
func (r *router) finds(name string) bool {
	r.t.Helper()
	r.Subscribe(key(name))
	defer r.Unsubscribe(key(name))
	return r.next(name).Record != nil
}

// awaitShards waits until so many shards answer the router, and so many of those are stale.
func (r *router) awaitShards(reachable, stale int) {
	r.t.Helper()
	eventually(r.t, "the router sees what has become of the shards", func() bool {
		var got [2]int
		for _, s := range r.Describe().GetShards() {
			if s.GetReachable() {
				got[0]++
			}
			if s.GetStale() {
				got[1]++
			}
		}
		return got == [2]int{reachable, stale}
	})
}
