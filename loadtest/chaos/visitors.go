package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
)

const (
	// Each Envoy gets a warm name, a cold one and one that has been written at this interval.
	visitInterval = 150 * time.Millisecond
	// Doctor is run on each shard at this one.
	checkupInterval = time.Second
	// A router holds a handshake for 5 seconds before it gives up on a name that it cannot
	// tell about. So a refusal that comes much sooner says that there is no such name.
	denialWithin = 3 * time.Second
)

// A target is a name on one Envoy.
type target struct {
	edge *edge
	domain
}

// visitAll sends visitors, and runs doctor, until stop is closed.
func (w *workload) visitAll(ctx context.Context, stop <-chan struct{}) {
	var chores []chore
	for _, e := range w.rig.edges() {
		var cold atomic.Int64
		chores = append(chores,
			chore{visitInterval, func() { w.visit(ctx, target{e, nth("warm", rand.N(warmNames))}) }},
			chore{visitInterval, func() { w.visit(ctx, target{e, nth("cold", int(cold.Add(1)%coldNames))}) }},
			chore{visitInterval, func() {
				if d, ok := w.anyWritten(); ok {
					w.visit(ctx, target{e, d})
				}
			}})
	}
	for i := range w.rig.shards {
		chores = append(chores, chore{checkupInterval, func() { w.checkUp(ctx, &w.rig.shards[i]) }})
	}
	repeat(stop, chores...)
}

func (w *workload) visitEverywhere(ctx context.Context, d domain) {
	var visits sync.WaitGroup
	for _, e := range w.rig.edges() {
		visits.Go(func() { w.visit(ctx, target{e, d}) })
	}
	visits.Wait()
}

// visit records a visit, and reports whether it made one. Handshakes for one name share the
// router's 5 seconds, so it makes one at a time, and after one that failed it takes no
// refusal for a denial until there has been another.
func (w *workload) visit(ctx context.Context, t target) (judge.Visit, bool) {
	if !t.edge.open.TryRLock() {
		return judge.Visit{}, false
	}
	defer t.edge.open.RUnlock()
	w.mu.Lock()
	busy, doubtful := w.visiting[t], w.unanswered[t]
	w.visiting[t] = true
	w.mu.Unlock()
	if busy {
		return judge.Visit{}, false
	}

	v := t.visit(ctx)
	w.mu.Lock()
	w.visiting[t], w.unanswered[t] = false, v.Outcome == judge.Failed
	w.mu.Unlock()
	if doubtful && v.Outcome == judge.Denied {
		v.Outcome = judge.Failed
	}
	w.record.note(func(h *judge.History) { h.Visits = append(h.Visits, v) })
	return v, true
}

func (t target) visit(ctx context.Context) judge.Visit {
	v := judge.Visit{
		Envoy: t.edge.part(), Name: t.name, Site: siteName(t.tenant), Start: time.Now(),
		Warm: strings.HasPrefix(t.name, "warm-") && !t.edge.restarted,
	}
	p, err := get(ctx, t.edge.envoy.HTTPS.String(), t.name)
	v.End = time.Now()
	switch {
	case err == nil && p.tenant == t.tenant:
		v.Outcome, v.Version = judge.Served, p.version
	case err == nil:
		v.Outcome, v.Detail = judge.Garbled, "the site of "+p.tenant
	case errors.Is(err, errGarbled):
		v.Outcome, v.Detail = judge.Garbled, err.Error()
	case errors.Is(err, errNotServed) && v.End.Sub(v.Start) < denialWithin:
		v.Outcome, v.Detail = judge.Denied, err.Error()
	default:
		v.Outcome, v.Detail = judge.Failed, err.Error()
	}
	return v
}

// checkUp makes the one call that `shingle doctor` makes, which spares a process a second.
func (w *workload) checkUp(ctx context.Context, s *shard) {
	api := s.api.Load()
	if api == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	c := judge.Checkup{Shard: s.id, Start: time.Now()}
	checkup, err := api.CheckCluster(ctx, new(shinglev1.CheckClusterRequest))
	c.End, c.Content = time.Now(), err == nil && checkup.GetLevel() != shinglev1.Finding_FAILURE
	var codes []shinglev1.Finding_Code
	for _, f := range checkup.GetFindings() {
		if f.GetLevel() != shinglev1.Finding_OK {
			codes = append(codes, f.GetCode())
		}
	}
	c.Detail = fmt.Sprint(codes)
	if err != nil {
		c.Detail = err.Error()
	}
	w.record.note(func(h *judge.History) { h.Checkups = append(h.Checkups, c) })
}
