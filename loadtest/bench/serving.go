package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	// pacedRate is how many cold names a second come while something else is going on.
	pacedRate   = 50
	churnRounds = 5
)

func (b *bench) measureFill(ctx context.Context) error {
	if err := b.small.GrowTo(ctx, b.fleet, b.Held+b.Samples); err != nil {
		return err
	}
	timings, err := crawlAll(ctx, b.all(), b.plan.held[b.Held/fewFraction:])
	if err != nil {
		return err
	}
	for _, s := range b.all() {
		b.note(coldRate, s.name, timings[s.name].PerSecond())
		if err := b.noteMemory(ctx, s); err != nil {
			return err
		}
		if s.envoy == nil {
			continue
		}
		switch clusters, err := s.envoy.Stat(ctx, "cluster_manager.active_clusters"); {
		case err != nil:
			return err
		case clusters < min(b.tenancy.Tenants, b.Held):
			return fmt.Errorf("the %s side has %d clusters, so tenants share them", s.name, clusters)
		}
	}
	return nil
}

func (b *bench) noteMemory(ctx context.Context, s *side) error {
	resident, err := rig.ResidentMiB(ctx, s.pid)
	b.note(proxyMemory, s.name, resident)
	return err
}

func (b *bench) measureFirstRequests(ctx context.Context) error {
	cold, err := sampleAll(ctx, b.all(), b.plan.cold)
	if err != nil {
		return err
	}
	b.notePercentiles(coldP50, coldP99, cold)
	warm, err := sampleAll(ctx, b.all(), b.plan.cold)
	if err != nil {
		return err
	}
	b.notePercentiles(warmP50, warmP99, warm)

	if err := b.small.GrowTo(ctx, b.fleet, b.plan.usual[0].Number); err != nil {
		return err
	}
	mixed, err := crawlAll(ctx, b.all(), b.plan.traffic)
	b.notePercentiles(zipfP50, zipfP99, mixed)
	for name, t := range mixed {
		b.note(zipfRate, name, t.PerSecond())
	}
	b.result.ZipfColdShare = b.plan.coldShare
	b.retire(caddySide)
	return err
}

func (b *bench) notePercentiles(p50, p99 metric, timings map[sideName]rig.Timing) {
	for name, t := range timings {
		b.note(p50, name, t.Millis(50))
		b.note(p99, name, t.Millis(99))
	}
}

// measureServingWhileImporting has the small deployment import, as the big one had no Envoy
// then. The floor is timed too, to show how much is only the machine being busy.
func (b *bench) measureServingWhileImporting(ctx context.Context) error {
	sides, timings := b.pick(smallSide, floorSide), make([]rig.Timing, 2)
	group, groupCtx := errgroup.WithContext(ctx)
	meanwhile, done := context.WithCancel(groupCtx)
	defer done()
	for i, s := range sides {
		group.Go(func() (err error) {
			timings[i], err = s.visitPaced(groupCtx, meanwhile, b.plan.importing)
			return err
		})
	}
	group.Go(func() error {
		defer done()
		return b.small.GrowTo(groupCtx, b.fleet, max(b.Stored/steps, b.small.Stored+b.Samples))
	})
	if err := group.Wait(); err != nil {
		return err
	}
	b.notePercentiles(importingP50, importingP99, map[sideName]rig.Timing{smallSide: timings[0], floorSide: timings[1]})
	return nil
}

// visitPaced visits the first of domains, and more until meanwhile ends. One visit does not
// wait for another, so a stall counts for all that it would hit.
func (s *side) visitPaced(ctx, meanwhile context.Context, domains []rig.Domain) (t rig.Timing, err error) {
	var mu sync.Mutex
	do := func(i int) {
		took, visitErr := rig.Visit(ctx, s.https, domains[i])
		mu.Lock()
		defer mu.Unlock()
		t.Each, err = append(t.Each, took), cmp.Or(err, visitErr)
		s.hold(domains[i])
	}
	rig.Pace(meanwhile, 0, len(domains), pacedRate, do)
	if len(t.Each) == 0 {
		do(0)
	}
	return t, err
}

// measureChurn has an Envoy load domains that are then deleted, round after round, and
// reads its heap after each.
func (b *bench) measureChurn(ctx context.Context) error {
	s := b.sides[smallSide]
	for round := range slices.Chunk(b.plan.churned, b.Churn) {
		_, err := rig.Crawl(ctx, s.https, round, rig.Crawlers)
		var deleted *shinglev1.Domain
		for i := 0; i < len(round) && err == nil; i++ {
			deleted, err = b.small.Client().DeleteDomain(ctx, &shinglev1.DeleteDomainRequest{Name: b.tenancy.DomainName(round[i])})
		}
		if err != nil {
			return err
		}
		if err := b.small.Wait(ctx, deleted.GetChangeToken()); err != nil {
			return err
		}
		heap, err := rig.HeapMiB(ctx, s.envoy)
		if err != nil {
			return err
		}
		b.result.HeapAfterChurn = append(b.result.HeapAfterChurn, heap)
	}
	b.retire(smallSide)
	return nil
}
