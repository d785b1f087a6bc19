package ondemand

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
)

const (
	// workerGrace covers the time between Envoy's acknowledgement, which comes from
	// its main thread, and its workers switching over.
	workerGrace = 10 * time.Millisecond
	// reconnectGrace is how long an Envoy that has lost its stream is still waited for.
	// It goes on serving what it has, and tries again within half of this.
	reconnectGrace = time.Second
)

// Wait returns once every connected Envoy has applied a change, or does not hold the
// names that it touches and would get it on asking. It fails with a
// [*model.RejectedError], or if ctx ends first, a [*model.LagError]. It also reports
// whether an Envoy left during the wait or just before, perhaps for another server.
func (s *Server) Wait(ctx context.Context, change model.Change) (left bool, err error) {
	since := time.Now().Add(-reconnectGrace)
	for err = model.ErrDisconnected; errors.Is(err, model.ErrDisconnected); {
		err = s.waitOnce(ctx, change)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastLoss.After(since), err
}

func (s *Server) waitOnce(ctx context.Context, change model.Change) error {
	conns, err := s.connections(ctx)
	if err != nil {
		return new(model.LagError)
	}
	// Only once they have said what they hold can the source tell what the change feeds.
	if err := model.WaitAll(conns, func(c *conn) error { return c.awaitIntroduction(ctx) }); err != nil {
		return err
	}
	syncing, span := telemetry.Child(ctx, "sync", trace.WithSpanKind(trace.SpanKindClient))
	err = s.Source.Sync(syncing, change.Position)
	if telemetry.End(span, err); err != nil {
		return new(model.LagError)
	}
	names := s.Source.FedBy(change.Key)
	if err := model.WaitAll(conns, func(c *conn) error { return c.await(ctx, change.Key, names) }); err != nil {
		return err
	}
	time.Sleep(workerGrace)
	return nil
}

// connections returns the connected Envoys, once any that were just lost have had time
// to come back.
func (s *Server) connections(ctx context.Context) ([]*conn, error) {
	s.mu.Lock()
	grace := time.Until(s.lastLoss.Add(reconnectGrace))
	s.mu.Unlock()
	select {
	case <-time.After(grace):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return s.connected(), nil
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
	names     map[Watcher][]hostname.Name
	abandoned <-chan struct{}
	rejected  chan *model.RejectedError // receives once: nil if Envoy has the change
	barrier   *Barrier
}

// await waits for Envoy to catch up on the names that a changed record feeds.
func (c *conn) await(ctx context.Context, changed model.Key, names map[Watcher][]hostname.Name) (err error) {
	if len(names) > 0 {
		_, span := telemetry.Child(ctx, "await ACK", trace.WithAttributes(telemetry.Envoy.String(c.id)))
		defer func() { telemetry.End(span, err) }()
	}
	w := &wait{changed: changed, names: names, abandoned: ctx.Done(), rejected: make(chan *model.RejectedError, 1)}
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
