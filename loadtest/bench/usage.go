package bench

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// UsageOptions are those of a run that measures what counting costs Envoy, and what the figures take to store and read.
type UsageOptions struct {
	held, requests         int
	domains, tenants, days int
}

// AddFlags implements [rig.Scenario].
func (o *UsageOptions) AddFlags(flags *flag.FlagSet) {
	flags.IntVar(&o.held, "held", 2000, "names that each Envoy loads, each of a tenant of its own")
	flags.IntVar(&o.requests, "requests", 100_000, "warm requests for each Envoy")
	flags.IntVar(&o.domains, "domains", 100_000, "domains that have traffic on every day of the history")
	flags.IntVar(&o.tenants, "tenants", 10_000, "tenants that have those")
	flags.IntVar(&o.days, "days", 30, "the length of the history; 0 for none")
}

// Measure implements [rig.Scenario].
func (o *UsageOptions) Measure(ctx context.Context, r *rig.Rig) (rig.Report, error) {
	if min(o.held-1, o.requests, o.domains, o.tenants, o.days+1) < 1 {
		return nil, errors.New("-held must be at least 2, and the other numbers positive")
	}
	var found findings
	for _, measure := range []func(context.Context, *rig.Rig, *harness.Postgres) (findings, error){o.measureCounting, o.measureHistories} {
		if err := r.Within(func(r *rig.Rig) error {
			db, err := harness.StartPostgres(ctx)
			if err != nil {
				return err
			}
			r.CloseLater(db)
			more, err := measure(ctx, r, db)
			found = append(found, more...)
			return err
		}); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// measureCounting compares the Envoy of a deployment that has a database with that of one that has none.
func (o *UsageOptions) measureCounting(ctx context.Context, r *rig.Rig, db *harness.Postgres) (findings, error) {
	fleet, err := r.NewFleet(ctx, rig.NumberedDomains(o.held))
	if err != nil {
		return nil, err
	}
	var (
		deployments [2]*rig.Deployment
		loads       [2]load
		kib         [2]float64
	)
	for i, flags := range [][]string{{"--usage-db", db.URL()}, nil} {
		name := []sideName{"counting", "plain"}[i]
		d, err := r.Deploy(ctx, string(name), 1, rig.Tenancy{Origin: r.OriginAddr(), Tenants: o.held}, flags...)
		if err == nil {
			err = d.GrowTo(ctx, fleet, o.held)
		}
		if err != nil {
			return nil, err
		}
		s, err := startSide(ctx, r, name, d.Shards[0].XDS, oneWorker, fleet.At(0))
		if err != nil {
			return nil, err
		}
		deployments[i], loads[i] = d, load{s, fleet.At(0), anImage}
	}
	warm, err := countCPU(ctx, o.requests, loads[:]...)
	if err != nil {
		return nil, err
	}
	for i := range loads { // the counting one goes last, so that its figures are then still on their way
		if kib[1-i], err = loads[1-i].weigh(ctx, fleet.Slice(0, o.held)); err != nil {
			return nil, err
		}
	}
	last := deployments[0].Tenancy.Tenant(fleet.At(o.held - 1))
	shown, err := rig.Until(ctx, time.Now(), servedLimit, func() error {
		usage, err := deployments[0].Client().GetUsage(ctx, &shinglev1.GetUsageRequest{Parent: "tenants/" + last, StartTime: timestamppb.New(time.Now().Add(-time.Hour))})
		if total := usage.GetTotal(); total.GetRequests() != 1 || total.GetDetailedRequests() != 1 {
			return cmp.Or(err, fmt.Errorf("the last tenant has %v", total))
		}
		return nil
	})
	return findings{
		factor("CPU for a warm request, over that with no counting", warm[0]/warm[1]).atMost(1.05),
		finding{Name: "Envoy's memory for counting a name that has a tenant to itself", Got: kib[0] - kib[1], Unit: " KiB"}.atMost(2),
		finding{Name: "From a request until its figures show", Got: shown.Seconds(), Unit: " s"}.atMost(30),
	}, err
}
