package shard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/shard/fleet"
)

const (
	// maxAnswerBytes is where a run of answers is split, so that the router goes on
	// hearing from a shard that has a great many to send.
	maxAnswerBytes = 256 << 10
	// What one router can make a shard remember.
	maxSubscriptions = 4_000_000
	maxSyncs         = 10_000
	// replyMargin is how much sooner than a wait a router gives up, so that its account
	// of who lags arrives in time.
	replyMargin = 100 * time.Millisecond
)

// A routerLink is the shard's end of a link.
type routerLink struct {
	server            *Server
	shard             *Shard
	fleet             *fleet.Registry
	verdicts          *verdicts
	session           *Session
	tracer            trace.Tracer
	reads             *reads
	end               link.End[link.Down, link.Up]
	tasks             *sync.WaitGroup
	report            atomic.Pointer[shinglev1.Router]
	health            atomic.Pointer[model.Health]
	syncs, hotQueries atomic.Int32  // under way
	wake              chan struct{} // pending has something
	gone              chan struct{} // closed once the server has let go of the link

	mu       sync.Mutex
	pending  *link.Down
	barriers map[uint64]chan *link.BarrierResult
	lastID   uint64
}

func newRouterLink(s *Server, end link.End[link.Down, link.Up]) *routerLink {
	return &routerLink{
		server:   s,
		shard:    s.shard,
		fleet:    s.fleet,
		verdicts: s.verdicts,
		session:  s.shard.NewSession(),
		tracer:   s.Tracer,
		reads:    newReads(s.Tracer),
		end:      end,
		tasks:    &s.tasks,
		wake:     make(chan struct{}, 1),
		gone:     make(chan struct{}),
		pending:  new(link.Down),
		barriers: make(map[uint64]chan *link.BarrierResult),
	}
}

func (s *Server) linkCount() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.links)
}

// serve runs the link until either side ends it. Reading and writing have their own
// goroutines, as only returning from a gRPC handler unblocks them.
func (l *routerLink) serve(ctx context.Context) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	silence := time.AfterFunc(link.MaxSilence, func() { end(errors.New("the router has gone silent")) })
	defer silence.Stop()
	l.tasks.Go(func() { end(l.read(ctx, silence)) })
	l.tasks.Go(func() { end(l.write(ctx)) })
	<-ctx.Done()
	return context.Cause(ctx)
}

func (l *routerLink) read(ctx context.Context, silence *time.Timer) error {
	subscribed := make(map[model.Key]struct{})
	defer func() {
		for key := range subscribed {
			l.session.Unsubscribe(key)
		}
	}()
	for {
		up, err := l.end.Recv()
		if err != nil {
			return err
		}
		silence.Reset(link.MaxSilence)
		for _, text := range up.GetUnsubscribe() {
			key, _ := model.ParseKey(text)
			delete(subscribed, key)
			l.session.Unsubscribe(key)
		}
		for _, text := range up.GetSubscribe() {
			key, _ := model.ParseKey(text)
			subscribed[key] = struct{}{}
			l.reads.asked(key)
			l.session.Subscribe(key)
		}
		for _, request := range up.GetSyncs() {
			if l.syncs.Load() < maxSyncs { // otherwise it times out, and the router asks again
				l.syncs.Add(1)
				l.tasks.Go(func() { l.sync(ctx, request) })
			}
		}
		for _, query := range up.GetHotQueries() {
			if l.hotQueries.Load() < maxHotQueries { // otherwise it times out, and that Envoy starts cold
				l.hotQueries.Add(1)
				l.tasks.Go(func() { l.answerHot(ctx, query) })
			}
		}
		l.server.requestSurveys(up.GetUnsurveyed())
		l.verdicts.add(up.GetVerdicts())
		if up.GetReport() != nil {
			l.health.Store(up.GetHealth())
			l.report.Store(up.GetReport())
		}
		l.fleet.Receive(l.report.Load(), up)
		for _, result := range up.GetBarrierResults() {
			l.passOn(result)
		}
		for _, t := range up.GetTraces() {
			l.reads.claim(ctx, t)
		}
		if up.GetGoodbye() {
			return errors.New("the router has said goodbye")
		}
		if len(subscribed) > maxSubscriptions {
			return fmt.Errorf("the router has more than %d subscriptions", maxSubscriptions)
		}
	}
}

func (l *routerLink) sync(ctx context.Context, request *link.Sync) {
	defer l.syncs.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(request.GetTimeoutMillis())*time.Millisecond)
	defer cancel()
	_, span := telemetry.Join(ctx, l.tracer, request.GetTraceparent(), "catch up")
	err := l.shard.Await(ctx, request.GetPosition().Model())
	telemetry.End(span, err)
	if err == nil {
		l.queue(func(down *link.Down) { down.Synced = append(down.Synced, request.GetId()) })
	}
}

