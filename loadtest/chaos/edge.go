package main

import (
	"context"
	"sync"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const tables = 16

// An edge is a place where an Envoy runs. What it has served outlasts a restart.
type edge struct {
	id, xds string

	// open is held for reading by each visit, and for writing while Envoy is down.
	open      sync.RWMutex
	envoy     *harness.Envoy
	restarted bool // by a trial

	versions versions
	bill     *bill
	// coldVisited is how many of the cold names have been visited here.
	coldVisited int
}

func (e *edge) part() string { return "envoy-" + e.id }

func (r *rig) startEnvoy(ctx context.Context, e *edge) error {
	envoy, err := harness.StartEnvoy(ctx, harness.EnvoyConfig{
		Binary: r.envoy, Shingle: r.shingle, Dir: r.path(e.part()), NodeID: e.id, XDS: e.xds, Workers: r.workers, Tables: tables,
		Flags: []string{"--tls-dir", r.tlsDir("envoy"), "--usage-interval", usageInterval.String()},
	})
	if err != nil {
		return err
	}
	e.envoy, e.bill = envoy, &r.bill
	r.started(e.part(), envoy.PID(), &envoy.Log, envoy.Stop)
	return envoy.WaitReady(ctx)
}

func (r *rig) restartEnvoy(e *edge) step {
	return func(ctx context.Context) error {
		e.open.Lock()
		defer e.open.Unlock()
		r.say("restarting the %s Envoy", e.id)
		r.bill.doubt(e)
		e.envoy.Stop()
		return r.startEnvoy(ctx, e)
	}
}
