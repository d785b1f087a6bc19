// Package admin serves the admin API, as gRPC and as REST, on one port.
//
// This package has the services. A request of either form becomes a call, whose parts are
// packages of their own: auth says who is calling and what they may do, request what is valid,
// and work runs the transactions. The store holds up what must be true between records.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"sync"

	"net/http"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/catalog"
	"github.com/shingle-proxy/shingle/internal/admin/eventfeed"
	"github.com/shingle-proxy/shingle/internal/admin/limit"
	"github.com/shingle-proxy/shingle/internal/admin/rest"
	"github.com/shingle-proxy/shingle/internal/admin/setuppage"
	"github.com/shingle-proxy/shingle/internal/admin/shape"
	"github.com/shingle-proxy/shingle/internal/admin/webhook"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
	"github.com/shingle-proxy/shingle/internal/util/resolver"
	"github.com/shingle-proxy/shingle/store"
)

// shutdownGrace is how long calls in progress get to finish.
const shutdownGrace = time.Second

// A Waiter tells when a change has taken effect.
type Waiter interface {
	// Wait returns nil once c has, a [*model.RejectedError] if an Envoy refuses
	// it, a [*model.UnreadableError], or a [*model.LagError] if ctx ends first.
	Wait(ctx context.Context, c model.Change) error
}

// Config is what the API works with.
type Config struct {
	Store   *store.Store
	Catalog *catalog.Catalog // of that store; the caller runs it
	Changes Waiter
	Cluster Cluster
	Origins origin.Policy
	// Resolver finds the addresses of webhooks' hosts.
	Resolver *resolver.Resolver
	// Duties returns the partitions whose webhooks this server delivers for. If it is nil, there are none.
	Duties func() model.PartitionSet
	// Countries says that Envoys have a database of those, so that policies may name them.
	Countries bool
	// Verifier is nil if the deployment does not check DNS.
	Verifier *ownership.Verifier
	Reserved ownership.Reserved
	// Quota has the deployment's limits for a tenant, where they are not [quota.Defaults].
	Quota *shinglev1.Quota
	// Space says how full etcd is. Without it, no room is kept for the operator.
	Space func(context.Context) (store.Space, error)
	// Retention says which deleted domains are kept. With its zero value, none is.
	Retention store.Retention
	// Ledger is nil if traffic figures are off.
	Ledger         *ledger.Ledger
	UsageRetention ledger.Retention
	// ACME is nil unless certificates are ordered by it.
	ACME  *issuing.ACME
	Setup setuppage.Settings
	// Console, if set, returns the handler of the paths beneath /console/, which is to call the API by way of dial.
	Console func(dial Dialer) http.Handler
	// Ready is closed once the shard can answer. Until then health checks fail,
	// though calls are served.
	Ready <-chan struct{}
	// Leaving, if set, is closed when the shard begins to hand over. From then on they fail
	// again, so that a load balancer sends new calls elsewhere.
	Leaving <-chan struct{}
	Log     *slog.Logger
	// Meter, Tracer, and Now, which is the clock of the rate limits and of cascades, may be nil.
	Meter  metric.Meter
	Tracer trace.Tracer
	Now    func() time.Time
}

type server struct {
	Config
	// running ends when the server starts to shut down.
	running    context.Context
	operators  auth.RecentOperators
	limiter    *limit.Limiter
	reserve    *limit.Reserve
	checks     limit.CheckPaces
	feed       *eventfeed.Feed
	sender     *webhook.Sender
	checkers   checkers
	usageLanes usageLanes
	observer   *observer
	refusals   metric.Int64Counter
}