func (l *routerLink) queue(add func(*link.Down)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	add(l.pending)
	wake.Signal(l.wake)
}

func (l *routerLink) write(ctx context.Context) error {
	beat := time.NewTicker(link.Heartbeat)
	defer beat.Stop()
	var status status
	var tickets *link.Tickets
	for tell := true; ; {
		// The reply to a sync promises that every answer up to its position has been sent. So
		// the replies are taken before the session is drained, and sent after its answers.
		l.mu.Lock()
		last := l.pending
		l.pending = new(link.Down)
		l.mu.Unlock()

		down := new(link.Down)
		if tell || len(last.GetSynced()) > 0 { // a sync speaks only for the partitions that are loaded
			next := l.shard.status()
			if next.roster != status.roster {
				down.Roster = next.roster
			}
			status, down.Status = next, l.shard.describe(next)
			down.Status.RouterCount = int32(l.server.linkCount())
		}
		if next := l.server.tickets.Load(); next != tickets {
			tickets, down.Tickets = next, next
		}
		size := 0
		for found, known := range l.session.Drain() {
			l.reads.answered(found, known)
			answer := link.NewAnswer(found) // with no position, it says "cannot tell"
			down.Answers = append(down.Answers, answer)
			size += proto.Size(answer)
			if size > maxAnswerBytes {
				if err := l.end.Send(down); err != nil {
					return err
				}
				down, size = new(link.Down), 0
			}
		}
		down.Synced, down.Barriers, down.HotNames = last.GetSynced(), last.GetBarriers(), last.GetHotNames()
		if err := l.end.Send(down); err != nil {
			return err
		}

		tell = false
		select {
		case <-l.session.Wake():
		case <-l.wake:
		case <-status.changed:
			tell = true
		case <-beat.C:
			tell = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Shard) describe(status status) *link.Status {
	described := &link.Status{
		Id:        s.id,
		Loaded:    status.loaded.Bytes(),
		Following: status.following,
		Leaving:   status.leaving,
		Position:  link.NewPosition(status.complete),
	}
	if !status.following {
		described.Ahead = s.aheadOf(status.complete)
	}
	s.unreadable.describe(described)
	return described
}

// aheadOf returns the positions of the loaded partitions that are past one.
func (s *Shard) aheadOf(least model.Position) map[uint32]*link.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	ahead := make(map[uint32]*link.Position)
	for p := range s.loaded.All() {
		if least.Before(s.positions[p]) {
			ahead[uint32(p)] = link.NewPosition(s.positions[p])
		}
	}
	return ahead
}

// barrier asks the router whether its Envoys have a change, and waits for the answer. It
// returns the instances of the router and of those Envoys.
func (l *routerLink) barrier(ctx context.Context, change model.Change) (instances []string, err error) {
	ctx, span := telemetry.Child(ctx, "ask router", trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(telemetry.Router.String(l.report.Load().GetId())))
	defer func() { telemetry.End(span, err) }()
	result, err := l.ask(ctx, &link.Barrier{ChangeToken: change.Token(), Traceparent: telemetry.Traceparent(ctx)})
	router := l.report.Load()
	switch {
	case errors.Is(err, model.ErrDisconnected):
		return nil, err
	case result.GetPassed():
		return append(result.GetEnvoyInstances(), router.GetInstance()), nil
	case err == nil && (len(result.GetEnvoys()) > 0 || result.UnreadableAt != nil):
		return nil, result.Err()
	}
	// The router itself has not answered or has not caught up, so none of its Envoys has.
	lag := new(model.LagError)
	if router != nil {
		lag.Routers = []string{router.GetId()}
	}
	for _, envoy := range router.GetEnvoys() {
		lag.Envoys = append(lag.Envoys, envoy.GetId())
	}
	return nil, lag
}

// ask sends a barrier, to which it gives an id and a timeout, and returns its result. It
// fails with [model.ErrDisconnected], or as ctx ends.
func (l *routerLink) ask(ctx context.Context, barrier *link.Barrier) (*link.BarrierResult, error) {
	timeout := time.Hour
	if deadline, ok := ctx.Deadline(); ok {
		timeout = time.Until(deadline)
		timeout -= min(replyMargin, timeout/4)
	}
	answer := make(chan *link.BarrierResult, 1)
	l.queue(func(down *link.Down) {
		l.lastID++
		barrier.Id, barrier.TimeoutMillis, l.barriers[l.lastID] = l.lastID, timeout.Milliseconds(), answer
		down.Barriers = append(down.Barriers, barrier)
	})
	defer l.passOn(&link.BarrierResult{Id: barrier.GetId()}) // to forget it

	select {
	case result := <-answer:
		return result, nil
	case <-l.gone:
		return nil, model.ErrDisconnected
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *routerLink) passOn(result *link.BarrierResult) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if answer := l.barriers[result.GetId()]; answer != nil {
		delete(l.barriers, result.GetId())
		answer <- result
	}
}
