// Package node puts together the parts of Shingle's processes: a shard, and a lone router.
package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/shingle-proxy/shingle/internal/traffic/collect"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/acme/challenge/respond"
	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/node/inventory"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/liveness"
	"github.com/shingle-proxy/shingle/internal/util/resolver"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/router"
	"github.com/shingle-proxy/shingle/router/replicas"
	"github.com/shingle-proxy/shingle/shard"
)

// The addresses that clients, Envoys and routers expect unless told otherwise.
var (
	DefaultAPI  = netip.MustParseAddrPort("127.0.0.1:7700")
	DefaultXDS  = netip.MustParseAddrPort("127.0.0.1:7701")
	DefaultLink = netip.MustParseAddrPort("127.0.0.1:7702")
)

const (
	// pageTimeout bounds a request for a small page.
	pageTimeout = 10 * time.Second
	// goodbyeTimeout is how long a process that stops waits for the shards to hear of it, and
	// then for etcd to.
	goodbyeTimeout = 2 * time.Second
)

// Common is what both kinds of process need in order to serve Envoy.
type Common struct {
	// ID is the process's name in the cluster.
	ID  string
	XDS net.Listener
	// Health is where /healthz and /livez are served, or nil.
	Health    net.Listener
	Telemetry telemetry.Config
	Security  pki.Security
	Origins   origin.Policy
	// DNS is the resolver to ask, if not the system's.
	DNS netip.AddrPort
	// Ledger is nil if traffic figures are off.
	Ledger *ledger.Ledger
	// Liveness, if set, is where the process notes its parts that are stuck.
	Liveness *liveness.Monitor
	Log      *slog.Logger
}

// Close closes the listeners and the ledger.
func (c Common) Close() {
	c.Telemetry.Close()
	if c.Ledger != nil {
		c.Ledger.Close()
	}
	for _, l := range []net.Listener{c.XDS, c.Health} {
		if l != nil {
			l.Close()
		}
	}
}

// A front is the half of a process that faces Envoy.
type front struct {
	Common
	telemetry *telemetry.Telemetry
	resolver  *resolver.Resolver
	shards    *replicas.Client
	board     *respond.Board
	xds       *ondemand.Server
	shard     *shard.Shard         // nil in a lone router
	inventory *inventory.Inventory // likewise
	ready     chan struct{}        // until it is closed, Envoys are turned away
}

// newFront returns the front of a process that has a role. The caller stops its telemetry.
func (c Common) newFront(ctx context.Context, role string, shards replicas.Config) (*front, error) {
	t, err := telemetry.Start(ctx, c.Telemetry, telemetry.Process{Role: role, ID: c.ID}, c.Log)
	if err != nil {
		return nil, err
	}
	shards.ID, shards.Credentials, shards.Tracer, shards.Log = c.ID, c.Security.ClientCredentials(pki.Shard), t.Tracer, c.Log
	c.Liveness = cmp.Or(c.Liveness, new(liveness.Monitor))
	f := &front{Common: c, telemetry: t, resolver: resolver.New(c.DNS, c.Log), ready: make(chan struct{})}
	shards.Health = (&reporter{front: f}).complete
	f.shards = replicas.New(shards)
	f.board = respond.NewBoard(f.shards)
	return f, nil
}

// start runs the front in group. The router reaches the replicas by way of link.
func (f *front) start(ctx context.Context, group *errgroup.Group, link router.Link, leaving <-chan struct{}) {
	r := router.New(link, &origin.Resolver{Policy: f.Origins, Lookup: f.resolver.Addresses, Log: f.Log}, f.Log)
	collector := collect.New(f.ID, f.Ledger, f.telemetry.Meter, f.Log)
	f.xds = ondemand.NewServer(ondemand.ServerConfig{
		Source: r, Ready: f.ready, Report: f.shards.Report, Attendance: f.shards, Isolation: f.shards.Isolation,
		FleetHottest: f.shards.FleetHottest, Challenges: respond.HTTP{Board: f.board}, Traffic: collector,
		Tracer: f.telemetry.Tracer, TraceLookups: f.shards.TraceLookups, Meter: f.telemetry.Meter, Log: f.Log,
	})
	f.measure(leaving)
	group.Go(func() error { return f.serveHTTP(ctx, "health", f.Health, f.health(leaving), pageTimeout) })
	group.Go(func() error { return f.serveHTTP(ctx, "metrics", f.Telemetry.Metrics, f.telemetry, pageTimeout) })
	group.Go(func() error { return f.serveHTTP(ctx, "pprof", f.Telemetry.Profiles, telemetry.Profiles(), 0) })
	group.Go(func() error { f.shards.Run(ctx, waitTarget{f.xds, r, f.shard}); return nil })
	group.Go(func() error { r.Run(ctx); return nil })
	group.Go(func() error { return f.xds.Serve(ctx, f.XDS, f.Security.ServerCredentials(pki.Envoy)) })
	group.Go(func() error { f.resolver.Run(ctx); return nil })
	group.Go(func() error { collector.Run(ctx); return nil })
	f.watch(ctx, group, "router", r.Probe)
	f.watch(ctx, group, "xDS server", f.xds.Probe)
	f.watch(ctx, group, "shard client", f.shards.Probe)
	f.watch(ctx, group, "challenges", f.board.Probe)
}

// watch has /livez fail while a part of the process is stuck. See [liveness.Monitor.Watch].
func (f *front) watch(ctx context.Context, group *errgroup.Group, part string, probe func()) {
	group.Go(func() error { f.Liveness.Watch(ctx, part, probe, f.Log); return nil })
}

// open lets Envoys in once every partition has a replica, or when patience runs out, as
// some names are better than none. It reports false if ctx ends first.
func (f *front) open(ctx context.Context, patience <-chan time.Time) bool {
	select {
	case <-f.shards.Complete():
	case <-patience:
	case <-ctx.Done():
		return false
	}
	close(f.ready)
	f.Log.Info("ready", "id", f.ID, "xds", f.XDS.Addr().String(), "traffic_figures", f.Ledger != nil)
	return true
}

// leave sends the Envoys elsewhere, and then tells the shards that the router has gone.
func (f *front) leave(ctx context.Context) {
	f.xds.Drain(ctx)
	ctx, cancel := context.WithTimeout(ctx, goodbyeTimeout)
	defer cancel()
	f.shards.Leave(ctx)
}

// serveHTTP serves on l, if there is one, until ctx ends, and then returns nil. With a
// timeout of zero a reply may take as long as it likes, as a profile does.
func (c Common) serveHTTP(ctx context.Context, what string, l net.Listener, handler http.Handler, timeout time.Duration) error {
	if l == nil {
		return nil
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: pageTimeout, ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug),
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(l); ctx.Err() == nil {
		return fmt.Errorf("serve %s: %w", what, err)
	}
	return nil
}

// lifetimes returns a group whose context outlasts ctx until stop is called, so that a
// process goes on working while it leaves, and a context that ends when it is to leave.
func lifetimes(ctx context.Context) (group *errgroup.Group, working, staying context.Context, stop func()) {
	working, halt := context.WithCancel(context.WithoutCancel(ctx))
	group, working = errgroup.WithContext(working)
	staying, leave := context.WithCancel(ctx)
	context.AfterFunc(working, leave)
	return group, working, staying, halt
}
