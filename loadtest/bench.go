package main

import (
	"context"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/harness"
	"github.com/shingle-proxy/shingle/internal/render"
)

const (
	// The two sides take turns of this many names, so that whatever else the machine
	// is doing falls on both.
	crawlTurn  = 500
	sampleTurn = 20

	churnRounds = 5
)

type benchOptions struct {
	Stored  int `json:"stored"`
	Held    int `json:"held"`
	Samples int `json:"samples"`
	Churn   int `json:"churn"`
	Tables  int `json:"tables"`
	Workers int `json:"envoy_workers"`
}

func (o *benchOptions) addFlags(flags *flag.FlagSet) {
	flags.IntVar(&o.Stored, "stored", 100_000, "domains to store")
	flags.IntVar(&o.Held, "held", 10_000, "domains that Envoy holds when the measuring starts")
	flags.IntVar(&o.Samples, "samples", 2000, "first requests to time, cold and again warm")
	flags.IntVar(&o.Churn, "churn", 1000, "domains that are loaded and deleted in each round of churn")
	flags.IntVar(&o.Tables, "tables", render.DefaultTables, "route tables")
	flags.IntVar(&o.Workers, "workers", 1, "Envoy's worker threads")
}

// visited is how many of the stored domains a run visits.
func (o *benchOptions) visited() int { return o.Held + o.Samples + churnRounds*o.Churn }

// A bench is two Envoys with the same configuration and origin: one on a shard that has
// the whole fleet, and one on the floor.
type bench struct {
	*benchOptions
	*rig
	shingle, floor *harness.Envoy
	visits         []domain
}

func (b *bench) setUp(ctx context.Context) error {
	xds, err := b.startShard(ctx)
	if err != nil {
		return err
	}
	fleet, err := b.storeFleet(ctx, numberedDomains(b.Stored))
	if err != nil {
		return err
	}
	b.visits = slices.Clone(fleet[:b.visited()])

	config := floorConfig{Origin: b.origin.URL, Tables: b.Tables, Domains: b.visits}
	if config.XDS, err = harness.FreeAddr(); err != nil {
		return err
	}
	floor, err := startFloor(ctx, b.dir, config)
	if err != nil {
		return err
	}
	b.cleanups = append(b.cleanups, floor.Stop)

	roomy := []string{"--budget", "100GiB", "--idle-after", "24h"} // as the floor evicts nothing
	if b.shingle, err = b.startEnvoy(ctx, harness.EnvoyConfig{NodeID: "shingle", XDS: xds.String(), Workers: b.Workers, Tables: b.Tables, Flags: roomy}); err != nil {
		return err
	}
	b.floor, err = b.startEnvoy(ctx, harness.EnvoyConfig{NodeID: "floor", XDS: config.XDS.String(), Workers: b.Workers, Tables: b.Tables, Flags: roomy})
	return err
}

func (o *benchOptions) measure(ctx context.Context, rig *rig) (_ report, err error) {
	if min(o.Held, o.Samples, o.Churn) < 1 || o.Stored < o.visited() {
		return nil, fmt.Errorf("-held, -samples and -churn must be positive, and -stored at least the %d names that they visit", o.visited())
	}
	b := &bench{benchOptions: o, rig: rig}
	if err := b.setUp(ctx); err != nil {
		return nil, err
	}
	runtime.GC() // of what storing left in this process

	r := &benchReport{Options: *o, CPUs: runtime.NumCPU()}
	held, cold, churned := b.visits[:o.Held], b.visits[o.Held:o.Held+o.Samples], b.visits[o.Held+o.Samples:]
	b.say("loading %d into each Envoy", o.Held)
	if r.ColdPerSecond, err = b.fill(ctx, held); err != nil {
		return nil, err
	}
	if r.EnvoyResident, err = b.both(func(e *harness.Envoy) (float64, error) { return residentMiB(ctx, e.PID()) }); err != nil {
		return nil, err
	}
	if r.EnvoyHeap, err = b.both(func(e *harness.Envoy) (float64, error) { return heapMiB(ctx, e) }); err != nil {
		return nil, err
	}

	b.say("timing %d first requests on each, cold and then warm", o.Samples)
	if r.ColdP50, r.ColdP99, err = b.sample(ctx, cold); err != nil {
		return nil, err
	}
	if err := b.checkHeld(ctx, o.Held+o.Samples); err != nil {
		return nil, err
	}
	if r.WarmP50, r.WarmP99, err = b.sample(ctx, cold); err != nil {
		return nil, err
	}

	b.say("loading and deleting %d, %d times", o.Churn, churnRounds)
	r.HeapAfterChurn, err = b.churn(ctx, churned)
	return r, err
}

