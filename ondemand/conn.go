package ondemand

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/liveness"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

const (
	// requestBuffer is how far reading may run ahead of answering.
	requestBuffer = 64
	// sendTimeout is how long an Envoy may refuse to read before it is dropped.
	// Until then it holds up only its own loop, and changes merge in its watcher.
	sendTimeout = 30 * time.Second
	// The shards get this long to catch up with a reconnected Envoy before the names that do
	// not need the slow ones go ahead. It doubles each time, in case they are all only busy.
	minPatience = time.Second
	maxPatience = 16 * time.Second
)

// A conn connects a [delta.Stream] to gRPC, the source and the clock.
type conn struct {
	id      string
	version string
	tlsEnd  *timestamppb.Timestamp
	movable bool
	began   time.Time
	wire    *wire
	ctx     context.Context
	end     context.CancelCauseFunc // ends the stream, and gives Envoy the reason
	names   atomic.Int32            // how many it holds or has asked for
	spent   atomic.Int64            // of its budget
	budget  int64
	rpc     discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer
	server  *Server
	log     *slog.Logger

	instance           atomic.Int64  // see [delta.Stream.Instance]
	listed, introduced chan struct{} // closed once the stream is
	gone               chan struct{} // closed once the server has let go of the conn

	full       sync.Once      // logs it
	colds      colds          // belongs to run
	catchingUp model.Position // likewise
	work       liveness.Work

	requests  chan *delta.Request
	waits     chan *wait
	inquiries chan inquiry
}

func (s *Server) newConn(id string, rpc discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer, settings render.Settings) *conn {
	ctx, end := context.WithCancelCause(rpc.Context())
	return &conn{
		movable:    settings.Movable,
		began:      time.Now(),
		wire:       wireOf(rpc.Context()),
		budget:     settings.Budget,
		ctx:        ctx,
		end:        end,
		id:         id,
		rpc:        rpc,
		server:     s,
		log:        s.Log.With("envoy", id),
		colds:      colds{envoy: id, metrics: s.metrics, tracer: s.coldTracer},
		listed:     make(chan struct{}),
		introduced: make(chan struct{}),
		gone:       make(chan struct{}),
		requests:   make(chan *delta.Request, requestBuffer),
		waits:      make(chan *wait),
		inquiries:  make(chan inquiry),
	}
}

