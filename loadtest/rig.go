package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/etcdembed"
	"github.com/shingle-proxy/shingle/internal/harness"
	"github.com/shingle-proxy/shingle/internal/keyfile"
	"github.com/shingle-proxy/shingle/internal/render"
	"github.com/shingle-proxy/shingle/store"
)

// A rig is what the scenarios share: a directory, an origin, and the processes that they start.
type rig struct {
	shingleBinary, envoyBinary string
	progress                   io.Writer

	dir      string
	origin   *httptest.Server
	cleanups []func() error

	// These are set by startShard.
	api   *harness.API
	shard *harness.Process
}

func (r *rig) open() (err error) {
	if r.dir, err = os.MkdirTemp("", "shingle-loadtest"); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() error { return os.RemoveAll(r.dir) })
	r.origin = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Host) }))
	r.later(r.origin.Close)
	return nil
}

func (r *rig) later(cleanup func()) {
	r.cleanups = append(r.cleanups, func() error { cleanup(); return nil })
}

func (r *rig) close() (err error) {
	for _, cleanup := range slices.Backward(r.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

func (r *rig) say(format string, args ...any) { fmt.Fprintf(r.progress, format+"\n", args...) }

// startShard starts etcd and a shard, and returns the shard's xDS address.
func (r *rig) startShard(ctx context.Context) (xds netip.AddrPort, err error) {
	etcd, err := etcdembed.Start(ctx, etcdembed.Config{Dir: filepath.Join(r.dir, "etcd")})
	if err != nil {
		return xds, err
	}
	r.later(etcd.Close)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return xds, err
	}
	etcd.Serve(l)
	shard := harness.Shard{
		Binary: r.shingleBinary, Etcd: l.Addr().String(), KeyFile: filepath.Join(r.dir, "key"), Dir: filepath.Join(r.dir, "shard"), LogLevel: "info",
	}
	token, err := initStore(ctx, etcd, shard.KeyFile)
	if err != nil {
		return xds, err
	}
	if r.shard, err = shard.Start(); err != nil {
		return xds, err
	}
	r.cleanups = append(r.cleanups, r.shard.Stop)
	if err := r.shard.Await(ctx, harness.ReadyLine, 1); err != nil {
		return xds, err
	}
	if r.api, err = harness.DialAPI(shard.API, token); err != nil {
		return xds, err
	}
	r.cleanups = append(r.cleanups, r.api.Close)
	return shard.XDS, nil
}

func initStore(ctx context.Context, etcd *etcdembed.Etcd, keyFile string) (token string, err error) {
	if err := keyfile.Create(keyFile); err != nil {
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

// startEnvoy fills in the binaries and the directory, and waits until Envoy is ready.
func (r *rig) startEnvoy(ctx context.Context, c harness.EnvoyConfig) (*harness.Envoy, error) {
	c.Binary, c.Shingle, c.Dir = r.envoyBinary, r.shingleBinary, filepath.Join(r.dir, "envoy-"+c.NodeID)
	e, err := harness.StartEnvoy(ctx, c)
	if err != nil {
		return nil, err
	}
	r.later(e.Stop)
	return e, e.WaitReady(ctx)
}

// newXDSServer returns a server that Envoy's pings and reconnects do not upset.
func newXDSServer(ads discoveryv3.AggregatedDiscoveryServiceServer) *grpc.Server {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: render.PingInterval / 2, PermitWithoutStream: true}))
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, ads)
	return server
}

// serveXDS serves ads in this process, and returns its address.
func (r *rig) serveXDS(ads discoveryv3.AggregatedDiscoveryServiceServer) (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := newXDSServer(ads)
	go func() { _ = server.Serve(l) }() // if it fails, so does Envoy's start
	r.later(server.Stop)
	return l.Addr().String(), nil
}
