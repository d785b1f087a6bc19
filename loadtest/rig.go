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
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/shingle-proxy/shingle/internal/harness"
	"github.com/shingle-proxy/shingle/internal/render"
)

// A rig is what the scenarios share: a directory, an origin, and the processes that they start.
type rig struct {
	shingleBinary, envoyBinary string
	progress                   io.Writer
	began                      time.Time

	dir      string
	origin   *httptest.Server
	cleanups []func() error
}

// echoHeader is where the origin repeats the metadata that it was told.
const echoHeader = "X-Echo"

// echo is the origin. Its page is the Host that was asked for.
func echo(w http.ResponseWriter, req *http.Request) {
	if metadata := req.Header.Get(render.MetadataHeader); metadata != "" {
		w.Header().Set(echoHeader, metadata)
	}
	fmt.Fprint(w, req.Host)
}

func (r *rig) open() (err error) {
	if r.dir, err = os.MkdirTemp("", "shingle-loadtest"); err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() error { return os.RemoveAll(r.dir) })
	r.origin = httptest.NewServer(http.HandlerFunc(echo))
	r.later(r.origin.Close)
	return nil
}

func (r *rig) originAddr() netip.AddrPort {
	return netip.MustParseAddrPort(r.origin.Listener.Addr().String())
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

// within runs fn on a rig of its own, and then ends all that it started.
func (r *rig) within(fn func(*rig) error) (err error) {
	inner := *r
	inner.cleanups = nil
	if err := inner.open(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, inner.close()) }()
	return fn(&inner)
}

func (r *rig) say(format string, args ...any) {
	fmt.Fprintf(r.progress, "%6v  %s\n", time.Since(r.began).Round(time.Second), fmt.Sprintf(format, args...))
}

// reserve chooses a loopback address for each of addrs.
func reserve(addrs ...*netip.AddrPort) (err error) {
	for _, addr := range addrs {
		if *addr, err = harness.FreeAddr(); err != nil {
			return err
		}
	}
	return nil
}

// until calls try until it succeeds, and returns how long after start that was. It pauses for a
// hundredth of the time so far, so a slow thing is not slowed by the asking.
func until(ctx context.Context, start time.Time, limit time.Duration, try func() error) (time.Duration, error) {
	for {
		err := try()
		took := time.Since(start)
		switch {
		case err == nil:
			return took, nil
		case took > limit:
			return 0, fmt.Errorf("after %v: %w", limit, err)
		}
		select {
		case <-time.After(took / 100):
		case <-ctx.Done():
			return 0, errors.Join(ctx.Err(), err)
		}
	}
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
