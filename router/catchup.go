package router

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// CatchUp is [Router.Sync], but leaves out any partition whose replica takes longer than
// patience. It reports whether none was left out, and current says whether a name's entry
// does without those that were.
func (r *Router) CatchUp(ctx context.Context, p model.Position, patience time.Duration) (current func(hostname.Name) bool, all bool) {
	var behind model.PartitionSet
	for range joinDepth {
		before := r.subscribed()
		behind = behind.Union(r.awaitFor(ctx, p, patience))
		r.drain()
		if r.subscribed() == before {
			break
		}
	}
	return func(name hostname.Name) bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return !slices.ContainsFunc(r.current(name).inputs, func(input *record) bool { return behind.Has(input.key.Partition()) })
	}, behind.Len() == 0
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
