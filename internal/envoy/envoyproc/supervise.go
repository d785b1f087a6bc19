package envoyproc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	startTimeout = time.Minute
	// The wait before a restart doubles between these, until an Envoy has lasted for steady.
	minRestartDelay, maxRestartDelay = 100 * time.Millisecond, 10 * time.Second
	steady                           = time.Minute
	// hangProbes is how many probes in a row an Envoy that has hung fails.
	hangProbes = 6
)

// ErrHandover leaves Envoy serving, if it is the cause with which a [Supervisor]'s context ends.
var ErrHandover = errors.New("another program is taking over")

// A Supervisor keeps an Envoy that Shingle serves running.
type Supervisor struct {
	// Envoy needs no Log.
	Envoy Config
	// Lineage is nil if no Envoy is ever to take over from another.
	Lineage *Lineage
	// Health is its health port.
	Health netip.AddrPort
	// HangTimeout is how long that may be silent before Envoy is replaced. Zero is for ever.
	HangTimeout time.Duration
	// DrainTimeout is how long its last requests get when it is to stop.
	DrainTimeout time.Duration
	// LastStats, if set, is given its counters and gauges after that.
	LastStats func(context.Context, map[string]float64) error
	Log       *slog.Logger
}

// Run runs Envoy until ctx ends, and then drains and stops it. It calls ready the first time
// that Envoy serves. Until then a failure is an error, and afterwards it starts another.
//
// If the first cannot take over from one that the lineage has, that one goes on, and ready is
// told why.
func (s Supervisor) Run(ctx context.Context, ready func(takeover error) error) error {
	envoy, takeover := s.start(ctx)
	if takeover != nil {
		envoy = s.Lineage.Current()
		if envoy == nil {
			return takeover
		}
		s.Log.Error("a new Envoy could not take over; the old one goes on", "error", takeover)
	}
	err := ready(takeover)
	if err != nil {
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
	// An Envoy passes on only what it has counted since its last flush, so that one must have reached this program.
	if old := s.Lineage.Current(); old != nil {
		if err := awaitReport(ctx, old.admin); err != nil {
			s.Log.Warn("replacing Envoy before its latest traffic is counted", "error", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	s.Envoy.Log = LogTo(s.Log)
	envoy, err := s.Lineage.start(ctx, s.Envoy, func(p *Process) error { return p.WaitServing(ctx, s.Health) })
	if err == nil {
		s.Log.Info("Envoy is serving", "pid", envoy.PID())
	}
	return envoy, err
}

// startServing starts an Envoy, and stops it again unless serving succeeds.
func startServing(ctx context.Context, cfg Config, serving func(*Process) error) (*Process, error) {
	envoy, err := Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	if err := serving(envoy); err != nil {
		envoy.Stop()
		return nil, err
	}
	return envoy, nil
}

// awaitTrouble returns why envoy no longer serves, or nil when ctx ends.
func (s Supervisor) awaitTrouble(ctx context.Context, envoy *Process) error {
	var probes <-chan time.Time
	if s.HangTimeout > 0 {
		probes = time.Tick(s.HangTimeout / hangProbes)
	}
	for failed := 0; ; {
		select {
		case <-envoy.Done():
			return envoy.Err()
		case <-ctx.Done():
			return nil
		case <-probes:
		}
		err := Probe{Health: s.Health}.Live(ctx)
		failed++
		if err == nil || ctx.Err() != nil {
			failed = 0
		} else if failed == hangProbes {
			envoy.Stop()
			return fmt.Errorf("it has hung: %w", err)
		}
	}
}

// watch returns when envoy has ended or is handed over, with an error unless that was because ctx ended.
func (s Supervisor) watch(ctx context.Context, envoy *Process) error {
	if err := s.awaitTrouble(ctx, envoy); err != nil || errors.Is(context.Cause(ctx), ErrHandover) {
		return err
	}
	defer envoy.Stop()
	defer s.takeLastStats(context.WithoutCancel(ctx), envoy)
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
