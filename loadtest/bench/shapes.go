package bench

import (
	"context"
	"fmt"

	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// A shape is some domains, and whose they are.
type shape struct {
	tenancy rig.Tenancy
	domains []rig.Domain
}

// shapes are what the deployment stores.
type shapes struct {
	// fleet has the domains of the shared site, which are nearly all. The first of them are in shared.
	fleet                     *rig.Fleet
	shared, tenants, wildcard shape
	// These are only weighed: the names of a site with one route, and of one with many.
	narrow, wide shape
	// fresh are not stored until they are written.
	fresh []rig.Domain
}

const wideRoutes = 20

// visited is how many names of a shape are held, and then timed.
func (o *Options) visited() int { return o.Held + o.Samples }

// besides is how many domains are not on the shared site. One is the wildcard itself.
func (o *Options) besides() int { return 2*o.visited() + 3*o.Samples + 1 }

// onShared is how many are.
func (o *Options) onShared() int { return o.Stored - o.besides() }

func (b *bench) makeShapes(ctx context.Context) (err error) {
	const wildcard = "*.apps.test"
	names := append(rig.NumberedDomains(b.onShared()+b.Writes+b.visited()+2*b.Samples), wildcard)
	if b.fleet, err = b.NewFleet(ctx, names); err != nil {
		return err
	}
	next := b.onShared()
	take := func(n int) []rig.Domain {
		taken := b.fleet.Slice(next, next+n)
		for i := range taken {
			taken[i].Number = i
		}
		next += n
		return taken
	}
	origin := b.OriginAddr()
	b.shared = shape{rig.Tenancy{Origin: origin}, b.fleet.Slice(0, b.visited())}
	b.fresh = take(b.Writes)
	b.tenants = shape{rig.Tenancy{Origin: origin, Tenants: b.visited()}, take(b.visited())}
	b.narrow = shape{rig.Tenancy{Origin: origin, Owner: "narrow", Routes: 1}, take(b.Samples)}
	b.wide = shape{rig.Tenancy{Origin: origin, Owner: "wide", Routes: wideRoutes}, take(b.Samples)}

	lender := take(1)[0]
	lender.Lends = true
	b.wildcard = shape{rig.Tenancy{Origin: origin, Owner: "apps"}, []rig.Domain{lender}}
	for i := range b.visited() + b.Samples {
		name := fmt.Sprint("customer-", i, wildcard[1:])
		b.wildcard.domains = append(b.wildcard.domains, rig.Domain{Name: name, Bundle: lender.Bundle, Number: i + 1, Borrows: true})
	}
	return nil
}
