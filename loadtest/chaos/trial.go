package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/loadtest/chaos/network"
	"github.com/shingle-proxy/shingle/loadtest/chaos/plan"
)

// faultLimit bounds the faults of a trial, which wait for the parts that they restart.
const faultLimit = 90 * time.Second

// trialShape has one member of etcd, whose own elections are a matter for the rounds. A shard
// that is cut off cannot hand over, and would keep a fault waiting for the default time.
var trialShape = shape{etcdMembers: 1, maxShards: 3, zones: 3, workers: 3, shardFlags: []string{"--handover-timeout", "4s"}}

// A trial takes a deployment of its own through a plan, and records all that it sees.
type trial struct {
	*rig
	record   *recorder
	surveyor *surveyor
	workload *workload
}

func runTrial(ctx context.Context, o options, p plan.Plan, progress io.Writer) result {
	fmt.Fprintln(progress, p)
	if o.logs != "" {
		o.logs = filepath.Join(o.logs, p.Name)
	}
	r, record := &rig{options: o, shape: trialShape, label: p.Name, network: network.New(), progress: progress}, newRecorder()
	t := &trial{r, record, newSurveyor(r, record), &workload{rig: r, record: record}}
	start := time.Now()
	err := t.run(ctx, p)
	res := result{plan: p, took: time.Since(start), logged: r.children.news()}
	res.err = errors.Join(err, r.close(), t.saveTimeline())
	res.assess(&record.history)
	r.say("%s", res.verdict())
	return res
}

func (t *trial) saveTimeline() error {
	if t.logs == "" {
		return nil
	}
	return os.WriteFile(filepath.Join(t.logs, "history.txt"), []byte(t.record.history.Timeline()), 0o600)
}

// run returns an error if the trial could not be made. What went wrong in one that could is
// for the judge to say.
func (t *trial) run(ctx context.Context, p plan.Plan) (err error) {
	if err := t.prepare(ctx); err != nil {
		return fmt.Errorf("set up: %w", err)
	}
	// The surveys must span every visit, and the visits go on through the recovery.
	surveying, endSurveys := context.WithCancel(ctx)
	var surveys errgroup.Group
	surveys.Go(func() error { return t.surveyor.run(surveying) })
	defer func() { err = errors.Join(err, surveys.Wait()) }()
	defer endSurveys()

	var visitors, writers sync.WaitGroup
	stopVisitors, stopWriters := make(chan struct{}), make(chan struct{})
	visitors.Go(func() { t.workload.visitAll(ctx, stopVisitors) })
	defer visitors.Wait()
	defer close(stopVisitors)

	writers.Go(func() { t.workload.writeAll(ctx, stopWriters) })
	err = t.inflictAll(ctx, p.Faults)
	close(stopWriters)
	writers.Wait()
	if err == nil {
		t.record.end(t.converge(ctx))
	}
	return err
}

// prepare has the direct Envoy begin on the first shard, so that a plan means the same each time.
func (t *trial) prepare(ctx context.Context) error {
	mend := t.network.Impair(network.Condition{Reset: true},
		network.Route{From: plan.Direct, To: plan.Shard2}, network.Route{From: plan.Direct, To: plan.Shard3})
	defer mend()
	if err := t.setUp(ctx, len(plan.Shards())); err != nil {
		return err
	}
	return inTurn(ctx, limited(t.workload.stock), t.backUpEtcd)
}

// inflictAll runs each fault by its own clock, so one that is slow to end holds up no other.
func (t *trial) inflictAll(ctx context.Context, faults []plan.Fault) error {
	ctx, cancel := context.WithTimeout(ctx, faultLimit)
	defer cancel()
	start := time.Now()
	until := func(d time.Duration) step {
		return func(ctx context.Context) error { return hold(time.Until(start.Add(d)))(ctx) }
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, f := range faults {
		group.Go(func() error {
			begin, end := t.stepsOf(f)
			if err := inTurn(ctx, until(f.Begin), t.announce("begins", f), begin, until(f.End), t.announce("ends", f), end); err != nil {
				return fmt.Errorf("%s: %w", f, err)
			}
			return nil
		})
	}
	return group.Wait()
}

func (t *trial) announce(what string, f plan.Fault) step {
	return do(func() { t.say("%s: %s", what, f) })
}
