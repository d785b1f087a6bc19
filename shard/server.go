package shard

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/shard/fleet"
)

// A Server serves a shard to routers. Every router has a link to every shard, so any
// shard can tell when a change has reached all Envoys.
type Server struct {
	link.UnimplementedShardServer
	// Tracer may be set before the server is used. If it is nil, routers' traces end at the link.
	Tracer trace.Tracer

	shard    *Shard
	fleet    *fleet.Registry
	verdicts *verdicts
	surveys  chan string
	tickets  atomic.Pointer[link.Tickets]
	tasks    sync.WaitGroup // the goroutines that outlive their link's handler for a moment

	mu    sync.Mutex
	links map[*routerLink]struct{}
}

// NewServer returns a server of s, which tells registry what its routers say of the fleet.
func NewServer(s *Shard, registry *fleet.Registry) *Server {
	return &Server{shard: s, fleet: registry, verdicts: newVerdicts(), surveys: make(chan string, maxSurveys), links: make(map[*routerLink]struct{})}
}

// Run does what routers need of the store until ctx ends: it stores their verdicts, surveys the
// wildcards that they ask for, and keeps the keys of session tickets.
func (s *Server) Run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { s.runSurveys(ctx) })
	group.Go(func() { s.keepTickets(ctx) })
	s.verdicts.store(ctx, s.shard.store, s.shard.log)
	group.Wait()
}

// Serve serves routers on l until ctx ends, and then returns nil. They are sent private
// keys, so creds must let in no others.
func (s *Server) Serve(ctx context.Context, l net.Listener, creds credentials.TransportCredentials) error {
	server := grpc.NewServer(grpc.Creds(creds), grpc.MaxRecvMsgSize(link.MaxMessage), grpc.WaitForHandlers(true))
	link.RegisterShardServer(server, s)
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(l); ctx.Err() == nil {
		return fmt.Errorf("serve routers: %w", err)
	}
	return nil
}

// Link serves one router over gRPC.
func (s *Server) Link(rpc link.Shard_LinkServer) error { return s.serve(rpc.Context(), rpc) }

// Connect returns a link for a router in this process, which lasts until ctx ends.
func (s *Server) Connect(ctx context.Context) link.End[link.Up, link.Down] {
	ctx, cancel := context.WithCancel(ctx)
	router, shard := link.Pipe(ctx)
	s.tasks.Go(func() {
		defer cancel()
		_ = s.serve(ctx, shard) // the router sees the link end
	})
	return router
}

// Close waits until nothing is using the shard. Every link must have been ended.
func (s *Server) Close() { s.tasks.Wait() }

func (s *Server) serve(ctx context.Context, end link.End[link.Down, link.Up]) error {
	l := newRouterLink(s, end)
	s.mu.Lock()
	s.links[l] = struct{}{}
	s.mu.Unlock()
	defer func() {
		s.fleet.Lost(l.report.Load())
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.links, l)
		close(l.gone)
	}()
	return l.serve(ctx)
}

func (s *Server) routerLinks() []*routerLink {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.links))
}

// Routers returns what each linked router last said of itself, in order of id.
func (s *Server) Routers() (routers []*shinglev1.Router) {
	for _, l := range s.routerLinks() {
		if report := l.report.Load(); report != nil {
			routers = append(routers, report)
		}
	}
	slices.SortFunc(routers, func(a, b *shinglev1.Router) int { return strings.Compare(a.GetId(), b.GetId()) })
	return routers
}

// Health returns what came with the linked routers' last reports. Some may be nil.
func (s *Server) Health() (health []*model.Health) {
	for _, l := range s.routerLinks() {
		health = append(health, l.health.Load())
	}
	return health
}

// Holding returns the Envoys that hold a name, by asking each linked router once.
func (s *Server) Holding(ctx context.Context, name hostname.Name) model.Holding {
	return model.AskAll(s.routerLinks(), func(l *routerLink) model.Holding {
		result, err := l.ask(ctx, &link.Barrier{Holding: name.String()})
		return model.Holding{Envoys: result.GetHolding(), Incomplete: err != nil || !result.GetPassed()}
	})
}
