package node

import (
	"context"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/router"
	"github.com/shingle-proxy/shingle/shard"
)

// A waitTarget is what a change has to reach in one process: its Envoys, and its shard's copy
// if it has one. Envoy holds no challenge, so an Envoy that lags holds up no certificate.
type waitTarget struct {
	*ondemand.Server
	router *router.Router
	shard  *shard.Shard // nil in a lone router
}

func (a waitTarget) Wait(ctx context.Context, change model.Change) (instances []string, err error) {
	if change.Key.Kind == model.KindChallenges {
		if a.Source.Sync(ctx, change.Position) != nil {
			return nil, new(model.LagError)
		}
		return nil, nil
	}
	instances, err = a.Server.Wait(ctx, change)
	// Routers pass over a copy that lags, but turn to it if the other replica goes.
	if err == nil && a.shard != nil && a.shard.Holds(change.Key.Partition()) && a.shard.Await(ctx, change.Position) != nil {
		return nil, new(model.LagError)
	}
	return instances, err
}

func (a waitTarget) Unsurveyed() []string { return a.router.Unsurveyed() }