// serve runs the stream until either side ends it. Reading and writing have their own
// goroutines, as only returning from the handler unblocks them.
func (c *conn) serve(first *delta.Request, config delta.Config) error {
	ctx, end := c.ctx, c.end
	defer end(nil)
	stuck := time.AfterFunc(sendTimeout, func() {
		end(status.Errorf(codes.ResourceExhausted, "Envoy has not read its stream for %v", sendTimeout))
	})
	defer stuck.Stop()

	c.requests <- first
	c.server.tasks.Go(func() { end(c.read(ctx)) })
	c.server.tasks.Go(func() { end(c.run(ctx, config, reconnects(first), stuck)) })
	<-ctx.Done()
	if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (c *conn) read(ctx context.Context) error {
	for {
		req, err := c.rpc.Recv()
		if err != nil {
			return err
		}
		select {
		case c.requests <- req:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// run owns the stream. It arms stuck while it is sending.
func (c *conn) run(ctx context.Context, config delta.Config, takesTurn bool, stuck *time.Timer) error {
	watcher := c.server.Source.NewWatcher()
	config.Catalog = watcher
	stream := delta.NewStream(config)
	defer stream.Close()
	timer := time.NewTimer(sendTimeout)
	defer timer.Stop()
	defer c.work.End()

	if takesTurn {
		c.server.tasks.Go(func() { c.takeTurn(ctx) })
	} else {
		stream.Admit()
	}
	tickets := c.server.tickets.Load()
	stream.SetTickets(tickets.secret)

	var waits []*wait
	for {
		c.work.End()
		select {
		case req := <-c.requests:
			c.work.Begin()
			if err := c.receive(ctx, stream, req); err != nil {
				return err
			}
		case <-watcher.Wake():
			c.work.Begin()
			watcher.Changes().Tell(stream)
		case <-tickets.replaced:
			tickets = c.server.tickets.Load()
			stream.SetTickets(tickets.secret)
		case w := <-c.waits:
			c.work.Begin()
			watcher.Changes().Tell(stream)
			w.barrier = stream.Barrier(w.changed, w.fed.Tables, w.fed.Names[watcher]...)
			waits = append(waits, w)
		case q := <-c.inquiries:
			c.work.Begin()
			q.ask(stream)
			close(q.answered)
		case <-timer.C:
		case <-ctx.Done():
			return ctx.Err()
		}

		c.work.Begin()
		c.follow(ctx, stream)
		responses := stream.Flush(time.Now())
		c.work.End() // sending waits for Envoy
		stuck.Reset(sendTimeout)
		c.colds.sending(responses, time.Now())
		for _, response := range responses {
			if err := c.rpc.Send(response); err != nil {
				return err
			}
		}
		stuck.Stop()
		c.work.Begin()
		for _, outcome := range stream.Outcomes() {
			c.report(outcome)
		}
		c.server.count(ctx, stream.TakeTally())
		c.spent.Store(stream.Spent())
		c.names.Store(int32(stream.Names()))
		waits = slices.DeleteFunc(waits, (*wait).finished)
		if deadline, ok := stream.Deadline(); ok {
			timer.Reset(time.Until(deadline))
		} else {
			timer.Stop()
		}
	}
}

// receive gives the stream req and the requests that are waiting behind it.
func (c *conn) receive(ctx context.Context, stream *delta.Stream, req *delta.Request) error {
	now := time.Now()
	for waiting := len(c.requests); ; waiting-- {
		if req.GetErrorDetail() != nil {
			c.logRejection(req)
			c.server.metrics.noteNACK(ctx, stream.Subject(req))
		}
		c.colds.received(ctx, req, now)
		if err := stream.Receive(req, now); err != nil {
			return status.Error(codes.ResourceExhausted, err.Error())
		}
		if waiting == 0 {
			break
		}
		req = <-c.requests
	}
	return nil
}

// follow does what is due as the stream learns what its Envoy holds.
func (c *conn) follow(ctx context.Context, stream *delta.Stream) {
	if instance := stream.Instance(); instance != c.instance.Load() {
		c.instance.Store(instance)
		c.server.Attendance.Arrived(c.describe())
	}
	if stream.Listed() && !wake.Closed(c.listed) {
		close(c.listed)
	}
	if stream.Introduced() && !wake.Closed(c.introduced) {
		close(c.introduced)
	}
	// The source can catch up only on the names that are watched.
	if p := stream.Inherited(); stream.Introduced() && p != c.catchingUp {
		c.catchingUp = p
		c.server.tasks.Go(func() { c.catchUp(ctx, p) })
	}
	if stream.Full() {
		c.full.Do(func() {
			c.log.Error("Envoy holds as many names as it may; it is refused new ones until some are evicted")
		})
	}
}

// catchUp tells the stream how much of the source has reached p, until all of it has.
func (c *conn) catchUp(ctx context.Context, p model.Position) {
	for patience := minPatience; ; patience = min(2*patience, maxPatience) {
		behind := c.server.Source.CatchUp(ctx, p, patience)
		if !c.inquire(ctx, func(stream *delta.Stream) { stream.CaughtUp(p, behind) }) || behind.Len() == 0 {
			return
		}
	}
}

// logRejection leaves what belongs to a record to be logged once it has been traced.
func (c *conn) logRejection(req *delta.Request) {
	switch t := req.GetTypeUrl(); t {
	case render.ListenerType, render.ScopeType:
		c.log.Error("Envoy rejected a response", "type", t, "reason", delta.RejectionReason(req))
	case render.TableType, render.HostType, render.SecretType, render.ClusterType:
		c.log.Debug("Envoy rejected a response", "type", t)
	}
}

func (c *conn) report(f delta.Outcome) {
	var rejection *model.Rejection
	if f.Reason != "" {
		rejection = &model.Rejection{Envoy: c.id, Reason: f.Reason, UnixMilli: time.Now().UnixMilli()}
		c.log.Error("Envoy rejected a record", "key", f.Version.Key.String(), "version", f.Version.Number, "reason", f.Reason)
		c.server.metrics.noteRejection(c.ctx, c.id, f)
	}
	c.server.Report(model.NewVerdict(f.Version, rejection))
}
