package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// rewriteInterval is as often as a tenant's default quota of written bytes lets it replace both lists.
const rewriteInterval = 15 * time.Second

// measureNeighbour times the same cold names on two Envoys of one shard. On one of them, another
// tenant's domain is busy and has the largest lists, which are replaced again and again.
func (p *policyRun) measureNeighbour(ctx context.Context) error {
	fleet, err := p.NewFleet(ctx, []string{"www.neighbour.test"})
	if err != nil {
		return err
	}
	neighbour, tenancy := fleet.At(0), rig.Tenancy{Origin: p.OriginAddr(), Owner: "neighbour"}
	if err := p.Add(ctx, tenancy, []rig.Domain{neighbour}); err != nil {
		return err
	}
	if err := p.writeLists(ctx, tenancy.DomainName(neighbour), 0); err != nil {
		return err
	}
	p.envoy.stop()
	quiet, err1 := startSide(ctx, p.Rig, "quiet", p.Shards[0].XDS, oneWorker, p.fleet.At(plainDomain))
	beside, err2 := startSide(ctx, p.Rig, "beside", p.Shards[0].XDS, oneWorker, neighbour)
	if err := cmp.Or(err1, err2); err != nil {
		return err
	}

	var (
		group  errgroup.Group
		done   = make(chan struct{})
		visits = time.NewTicker(20 * time.Millisecond)
	)
	defer visits.Stop()
	group.Go(func() (err error) {
		for version, due := 1, time.Now(); err == nil; {
			select {
			case <-done:
				return nil
			case <-visits.C:
			}
			if _, err = rig.Visit(ctx, beside.https, neighbour); err == nil && time.Now().After(due) {
				err = p.writeLists(ctx, tenancy.DomainName(neighbour), version)
				version, due = version+1, due.Add(rewriteInterval)
			}
		}
		return err
	})
	cold, err := sampleAll(ctx, []*side{beside, quiet}, p.fleet.Slice(firstSample+p.samples, firstSample+2*p.samples))
	close(done)
	p.found = append(p.found,
		factor("Cold p99 beside a neighbour with the largest lists, over that without", cold[beside.name].Millis(99)/cold[quiet.name].Millis(99)).atMost(1.5),
		finding{Name: "The slowest of those first requests", Got: cold[beside.name].Millis(100), Unit: " ms"})
	return cmp.Or(err, group.Wait())
}

// writeLists gives a domain a version of its addresses and its redirects, and waits for both.
func (p *policyRun) writeLists(ctx context.Context, domain string, version int) error {
	list := new(shinglev1.RedirectList)
	for i := range p.lists {
		list.Redirects = append(list.Redirects, &shinglev1.ListedRedirect{From: fmt.Sprint("/old/", i), To: fmt.Sprintf("/new/%d/%d", version, i)})
	}
	if _, err := p.Client().SetRedirects(ctx, &shinglev1.SetRedirectsRequest{Resource: domain, List: list}); err != nil {
		return err
	}
	written, err := p.Client().SetPolicy(ctx, &shinglev1.SetPolicyRequest{Resource: domain, Policy: &shinglev1.Policy{DenyIps: manyRanges(version, p.lists)}})
	if err != nil {
		return err
	}
	return p.Wait(ctx, written.GetChangeToken())
}
