package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/etcdembed"
	"github.com/shingle-proxy/shingle/internal/harness"
	"github.com/shingle-proxy/shingle/store"
)

// A bench is two Envoys with the same configuration and origin: one on a shard that has
// the whole fleet, and one on the floor.
type bench struct {
	options
	dir      string
	progress io.Writer
	cleanups []func() error

	api            *harness.API
	shard          *harness.Process
	shingle, floor *harness.Envoy
	// visits has the domains that are visited, in a seeded random order.
	visits []domain
}

func (b *bench) later(cleanup func()) {
	b.cleanups = append(b.cleanups, func() error { cleanup(); return nil })
}

func (b *bench) close() (err error) {
	for _, cleanup := range slices.Backward(b.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func (b *bench) say(format string, args ...any) { fmt.Fprintf(b.progress, format+"\n", args...) }

func (b *bench) setUp(ctx context.Context) (err error) {
	if b.dir, err = os.MkdirTemp("", "shingle-loadtest"); err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, func() error { return os.RemoveAll(b.dir) })
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host) }))
	b.later(origin.Close)

	xds, err := b.startShard(ctx)
	if err != nil {
		return err
	}
	b.say("storing %d domains", b.Stored)
	fleet, err := storeFleet(ctx, b.api, origin.URL, b.Stored)
	if err != nil {
		return fmt.Errorf("store the domains: %w", err)
	}
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(fleet), func(i, j int) { fleet[i], fleet[j] = fleet[j], fleet[i] })
	b.visits = slices.Clone(fleet[:b.visited()])

	config := floorConfig{Origin: netip.MustParseAddrPort(origin.Listener.Addr().String()), Tables: b.Tables, Domains: b.visits}
	if config.XDS, err = harness.FreeAddr(); err != nil {
		return err
	}
	floor, err := startFloor(ctx, b.dir, config)
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, floor.Stop)

	if b.shingle, err = b.startEnvoy(ctx, "shingle", xds); err != nil {
		return err
	}
	b.floor, err = b.startEnvoy(ctx, "floor", config.XDS)
	return err
}

// startShard starts etcd and a shard, and returns the shard's xDS address.
func (b *bench) startShard(ctx context.Context) (xds netip.AddrPort, err error) {
	etcd, err := etcdembed.Start(ctx, etcdembed.Config{Dir: filepath.Join(b.dir, "etcd")})
	if err != nil {
		return xds, err
	}
	b.later(etcd.Close)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return xds, err
	}
	etcd.Serve(l)
	shard := harness.Shard{
		Binary: b.Shingle, Etcd: l.Addr().String(), KeyFile: filepath.Join(b.dir, "key"), Dir: filepath.Join(b.dir, "shard"), LogLevel: "info",
	}
	token, err := initStore(ctx, etcd, shard.KeyFile)
	if err != nil {
		return xds, err
	}
	if b.shard, err = shard.Start(); err != nil {
		return xds, err
	}
	b.cleanups = append(b.cleanups, b.shard.Stop)
	if err := b.shard.Await(ctx, harness.ReadyLine, 1); err != nil {
		return xds, err
	}
	if b.api, err = harness.DialAPI(shard.API, token); err != nil {
		return xds, err
	}
	b.cleanups = append(b.cleanups, b.api.Close)
	return shard.XDS, nil
}

func initStore(ctx context.Context, etcd *etcdembed.Etcd, keyFile string) (token string, err error) {
	if err := store.CreateKeyFile(keyFile); err != nil {
		return "", err
	}
	keyring, err := store.ReadKeyFile(keyFile)
	if err != nil {
		return "", err
	}
	client, err := etcd.Client()
	if err != nil {
		return "", err
	}
	defer client.Close()
	s := store.New(client, store.DefaultPrefix, keyring)
	if err := s.Init(ctx); err != nil {
		return "", err
	}
	return admin.MintOperatorToken(ctx, s, "loadtest")
}

func (b *bench) startEnvoy(ctx context.Context, id string, xds netip.AddrPort) (*harness.Envoy, error) {
	e, err := harness.StartEnvoy(ctx, harness.EnvoyConfig{
		Binary: b.Envoy, Shingle: b.Shingle, Dir: filepath.Join(b.dir, "envoy-"+id), NodeID: id, XDS: xds.String(), Workers: b.Workers, Tables: b.Tables,
	})
	if err != nil {
		return nil, err
	}
	b.later(e.Stop)
	return e, e.WaitReady(ctx)
}
