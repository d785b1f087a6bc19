package ondemand

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// workerGrace covers the time between Envoy's acknowledgement, which comes from its main
// thread, and its workers switching over.
const workerGrace = 10 * time.Millisecond

// Wait returns once every connected Envoy has applied a change, or does not hold the
// names that it touches and would get it on asking. It returns their instances. It fails
// with a [*model.RejectedError], or if ctx ends first, a [*model.LagError].
func (s *Server) Wait(ctx context.Context, change model.Change) (instances []string, err error) {
	for {
		conns, err := s.waitOnce(ctx, change)
		if errors.Is(err, model.ErrDisconnected) {
			continue
		}
		for _, c := range conns {
			if instance := c.presentInstance(); instance != "" {
				instances = append(instances, instance)
			}
		}
		return instances, err
	}
}

// waitOnce returns the Envoys that have the change. It fails with [model.ErrDisconnected]
// if one comes or goes at a moment that leaves that in doubt.
func (s *Server) waitOnce(ctx context.Context, change model.Change) ([]*conn, error) {
	conns := s.connected()
	// Only once they have said what they hold can the source tell what the change feeds.
	if err := model.WaitAll(conns, func(c *conn) error { return c.awaitIntroduction(ctx) }); err != nil {
		return nil, err
	}
	syncing, span := telemetry.Child(ctx, "sync", trace.WithSpanKind(trace.SpanKindClient))
	err := s.Source.Sync(syncing, change.Position)
	telemetry.End(span, err)
	if err != nil {
		return nil, new(model.LagError)
	}
	if !s.connectedAre(conns) { // one that has come since may have been sent what the change replaces
		return nil, model.ErrDisconnected
	}
	fed := s.Source.FedBy(change.Key)
	if err := model.WaitAll(conns, func(c *conn) error { return c.await(ctx, change.Key, fed) }); err != nil {
		return nil, err
	}
	time.Sleep(workerGrace)
	return conns, nil
}

// connectedAre reports whether conns are all the connected Envoys.
func (s *Server) connectedAre(conns []*conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(conns) == len(s.conns) && !slices.ContainsFunc(conns, func(c *conn) bool {
		_, connected := s.conns[c]
		return !connected
	})
}

func (c *conn) awaitIntroduction(ctx context.Context) error {
	select {
	case <-c.introduced:
		return nil
	case <-c.gone:
		return model.ErrDisconnected
	case <-ctx.Done():
		return &model.LagError{Envoys: []string{c.id}}
	}
}

// A wait is a call of await, as the connection's loop sees it.
type wait struct {
	changed   model.Key
	fed       Fed
	abandoned <-chan struct{}
	rejected  chan *model.RejectedError // receives once: nil if Envoy has the change
	barrier   *delta.Barrier
}

// await waits for Envoy to catch up on what a changed record feeds.
func (c *conn) await(ctx context.Context, changed model.Key, fed Fed) (err error) {
	if len(fed.Names) > 0 || len(fed.Tables) > 0 {
		_, span := telemetry.Child(ctx, "await ACK", trace.WithAttributes(telemetry.Envoy.String(c.id)))
		defer func() { telemetry.End(span, err) }()
	}
	w := &wait{changed: changed, fed: fed, abandoned: ctx.Done(), rejected: make(chan *model.RejectedError, 1)}
	for submit := c.waits; ; submit = nil {
		select {
		case submit <- w:
		case rejected := <-w.rejected:
			if rejected != nil {
				rejected.Envoy = c.id
				return rejected
			}
			return nil
		case <-c.gone:
			return model.ErrDisconnected
		case <-ctx.Done():
			return &model.LagError{Envoys: []string{c.id}}
		}
	}
}

// finished tells the waiter if its barrier has been passed, and reports whether the
// wait is over, for that reason or because it gave up.
func (w *wait) finished() bool {
	select {
	case <-w.abandoned:
		return true
	default:
	}
	passed, rejected := w.barrier.Passed()
	if passed {
		w.rejected <- rejected
	}
	return passed
}
