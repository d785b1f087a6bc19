package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// outage is how long a part stays down.
	outage = 3 * time.Second
	// stall outlasts the 5 seconds in which a silent shard is noticed.
	stall = 8 * time.Second
)

// roundShape gives each Envoy one worker. Several take up a change one after another, so a
// visitor could see the new version and then the old with nothing amiss. Its --drop-after is
// longer than a fault keeps a shard away, and short enough to wait for.
var roundShape = shape{etcdMembers: 3, maxShards: 6, zones: 2, workers: 1, counts: true, shardFlags: []string{"--drop-after", "15s"}}

// A fault breaks something, and then mends it.
type fault struct {
	name, title string
	members     int // how many shards it begins with
	inflict     func(*round, context.Context) error
}

// faults are run in this order, in which none needs fewer shards than the last left.
var faults = []fault{
	{"scale", "Scale 2 to 6 to 2", 2, (*round).scale},
	{"zone", "Lose a zone", 4, (*round).loseZone},
	{"rolling", "Rolling restart", 4, (*round).roll},
	{"kill", "SIGKILL a shard", 4, (*round).killShard},
	{"freeze", "SIGSTOP a shard", 4, (*round).freezeShard},
	{"etcd-leader", "Lose etcd's leader", 4, (*round).loseLeader},
	{"etcd-down", "etcd down, a shard restarts", 4, (*round).loseEtcd},
	{"shards-down", "Shards down, router and Envoy restart", 4, (*round).loseShards},
	{"database", "PostgreSQL down, a shard dies", 4, (*round).loseDatabase},
	{"etcd-empty", "etcd comes back empty", 4, (*round).emptyEtcd},
}

func faultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

func chooseFaults(list string) ([]fault, error) {
	names := split(list)
	for _, name := range names {
		if !slices.Contains(faultNames(), name) {
			return nil, fmt.Errorf("there is no fault %q; choose among %s", name, strings.Join(faultNames(), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !slices.Contains(names, f.name) }), nil
}

// scale keeps two of the new shards, one in each zone, and neither with the direct Envoy.
func (r *round) scale(ctx context.Context) error {
	if err := r.growTo(ctx, len(r.shards)); err != nil {
		return err
	}
	if err := inTurn(ctx, r.settle, hold(calm)); err != nil {
		return err
	}
	target, err := r.target(ctx)
	if err != nil {
		return err
	}
	all := r.running()
	leaving := all[:4]
	if !slices.Contains(leaving, target) {
		leaving = slices.Concat(all[:2], all[4:])
	}
	return r.stop(leaving...)(ctx)
}

func (r *round) loseZone(ctx context.Context) error {
	target, err := r.target(ctx)
	if err != nil {
		return err
	}
	zone := r.shardsWhere(func(s *shard) bool { return s.up() && s.zone == target.zone })
	return inTurn(ctx, r.kill(zone...), hold(outage), r.start(zone...))
}

// roll goes on to the next shard as soon as one says that it is ready, as a rollout does.
func (r *round) roll(ctx context.Context) error {
	for _, s := range r.running() {
		if err := inTurn(ctx, r.stop(s), r.start(s)); err != nil {
			return err
		}
	}
	return nil
}

func (r *round) killShard(ctx context.Context) error {
	target, err := r.target(ctx)
	if err != nil {
		return err
	}
	return inTurn(ctx, r.kill(target), hold(outage), r.start(target))
}

func (r *round) freezeShard(ctx context.Context) error {
	target, err := r.target(ctx)
	if err != nil {
		return err
	}
	return inTurn(ctx,
		r.together("freezing", []*shard{target}, func(_ context.Context, s *shard) error { return s.process.Freeze() }),
		hold(stall),
		r.together("thawing", []*shard{target}, func(_ context.Context, s *shard) error { return s.process.Thaw() }),
	)
}

// loseLeader brings the member back only once the other two have taken a write.
func (r *round) loseLeader(ctx context.Context) error {
	leader, err := r.leader(ctx)
	if err != nil {
		return err
	}
	r.say("killing %s", leader.name)
	leader.kill()
	return inTurn(ctx, hold(outage), r.awaitWrite, r.startEtcd(realData))
}

func (r *round) loseEtcd(ctx context.Context) error {
	target, err := r.target(ctx)
	if err != nil {
		return err
	}
	return inTurn(ctx, r.killEtcd, r.awaitStale, r.stop(target), r.start(target), hold(outage), r.startEtcd(realData))
}

// loseShards sends no cold names meanwhile, as nothing is left that knows them.
func (r *round) loseShards(ctx context.Context) error {
	r.coldOpen.Lock()
	defer r.coldOpen.Unlock()
	all := r.running()
	return inTurn(ctx,
		r.kill(all...), r.awaitStale, hold(calm),
		r.restartRouter, hold(calm), r.restartEnvoy(&r.relayed), hold(outage), r.awaitStale,
		r.start(all...), r.settle,
	)
}

// emptyEtcd ends as every restore must, with the operator adopting the store.
func (r *round) emptyEtcd(ctx context.Context) error {
	return inTurn(ctx,
		r.killEtcd, r.startEtcd("empty"), hold(2*outage), r.awaitStale,
		r.killEtcd, r.startEtcd(realData), r.adoptStore,
	)
}
