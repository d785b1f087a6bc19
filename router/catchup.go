package router

import (
	"context"
	"errors"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// CatchUp is [Router.Sync], but leaves out any partition whose replica takes longer than
// patience. It returns those.
func (r *Router) CatchUp(ctx context.Context, p model.Position, patience time.Duration) (behind model.PartitionSet) {
	for range joinDepth {
		before := r.subscribed()
		behind = behind.Union(r.awaitFor(ctx, p, patience))
		r.drain()
		if r.subscribed() == before {
			break
		}
	}
	return behind
}

// awaitFor returns the partitions that have not reached p within patience.
func (r *Router) awaitFor(ctx context.Context, p model.Position, patience time.Duration) model.PartitionSet {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := r.link.Await(ctx, p)
	if behind, ok := errors.AsType[*model.BehindError](err); ok {
		return behind.Partitions
	}
	if err != nil {
		return model.AllPartitions()
	}
	return model.PartitionSet{}
}
