package main

import (
	"context"
	"sync"

	"github.com/shingle-proxy/shingle/internal/harness"
)

const tables = 16

// An edge is a place where an Envoy runs. What it has served outlasts a restart.
type edge struct {
	id, xds string

	// open is held for reading by each visit, and for writing while Envoy is down.
	open  sync.RWMutex
	envoy *harness.Envoy

	versions versions
	// coldVisited is how many of the cold names have been visited here.
	coldVisited int
}

// startEnvoy gives Envoy one worker. Several take up a change one after another, so a
// visitor could see the new version and then the old with nothing amiss.
func (r *rig) startEnvoy(ctx context.Context, e *edge) error {
	envoy, err := harness.StartEnvoy(ctx, harness.EnvoyConfig{
		Binary: r.envoy, Shingle: r.shingle, Dir: r.path("envoy-" + e.id), NodeID: e.id, XDS: e.xds, Workers: 1, Tables: tables,
	})
	if err != nil {
		return err
	}
	e.envoy = envoy
	r.children.add("envoy-"+e.id, &envoy.Log, envoy.Stop)
	return envoy.WaitReady(ctx)
}

func (r *rig) restartEnvoy(e *edge) step {
	return func(ctx context.Context) error {
		e.open.Lock()
		defer e.open.Unlock()
		r.say("restarting the %s Envoy", e.id)
		e.envoy.Stop()
		return r.startEnvoy(ctx, e)
	}
}
