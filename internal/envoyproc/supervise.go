package envoyproc

import (
	"context"
	"log/slog"
	"net/netip"
	"time"

	"github.com/shingle-proxy/shingle/internal/wake"
)

const (
	startTimeout = time.Minute
	// The wait before a restart doubles between these, until an Envoy has lasted for steady.
	minRestartDelay, maxRestartDelay = 100 * time.Millisecond, 10 * time.Second
	steady                           = time.Minute
)

// A Supervisor keeps an Envoy that Shingle serves running.
type Supervisor struct {
	Envoy Config
	// Health is its health port.
	Health netip.AddrPort
	// DrainTimeout is how long its last requests get when it is to stop.
	DrainTimeout time.Duration
	Log          *slog.Logger
}

// Run runs Envoy until ctx ends, and then drains and stops it. It calls ready the first time
// that Envoy serves. Until then a failure is an error, and afterwards it starts another.
func (s Supervisor) Run(ctx context.Context, ready func() error) error {
	envoy, err := s.start(ctx)
	if err != nil {
		return err
	}
	if err := ready(); err != nil {
		envoy.Stop()
		return err
	}
	for delay := minRestartDelay; ; delay = min(2*delay, maxRestartDelay) {
		if err == nil {
			began := time.Now()
			if err = s.watch(ctx, envoy); time.Since(began) > steady {
				delay = minRestartDelay
			}
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // An Envoy that fails as it is to stop needs no successor.
		}
		s.Log.Error("Envoy is down; starting another", "error", err, "in", delay)
		if !wake.Sleep(ctx, delay) {
			return nil
		}
		envoy, err = s.start(ctx)
	}
}

func (s Supervisor) start(ctx context.Context) (*Process, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	envoy, err := Start(ctx, s.Envoy)
	if err != nil {
		return nil, err
	}
	if err := envoy.WaitServing(ctx, s.Health); err != nil {
		envoy.Stop()
		return nil, err
	}
	s.Log.Info("Envoy is serving", "pid", envoy.PID())
	return envoy, nil
}

// watch returns when envoy has ended, with an error unless that was because ctx did.
func (s Supervisor) watch(ctx context.Context, envoy *Process) error {
	select {
	case <-envoy.Done():
		return envoy.Err()
	case <-ctx.Done():
	}
	defer envoy.Stop()
	if s.DrainTimeout > 0 {
		s.Log.Info("draining Envoy", "timeout", s.DrainTimeout)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.DrainTimeout)
		defer cancel()
		if err := envoy.Drain(ctx); err != nil {
			s.Log.Warn("stopping Envoy before it has drained", "reason", err)
		}
	}
	return nil
}
