package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	usageInterval = time.Second
	// statedLoss is the traffic that an Envoy may lose if it is stopped with no drain: one interval, and
	// one more for a report that went to a server just as that stopped.
	statedLoss = 2 * usageInterval
	// storeLag outlasts a report and a router's wait to store it.
	storeLag = usageInterval + 3*time.Second
)

// A charge is some of one tenant's traffic.
type charge struct{ requests, bytes int64 }

func (c charge) plus(other charge, times int64) charge {
	return charge{c.requests + times*other.requests, c.bytes + times*other.bytes}
}

// A bill is what the visitors have counted. It is safe for concurrent use.
type bill struct {
	mu     sync.Mutex
	owed   map[string]charge // by tenant
	unsure map[string]charge // the part of that which an Envoy may have lost
	recent []served
}

// served is one page.
type served struct {
	edge   *edge
	tenant string
	charge
	at time.Time
}

func (b *bill) add(e *edge, tenant string, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owed == nil {
		b.owed, b.unsure = make(map[string]charge), make(map[string]charge)
	}
	page := served{e, tenant, charge{1, int64(bytes)}, time.Now()}
	b.owed[tenant] = b.owed[tenant].plus(page.charge, 1)
	b.recent = append(slices.DeleteFunc(b.recent, func(s served) bool { return time.Since(s.at) > statedLoss }), page)
}

// doubt notes that an Envoy is being stopped with no drain.
func (b *bill) doubt(e *edge) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.recent {
		if s.edge == e {
			b.unsure[s.tenant] = b.unsure[s.tenant].plus(s.charge, 1)
		}
	}
}

// settle fails unless each tenant has been billed what it owes, less some of what is unsure. Otherwise it
// writes that off, and returns how many requests it was.
func (b *bill) settle(billed map[string]charge) (lost int64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, tenant := range slices.Concat(slices.Collect(maps.Keys(b.owed)), slices.Collect(maps.Keys(billed))) {
		short, allowed := b.owed[tenant].plus(billed[tenant], -1), b.unsure[tenant]
		if min(short.requests, short.bytes) < 0 || short.requests > allowed.requests || short.bytes > allowed.bytes {
			return 0, fmt.Errorf("%s is billed %+v; its visitors counted %+v, of which %+v may be lost", tenant, billed[tenant], b.owed[tenant], allowed)
		}
	}
	for tenant, owed := range b.owed {
		lost += owed.requests - billed[tenant].requests
	}
	b.owed = billed
	clear(b.unsure)
	return lost, nil
}

// auditBill compares each tenant's figures with what its visitors have counted. There must be no traffic meanwhile.
func (r *round) auditBill(ctx context.Context) error {
	if len(r.bill.unsure) > 0 { // what is still on its way would pass for lost
		if err := hold(storeLag)(ctx); err != nil {
			return err
		}
	}
	return poll(ctx, "the traffic figures to agree with the visitors", func(ctx context.Context) error {
		usage, err := r.anyAPI().GetUsage(ctx, &shinglev1.GetUsageRequest{
			Parent: "tenants/-", StartTime: timestamppb.New(time.Now().Add(-12 * time.Hour)), GroupBy: shinglev1.GetUsageRequest_TENANT,
		})
		if err != nil {
			return err
		}
		billed := make(map[string]charge)
		for _, t := range usage.GetTop() {
			billed[strings.TrimPrefix(t.GetTenant(), "tenants/")] = charge{t.GetFigures().GetRequests(), t.GetFigures().GetBytesIn() + t.GetFigures().GetBytesOut()}
		}
		r.billed = usage.GetTotal().GetRequests()
		r.unbilled, err = r.bill.settle(billed)
		return err
	})
}

// usageFlags are those of shards and routers.
func (r *rig) usageFlags() []string {
	if r.postgres == nil {
		return nil
	}
	return []string{"--usage-db", r.postgres.URL()}
}

func (r *round) loseDatabase(ctx context.Context) error {
	target, err := r.target(ctx)
	if err != nil {
		return err
	}
	stop := func(context.Context) error {
		r.say("stopping PostgreSQL")
		r.postgres.Stop()
		return nil
	}
	return inTurn(ctx, stop, hold(outage), r.kill(target), hold(calm), r.postgres.Start, r.start(target))
}
