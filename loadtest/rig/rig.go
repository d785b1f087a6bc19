package rig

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

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// A Rig is what the scenarios share: a directory, an origin, and the processes that they start.
type Rig struct {
	shingleBinary, envoyBinary string
	progress                   io.Writer
	began                      time.Time

	Dir      string
	Origin   *httptest.Server
	cleanups []func() error
}

// EchoHeader is where the origin repeats the metadata that it was told.
const EchoHeader = "X-Echo"

// echo is the origin. Its page is the Host that was asked for.
func echo(w http.ResponseWriter, req *http.Request) {
	if metadata := req.Header.Get(render.MetadataHeader); metadata != "" {
		w.Header().Set(EchoHeader, metadata)
	}
	fmt.Fprint(w, req.Host)
}

func (r *Rig) open() (err error) {
	r.Dir, err = os.MkdirTemp("", "shingle-loadtest")
	if err != nil {
		return err
	}
	r.cleanups = append(r.cleanups, func() error { return os.RemoveAll(r.Dir) })
	r.Origin = httptest.NewServer(http.HandlerFunc(echo))
	r.Later(r.Origin.Close)
	return nil
}

// OriginAddr is where the origin listens.
func (r *Rig) OriginAddr() netip.AddrPort {
	return netip.MustParseAddrPort(r.Origin.Listener.Addr().String())
}

// Later has cleanup run as the rig closes, before all that was put off earlier.
func (r *Rig) Later(cleanup func()) {
	r.cleanups = append(r.cleanups, func() error { cleanup(); return nil })
}

// CloseLater is Later for what can fail.
func (r *Rig) CloseLater(c io.Closer) { r.cleanups = append(r.cleanups, c.Close) }

func (r *Rig) close() (err error) {
	for _, cleanup := range slices.Backward(r.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

// Within runs fn on a rig of its own, and then ends all that it started.
func (r *Rig) Within(fn func(*Rig) error) (err error) {
	inner := *r
	inner.cleanups = nil
	if err := inner.open(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, inner.close()) }()
	return fn(&inner)
}

// Running returns a rig like r that runs another release of Shingle. Its processes end with r's.
func (r *Rig) Running(shingleBinary string) *Rig {
	other := *r
	other.shingleBinary, other.cleanups = shingleBinary, nil
	r.cleanups = append(r.cleanups, other.close)
	return &other
}

// EnvoyBinary returns the path of Envoy.
func (r *Rig) EnvoyBinary() string { return r.envoyBinary }

// Say reports progress.
func (r *Rig) Say(format string, args ...any) {
	fmt.Fprintf(r.progress, "%6v  %s\n", time.Since(r.began).Round(time.Second), fmt.Sprintf(format, args...))
}

// Until calls try until it succeeds, and returns how long after start that was. It pauses for a
// hundredth of the time so far, so a slow thing is not slowed by the asking.
func Until(ctx context.Context, start time.Time, limit time.Duration, try func() error) (time.Duration, error) {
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

// StartEnvoy fills in the binaries and the directory. It does not wait until Envoy is ready.
func (r *Rig) StartEnvoy(ctx context.Context, c harness.EnvoyConfig) (*harness.Envoy, error) {
	c.Binary, c.Shingle, c.Dir = r.envoyBinary, r.shingleBinary, filepath.Join(r.Dir, "envoy-"+c.NodeID)
	e, err := harness.StartEnvoy(ctx, c)
	if err != nil {
		return nil, err
	}
	r.Later(e.Stop)
	return e, nil
}

// StartReadyEnvoy is StartEnvoy, and waits.
func (r *Rig) StartReadyEnvoy(ctx context.Context, c harness.EnvoyConfig) (*harness.Envoy, error) {
	e, err := r.StartEnvoy(ctx, c)
	if err != nil {
		return nil, err
	}
	return e, e.WaitReady(ctx)
}

// NewXDSServer returns a server that Envoy's pings and reconnects do not upset.
func NewXDSServer(ads discoveryv3.AggregatedDiscoveryServiceServer) *grpc.Server {
	server := grpc.NewServer(grpc.MaxRecvMsgSize(math.MaxInt32),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: render.PingInterval / 2, PermitWithoutStream: true}))
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, ads)
	return server
}

// ServeXDS serves ads in this process, and returns its address.
func (r *Rig) ServeXDS(ads discoveryv3.AggregatedDiscoveryServiceServer) (string, error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := NewXDSServer(ads)
	go func() { _ = server.Serve(l) }() // if it fails, so does Envoy's start
	r.Later(server.Stop)
	return l.Addr().String(), nil
}
