package shard

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/shard/fleet"
)

// returnCheck is how often a wait looks whether a process that it lacks has come back.
const returnCheck = 50 * time.Millisecond

// Wait returns once every router and Envoy on record has a change. It fails with a
// [*model.RejectedError], a [*model.UnreadableError], or if ctx ends first, a
// [*model.LagError]. What the Envoys made of the change has then been stored, unless etcd
// is failing, so the next edit knows what it may fall back on.
func (s *Server) Wait(ctx context.Context, change model.Change) (err error) {
	ctx, span := telemetry.Child(ctx, "take effect", trace.WithAttributes(telemetry.Record.String(change.Key.String())))
	defer func() { telemetry.End(span, err) }()
	defer s.verdicts.await(ctx, change.Key)

	// The fleet is read from etcd while the routers are first asked, so that it costs the wait no time.
	reading, stop := context.WithCancel(ctx)
	defer stop()
	read := make(chan error, 1)
	go func() { read <- s.fleet.Read(reading) }()
	readErr := sync.OnceValue(func() error { return <-read })

	w := wait{server: s, change: change, passed: make(map[string]bool)}
	for {
		asked := time.Now()
		err := w.askRouters(ctx)
		if lag, ok := errors.AsType[*model.LagError](err); ok {
			return model.JoinLags(lag, w.absent())
		}
		switch {
		case errors.Is(err, model.ErrDisconnected): // a router has not answered, and may have others' Envoys
			continue
		case err != nil:
			return err
		case readErr() != nil && ctx.Err() == nil:
			return readErr()
		case readErr() == nil && len(w.lacking()) == 0:
			return nil
		case !w.awaitReturn(ctx, asked):
			return model.JoinLags(w.absent())
		}
	}
}

// A wait is the state of one call of [Server.Wait].
type wait struct {
	server *Server
	change model.Change

	mu     sync.Mutex
	passed map[string]bool // the instances of the routers and Envoys that have the change
}

// askRouters sends a barrier to every linked router.
func (w *wait) askRouters(ctx context.Context) error {
	return model.WaitAll(w.server.routerLinks(), func(l *routerLink) error {
		instances, err := l.barrier(ctx, w.change)
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, instance := range instances {
			w.passed[instance] = true
		}
		return err
	})
}

// lacking returns the processes that the wait has yet to hear from. A wait for an ACME challenge
// leaves out Envoys, which hold no challenges, and missing routers, as one of those would hold up
// every certificate.
func (w *wait) lacking() []fleet.Sighting {
	return slices.DeleteFunc(w.server.fleet.Except(w.passed), func(s fleet.Sighting) bool {
		return w.change.Key.Kind == model.KindChallenges && (s.Kind != model.RouterProcess || s.Missing)
	})
}

// awaitReturn waits until the routers are worth asking again: one of those that are lacking
// has been seen since they were asked, or none is lacking. It reports false if ctx ends first.
func (w *wait) awaitReturn(ctx context.Context, asked time.Time) bool {
	for wake.Sleep(ctx, returnCheck) {
		lacking := w.lacking()
		if len(lacking) == 0 || slices.ContainsFunc(lacking, func(s fleet.Sighting) bool { return s.Seen.After(asked) }) {
			return true
		}
	}
	return false
}

// absent names those that are lacking and that no link leads to. A router that is linked
// says for itself which of its Envoys lag.
func (w *wait) absent() *model.LagError {
	linked := make(map[string]bool)
	for _, router := range w.server.Routers() {
		linked[router.GetInstance()] = true
		for _, envoy := range router.GetEnvoys() {
			linked[envoy.GetInstance()] = true
		}
	}
	absent := new(model.LagError)
	for _, s := range w.lacking() {
		switch {
		case linked[s.Instance]:
		case s.Kind == model.RouterProcess:
			absent.Routers = append(absent.Routers, s.ID)
		default:
			absent.Envoys = append(absent.Envoys, s.ID)
		}
	}
	return absent
}
