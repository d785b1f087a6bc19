package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const (
	// Every tenant's racer has this interval, so their calls set off together.
	claimInterval  = 200 * time.Millisecond
	contestedNames = 2
)

// contested returns a name that the tenants race for in this round.
func (r *round) contested(n int) string { return nth("contested-"+r.name, n).name }

// race has a tenant claim and release the contested names, at random.
//
// Each call that goes unanswered doubles the orders that a check may have to try, so
// after one the racer only reads until it is answered again.
func (r *round) race(ctx context.Context, stop <-chan struct{}, tenant string) {
	var err error
	r.write(ctx, stop, claimInterval, func(ctx context.Context, api *harness.API) error {
		if err != nil {
			_, err = api.GetTenant(ctx, &shinglev1.GetTenantRequest{Name: tenantName(tenant)})
		} else {
			err = r.contest(ctx, api, domain{r.contested(rand.N(contestedNames)), tenant})
		}
		return err
	})
}

func (r *round) contest(ctx context.Context, api *harness.API, d domain) (err error) {
	m, refusal := move{domain: d, start: time.Now()}, codes.AlreadyExists
	if rand.N(2) == 0 {
		m.action = claim
		_, err = api.CreateDomain(ctx, d.creation())
	} else {
		m.action, refusal = release, codes.NotFound
		_, err = api.DeleteDomain(ctx, d.deletion())
	}
	m.end = time.Now()
	switch status.Code(err) {
	case codes.OK:
		m.outcome = done
		r.acknowledged.Add(1)
	case refusal:
		m.outcome, err = refused, nil
	default:
		m.outcome, err = unknown, fmt.Errorf("%s %s: %w", m.action, d.name, err)
	}
	r.history.add(m)
	return err
}
