package main

import (
	"context"
	"errors"
	"fmt"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// settle waits until every running shard sees a deployment with nothing left to do.
func (r *rig) settle(ctx context.Context) error {
	return poll(ctx, "the cluster to settle", func(ctx context.Context) error {
		for _, s := range r.running() {
			cluster, err := s.api.Load().GetCluster(ctx, new(shinglev1.GetClusterRequest))
			if err == nil {
				err = r.unsettled(cluster)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", s.id, err)
			}
		}
		return nil
	})
}

// unsettled returns a way in which c is not at rest, or nil.
func (r *rig) unsettled(c *shinglev1.Cluster) error {
	if err := harness.Unsettled(c, len(r.running())); err != nil {
		return err
	}
	for _, e := range r.edges() {
		if routers := routersOf(c, e); len(routers) != 1 {
			return fmt.Errorf("the %s Envoy is on the routers %q", e.id, routers)
		}
	}
	return nil
}

func routersOf(c *shinglev1.Cluster, e *edge) (ids []string) {
	for _, router := range c.GetRouters() {
		for _, envoy := range router.GetEnvoys() {
			if envoy.GetId() == e.id {
				ids = append(ids, router.GetId())
			}
		}
	}
	return ids
}

// target returns the shard that the direct Envoy is on, which is the worst one to lose.
func (r *rig) target(ctx context.Context) (target *shard, err error) {
	err = poll(ctx, "the direct Envoy to be on a shard", func(ctx context.Context) error {
		for _, target = range r.running() {
			cluster, err := target.api.Load().GetCluster(ctx, new(shinglev1.GetClusterRequest))
			if err != nil {
				return err
			}
			if routers := routersOf(cluster, &r.direct); len(routers) == 1 && routers[0] == target.id {
				return nil
			}
		}
		return errors.New("no shard says that it alone has it")
	})
	return target, err
}
