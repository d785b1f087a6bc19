package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const keyFile = "key"

// A shard keeps its addresses and its data from one start to the next.
type shard struct {
	harness.Shard
	id, zone string
	// These are where other parts reach Link and XDS.
	exposedLink, exposedXDS netip.AddrPort
	process                 *harness.Process
	// api is set from when the shard is ready until it has ended, so writes also go to
	// one that is stopping or frozen.
	api atomic.Pointer[harness.API]
}

func (r *rig) planShards() (err error) {
	r.shards = make([]shard, r.maxShards)
	for i := range r.shards {
		s := &r.shards[i]
		s.id, s.zone = fmt.Sprintf("shard-%d", i+1), fmt.Sprintf("zone-%d", i%r.zones+1)
		s.Shard = harness.Shard{
			Binary: r.shingle, KeyFile: r.path(keyFile), Dir: r.path(s.id), LogLevel: "info",
			Etcd: r.etcdAddrs(func(m member) netip.AddrPort { return m.exposed }),
		}
		err = errors.Join(err, harness.Reserve(&s.API, &s.XDS, &s.Link), r.expose(s.id, &s.exposedLink, &s.Link), r.expose(s.id, &s.exposedXDS, &s.XDS))
		s.Flags = append([]string{
			"--id", s.id, "--zone", s.zone, "--issuer", "none", "--advertise-addr", s.exposedLink.String(), "--tls-dir", r.tlsDir("shard"),
		}, append(r.usageFlags(), r.shardFlags...)...)
	}
	return err
}

// shardAddrs lists one address of every shard, running or not.
func (r *rig) shardAddrs(of func(*shard) netip.AddrPort) string {
	var addrs []string
	for i := range r.shards {
		addrs = append(addrs, of(&r.shards[i]).String())
	}
	return strings.Join(addrs, ",")
}

func (s *shard) up() bool { return s.api.Load() != nil }

func (r *rig) shardsWhere(keep func(*shard) bool) (shards []*shard) {
	for i := range r.shards {
		if s := &r.shards[i]; keep(s) {
			shards = append(shards, s)
		}
	}
	return shards
}

func (r *rig) running() []*shard { return r.shardsWhere((*shard).up) }

// anyAPI returns a client of a running shard, chosen at random, or nil if none runs.
func (r *rig) anyAPI() *harness.API {
	for _, i := range rand.Perm(len(r.shards)) {
		if api := r.shards[i].api.Load(); api != nil {
			return api
		}
	}
	return nil
}

// growTo starts shards until n are running.
func (r *rig) growTo(ctx context.Context, n int) error {
	down := r.shardsWhere(func(s *shard) bool { return !s.up() })
	return r.start(down[:n-len(r.running())]...)(ctx)
}

// start starts shards, and waits until they are ready.
func (r *rig) start(shards ...*shard) step {
	return r.together("starting", shards, func(ctx context.Context, s *shard) (err error) {
		s.process, err = s.Start()
		if err != nil {
			return err
		}
		r.started(s.id, s.process.PID(), &s.process.Log, s.process.Kill)
		if err := s.process.Await(ctx, harness.ReadyLine, 1); err != nil {
			return err
		}
		api, err := harness.DialAPI(s.API, r.token, grpc.WithTransportCredentials(r.apiCredentials))
		s.api.Store(api)
		return err
	})
}

// stop sends shards SIGTERM, and fails unless they end cleanly.
func (r *rig) stop(shards ...*shard) step {
	return r.together("stopping", shards, func(ctx context.Context, s *shard) error {
		defer s.hangUp()
		defer context.AfterFunc(ctx, s.process.Kill)()
		return s.process.Stop()
	})
}

func (r *rig) kill(shards ...*shard) step {
	return r.together("killing", shards, func(_ context.Context, s *shard) error {
		s.process.Kill()
		s.hangUp()
		return nil
	})
}

func (s *shard) hangUp() {
	if api := s.api.Swap(nil); api != nil {
		api.Close()
	}
}

func (r *rig) together(doing string, shards []*shard, do func(context.Context, *shard) error) step {
	return func(ctx context.Context) error {
		var group errgroup.Group
		for _, s := range shards {
			r.say("%s %s", doing, s.id)
			group.Go(func() error { return do(ctx, s) })
		}
		return group.Wait()
	}
}