func (b *bench) both(f func(*harness.Envoy) (float64, error)) (p pair, err error) {
	if p.Shingle, err = f(b.shingle); err != nil {
		return p, err
	}
	p.Floor, err = f(b.floor)
	return p, err
}

// fill has both Envoys load domains, and returns how many each did a second.
func (b *bench) fill(ctx context.Context, domains []domain) (pair, error) {
	if err := b.checkHeld(ctx, 0); err != nil {
		return pair{}, err
	}
	took := make(map[*harness.Envoy]time.Duration)
	for turn := range slices.Chunk(domains, crawlTurn) {
		for _, e := range []*harness.Envoy{b.shingle, b.floor} {
			d, err := crawl(ctx, e, turn)
			if err != nil {
				return pair{}, err
			}
			took[e] += d
		}
	}
	n := float64(len(domains))
	return pair{n / took[b.shingle].Seconds(), n / took[b.floor].Seconds()}, b.checkHeld(ctx, len(domains))
}

// checkHeld makes sure that the names that were to be cold were, on both sides.
func (b *bench) checkHeld(ctx context.Context, want int) error {
	for _, e := range []*harness.Envoy{b.shingle, b.floor} {
		n, err := e.Stat(ctx, harness.SecretsHeld)
		if err != nil {
			return err
		}
		if n != want {
			return fmt.Errorf("an Envoy holds %d names, and should hold %d", n, want)
		}
	}
	return nil
}

// sample visits domains one at a time on both sides, and returns percentiles in milliseconds.
func (b *bench) sample(ctx context.Context, domains []domain) (p50, p99 pair, err error) {
	sides := []*harness.Envoy{b.shingle, b.floor}
	times := make(map[*harness.Envoy][]time.Duration)
	for turn := range slices.Chunk(domains, sampleTurn) {
		slices.Reverse(sides)
		for _, e := range sides {
			for _, d := range turn {
				took, err := visit(ctx, e, d)
				if err != nil {
					return p50, p99, err
				}
				times[e] = append(times[e], took)
			}
		}
	}
	at := func(percent int) pair {
		return pair{milliseconds(percentile(times[b.shingle], percent)), milliseconds(percentile(times[b.floor], percent))}
	}
	return at(50), at(99), nil
}

// churn has Shingle's Envoy load domains which are then deleted, round after round, and
// returns its heap after each.
func (b *bench) churn(ctx context.Context, domains []domain) (heaps []float64, err error) {
	for round := range slices.Chunk(domains, b.Churn) {
		if _, err := crawl(ctx, b.shingle, round); err != nil {
			return nil, err
		}
		var deleted *shinglev1.Domain
		for _, d := range round {
			if deleted, err = b.api.DeleteDomain(ctx, &shinglev1.DeleteDomainRequest{Name: tenantName + "/domains/" + d.Name}); err != nil {
				return nil, err
			}
		}
		if err := b.api.Wait(ctx, deleted); err != nil {
			return nil, err
		}
		heap, err := heapMiB(ctx, b.shingle)
		if err != nil {
			return nil, err
		}
		heaps = append(heaps, heap)
	}
	return heaps, nil
}
