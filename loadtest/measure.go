package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/harness"
)

const (
	// The two sides take turns of this many names, so that whatever else the machine
	// is doing falls on both.
	crawlTurn  = 500
	sampleTurn = 20

	churnRounds = 5
)

func measure(ctx context.Context, o options, progress io.Writer) (r *report, err error) {
	b := &bench{options: o, progress: progress}
	defer func() { err = errors.Join(err, b.close()) }()
	if err := b.setUp(ctx); err != nil {
		return nil, err
	}
	runtime.GC() // of what storing left in this process

	r = &report{Options: o, CPUs: runtime.NumCPU()}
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
		return pair{percentile(times[b.shingle], percent), percentile(times[b.floor], percent)}
	}
	return at(50), at(99), nil
}

// percentile is by nearest rank, in milliseconds.
func percentile(times []time.Duration, percent int) float64 {
	slices.Sort(times)
	return times[(len(times)*percent+99)/100-1].Seconds() * 1000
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

func residentMiB(ctx context.Context, pid int) (float64, error) {
	out, err := exec.CommandContext(ctx, "ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return 0, fmt.Errorf("ps: %w", err)
	}
	kib, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
	return kib / (1 << 10), err
}

// heapMiB returns what Envoy says that it has allocated and not freed.
func heapMiB(ctx context.Context, e *harness.Envoy) (float64, error) {
	page, err := e.Admin(ctx, "/memory")
	if err != nil {
		return 0, err
	}
	var memory struct {
		Allocated float64 `json:"allocated,string"`
	}
	err = json.Unmarshal([]byte(page), &memory)
	return memory.Allocated / (1 << 20), err
}