func newServer(running context.Context, c Config) *server {
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Meter == nil {
		c.Meter = noop.Meter{}
	}
	return &server{
		Config: c, running: running, feed: eventfeed.New(c.Store), limiter: limit.New(c.Now, quota.Effective(c.Quota)),
		sender:  webhook.NewSender(&origin.Resolver{Policy: c.Origins, Lookup: c.Resolver.Addresses, Log: c.Log}),
		reserve: limit.NewReserve(c.Space, c.Now), checkers: newCheckers(), usageLanes: newUsageLanes(), observer: newObserver(c.Meter, c.Tracer),
		refusals: telemetry.Must(c.Meter.Int64Counter("shingle.admin.refusals",
			metric.WithDescription("Calls to the admin API that were refused for a quota, a rate limit, their size or a full etcd, by the error's `reason` and the `limit` that it names, if any."))),
	}
}

// Serve answers on l until ctx ends. It then gives calls in progress a second to
// finish, closes l and returns nil.
func Serve(ctx context.Context, l net.Listener, c Config) error {
	defer l.Close()
	s := newServer(ctx, c)
	conn := rest.NewConn(s.interceptUnary, s.interceptStream)
	register(conn)
	routes, err := s.restHandler(conn)
	if err != nil {
		return err
	}
	rpc := s.grpcServer()
	defer rpc.Stop()
	open := newPublicServer(rpc)
	defer open.Stop()
	web := s.httpServer(open, s.arrive(takeInRPC(rpc, conn)), routes)
	defer web.Close()
	defer s.deliver(ctx)()

	failed := make(chan error, 1)
	go func() { failed <- web.Serve(l) }()
	for ready, leaving := c.Ready, c.Leaving; ; {
		select {
		case <-ready:
			ready = nil
			open.health.Resume()
		case <-leaving:
			ready, leaving = nil, nil
			open.health.Shutdown()
		case err := <-failed:
			return fmt.Errorf("serve the admin API on %s: %w", l.Addr(), err)
		case <-ctx.Done():
			open.health.Shutdown()
			grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
			defer cancel()
			if errors.Is(web.Shutdown(grace), context.DeadlineExceeded) {
				c.Log.Debug("admin API cut off the calls still in progress")
			}
			return nil
		}
	}
}

// deliver starts to post events to webhooks, and returns a function that stops that.
func (s *server) deliver(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var delivering sync.WaitGroup
	if s.Duties != nil {
		delivering.Go(func() {
			webhook.Run(ctx, webhook.Config{Store: s.Store, Duties: s.Duties, Compose: s.compose, Sender: s.sender, Meter: s.Meter, Log: s.Log})
		})
	}
	return func() {
		cancel()
		delivering.Wait()
		s.sender.Close()
	}
}

func register(r grpc.ServiceRegistrar) {
	shinglev1.RegisterTenantServiceServer(r, tenantService{})
	shinglev1.RegisterSiteServiceServer(r, siteService{})
	shinglev1.RegisterDomainServiceServer(r, domainService{})
	shinglev1.RegisterSetupServiceServer(r, setupService{})
	shinglev1.RegisterRulesServiceServer(r, rulesService{})
	shinglev1.RegisterUsageServiceServer(r, usageService{})
	shinglev1.RegisterTokenServiceServer(r, tokenService{})
	shinglev1.RegisterChangeServiceServer(r, changeService{})
	shinglev1.RegisterEventServiceServer(r, eventService{})
	shinglev1.RegisterWebhookServiceServer(r, webhookService{})
	shinglev1.RegisterExplainServiceServer(r, explainService{})
	shinglev1.RegisterClusterServiceServer(r, clusterService{})
	shinglev1.RegisterIssuingServiceServer(r, issuingService{})
	shinglev1.RegisterTransferServiceServer(r, transferService{})
	shinglev1.RegisterApplyServiceServer(r, applyService{})
}

func (s *server) grpcServer() *grpc.Server {
	rpc := grpc.NewServer(
		grpc.MaxRecvMsgSize(shape.MaxBytes),
		grpc.UnaryInterceptor(s.interceptUnary),
		grpc.StreamInterceptor(s.interceptStream),
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
			return apierr.NoSuchMethod.Errorf("this server has no such method; it may be older than the client")
		}),
	)
	register(rpc)
	return rpc
}
