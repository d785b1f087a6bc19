package ondemand

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/service/endpoint/v3"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

const (
	// minMinor is the oldest Envoy 1.x that works. Earlier ones answer 404 to first
	// requests that have a body, and never unsubscribe.
	minMinor = 40
	// maxRequestBytes has to fit a reconnect, which lists every name that Envoy holds
	// in one message, some of them twice.
	maxRequestBytes = 512 << 20
	// hottestTimeout is how long a starting Envoy waits to be told the fleet's hot names.
	hottestTimeout = time.Second
	// refusalLogInterval paces the log, since a refused Envoy retries twice a second.
	refusalLogInterval = 10 * time.Second
	// refusalMemory outlasts the pause before a refused Envoy tries again.
	refusalMemory = 30 * time.Second
)

// ServerConfig is what a [Server] needs.
type ServerConfig struct {
	Source Source
	// Until Ready is closed Envoys are turned away, so that they keep what they have and
	// try elsewhere.
	Ready <-chan struct{}
	// Report is told what Envoys make of versions, before any wait that depends on it
	// ends. It must not block.
	Report func(*model.Verdict)
	// Attendance is told of Envoys that come, and that say goodbye.
	Attendance Attendance
	// Isolation says whether another server may have newer data than Source can get.
	Isolation func() model.Isolation
	// FleetHottest returns up to n of the names that all Envoys use most, hottest first.
	FleetHottest func(ctx context.Context, n int) []string
	// Challenges, if set, is served beside xDS, for the listeners to ask.
	Challenges authv3.AuthorizationServer
	// Traffic, if set, takes what Envoys report of theirs.
	Traffic Traffic
	// Tracer is nil if cold requests are not traced. TraceLookups, if set, adds to the trace
	// of one what the source has had to fetch for a name since a time.
	Tracer       trace.Tracer
	TraceLookups func(ctx context.Context, name hostname.Name, since time.Time)
	Meter        metric.Meter
	Log          *slog.Logger
}

// Traffic is a collector of traffic figures.
type Traffic interface {
	// Register adds its services beside xDS.
	Register(grpc.ServiceRegistrar)
	// Counts reports whether it keeps what it is sent. If not, Envoys are spared the counting.
	Counts() bool
	// RefusedNames is told of SNIs that nobody serves, which Envoy does not tell from other failures.
	RefusedNames(n int64)
	// Departed is told the instance of an Envoy that has said goodbye.
	Departed(instance string)
}

// A Server serves delta ADS to any number of Envoys.
type Server struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer

	ServerConfig
	metrics    *metrics
	coldTracer *coldTracer
	admitting  chan struct{}  // has a token for each Envoy whose turn it is
	tasks      sync.WaitGroup // the goroutines that outlive their stream's handler for a moment
	tickets    atomic.Pointer[tickets]
	drained    chan struct{} // closed once [Server.Drain] has sent off every Envoy

	mu          sync.Mutex
	conns       map[*conn]struct{}
	draining    bool
	refusal     *model.Rejection // the latest
	lastRefusal time.Time        // that was logged
	failover    failover
}

// NewServer returns a server with no Envoys.
func NewServer(c ServerConfig) *Server {
	s := &Server{
		ServerConfig: c,
		coldTracer:   newColdTracer(c),
		admitting:    make(chan struct{}, admissions),
		drained:      make(chan struct{}),
		conns:        make(map[*conn]struct{}),
	}
	s.tickets.Store(&tickets{replaced: make(chan struct{})})
	s.metrics = newMetrics(c.Meter, s.List)
	return s
}

// Serve serves Envoys on l until ctx ends, and then returns nil. The responses hold
// private keys, so l and creds must let in only Envoys.
func (s *Server) Serve(ctx context.Context, l net.Listener, creds credentials.TransportCredentials) error {
	server := grpc.NewServer(
		grpc.Creds(wireCredentials{creds}),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: render.PingInterval / 2, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: render.PingInterval, Timeout: 5 * render.PingInterval}),
		grpc.WaitForHandlers(true),
	)
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(server, s)
	endpointv3.RegisterEndpointDiscoveryServiceServer(server, lifelines{server: s})
	if s.Challenges != nil {
		authv3.RegisterAuthorizationServer(server, s.Challenges)
	}
	if s.Traffic != nil {
		s.Traffic.Register(server)
	}
	defer s.tasks.Wait()
	defer server.Stop()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.tasks.Go(func() { s.failOver(ctx) })
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(l); ctx.Err() == nil {
		return fmt.Errorf("serve xDS: %w", err)
	}
	return nil
}

// DeltaAggregatedResources serves one Envoy.
func (s *Server) DeltaAggregatedResources(rpc discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	defer wireOf(rpc.Context()).retired.Store(true)
	if !wake.Closed(s.Ready) {
		return errLoading
	}
	first, err := rpc.Recv()
	if err != nil {
		return err
	}
	id := textutil.Scrub(first.GetNode().GetId())
	settings, err := admit(first.GetNode())
	if err != nil {
		s.logRefusal(id, err)
		return status.Error(codes.FailedPrecondition, err.Error())
	}

	if s.Traffic == nil || !s.Traffic.Counts() {
		settings.UsageInterval = 0
	} else if settings.UsageInterval == 0 {
		s.Log.Warn("an Envoy's traffic is not counted; restart it with a new bootstrap", "envoy", id)
	}
	c := s.newConn(id, rpc, settings)
	c.version, c.tlsEnd = versionOf(first.GetNode()), peerExpiry(rpc.Context())
	if err := s.join(c); err != nil {
		return err
	}
	defer s.leave(c)

	c.log.Info("Envoy connected")
	config := delta.Config{Settings: settings, Limits: delta.DefaultLimits, Instance: newInstance()}
	if settings.Preload > 0 && !reconnects(first) {
		ctx, cancel := context.WithTimeout(c.ctx, hottestTimeout)
		config.Preload = s.FleetHottest(ctx, settings.Preload)
		cancel()
	}
	err = c.serve(first, config)
	c.log.Info("Envoy disconnected", "reason", err)
	return err
}

// reconnects reports whether a stream's first request is from an Envoy that has been served before.
func reconnects(first *delta.Request) bool { return len(first.GetInitialResourceVersions()) > 0 }

// join adds c to the connected Envoys, or says why it is to try another server.
func (s *Server) join(c *conn) error {
	isolation := s.Isolation()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draining {
		return errStopping
	}
	s.failover.observe(isolation, c.began)
	if c.movable && !s.failover.admits(c.id, c.began) {
		return errIsolated
	}
	s.conns[c] = struct{}{}
	return nil
}

// leave undoes join.
func (s *Server) leave(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
	close(c.gone)
}

// count takes what a stream has done since it last said.
func (s *Server) count(ctx context.Context, t delta.Tally) {
	s.metrics.count(ctx, t)
	if n := t[delta.UnknownSNIs]; n > 0 && s.Traffic != nil {
		s.Traffic.RefusedNames(n)
	}
}

// peerExpiry returns the end of the certificate that a stream's client has shown, or nil.
func peerExpiry(ctx context.Context) *timestamppb.Timestamp {
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok && len(info.State.PeerCertificates) > 0 {
			return timestamppb.New(info.State.PeerCertificates[0].NotAfter)
		}
	}
	return nil
}

// versionOf returns that of an Envoy, or "" for any other node.
func versionOf(node *corev3.Node) string {
	v := node.GetUserAgentBuildVersion().GetVersion()
	if node.GetUserAgentName() != "envoy" || v == nil {
		return ""
	}
	return fmt.Sprintf("%d.%d.%d", v.GetMajorNumber(), v.GetMinorNumber(), v.GetPatch())
}

// admit returns a node's settings, or why it cannot be served.
func admit(node *corev3.Node) (render.Settings, error) {
	if v := node.GetUserAgentBuildVersion().GetVersion(); node.GetUserAgentName() == "envoy" && v != nil {
		if v.GetMajorNumber() < 1 || v.GetMajorNumber() == 1 && v.GetMinorNumber() < minMinor {
			return render.Settings{}, fmt.Errorf(
				"this is Envoy %s, and Shingle needs 1.%d or later: older ones fail requests that load a host, and never unsubscribe",
				versionOf(node), minMinor)
		}
	}
	settings, err := render.ParseSettings(node.GetMetadata())
	if err != nil {
		return settings, fmt.Errorf("node metadata: %w; `shingle envoy bootstrap` prints a bootstrap that works", err)
	}
	return settings, nil
}

func (s *Server) logRefusal(id string, err error) {
	s.mu.Lock()
	s.refusal = &model.Rejection{Envoy: id, Reason: textutil.Scrub(err.Error()), UnixMilli: time.Now().UnixMilli()}
	due := time.Since(s.lastRefusal) > refusalLogInterval
	if due {
		s.lastRefusal = time.Now()
	}
	s.mu.Unlock()
	if due {
		s.Log.Warn("refused an Envoy", "envoy", id, "reason", err)
	}
}

// Refusal returns why an Envoy has just been turned away, or nil if none has.
func (s *Server) Refusal() *model.Rejection {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(time.UnixMilli(s.refusal.GetUnixMilli())) > refusalMemory {
		return nil
	}
	return s.refusal
}
