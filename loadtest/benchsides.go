package main

import (
	"context"
	"net/netip"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/harness"
)

// A relay is the router side's own router.
type relay struct {
	xds     netip.AddrPort
	process *harness.Process
}

func (b *bench) startSides(ctx context.Context) (err error) {
	if b.small, err = b.deploy(ctx, "small", b.Shards, b.tenancy); err != nil {
		return err
	}
	if err := b.small.growTo(ctx, b.fleet, b.Held/fewFraction); err != nil {
		return err
	}
	if err := reserve(&b.relay.xds); err != nil {
		return err
	}
	if b.relay.process, err = b.big.startRouter(ctx, b.relay.xds); err != nil {
		return err
	}
	for _, start := range []func() (*side, error){
		func() (*side, error) { return b.startShingleSide(ctx, smallSide, b.small, b.small.shards[0].XDS) },
		func() (*side, error) { return b.startFloorSide(ctx) },
		func() (*side, error) { return b.startShingleSide(ctx, shardSide, b.big, b.big.shards[0].XDS) },
		func() (*side, error) { return b.startShingleSide(ctx, routerSide, b.big, b.relay.xds) },
	} {
		s, err := start()
		if err != nil {
			return err
		}
		b.sides[s.name] = s
	}
	if b.caddy != "" {
		if b.sides[caddySide], err = b.startCaddy(ctx, b.caddy, b.plan.visited); err != nil {
			return err
		}
	}
	for _, s := range b.all() {
		b.note(readyTime, s.name, s.ready.Seconds())
	}
	return nil
}

func (b *bench) startShingleSide(ctx context.Context, name sideName, on *deployment, xds netip.AddrPort) (*side, error) {
	s, err := b.startSide(ctx, name, xds, b.envoyOptions, b.fleet.at(0))
	if err != nil {
		return nil, err
	}
	s.add = func(ctx context.Context, d domain) error {
		_, err := on.api().CreateDomain(ctx, &shinglev1.CreateDomainRequest{
			Parent: "tenants/" + b.tenancy.tenant(d), DomainId: d.Name, Domain: b.tenancy.resource(d),
		})
		return err
	}
	s.edit = func(ctx context.Context, d domain) error { return on.setMetadata(ctx, d, editedMetadata) }
	s.editSite = func(ctx context.Context, version string) error {
		d := b.fleet.at(0)
		site, err := on.api().UpdateSite(ctx, &shinglev1.UpdateSiteRequest{
			Site:       &shinglev1.Site{Name: b.tenancy.siteName(d), Config: b.tenancy.config(d, version)},
			UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"config"}},
		})
		if err != nil {
			return err
		}
		return on.wait(ctx, site.GetChangeToken())
	}
	return s, nil
}

func (d *deployment) setMetadata(ctx context.Context, of domain, metadata map[string]string) error {
	_, err := d.api().UpdateDomain(ctx, &shinglev1.UpdateDomainRequest{Domain: &shinglev1.Domain{Name: d.tenancy.domainName(of), Metadata: metadata}})
	return err
}

func (b *bench) startFloorSide(ctx context.Context) (*side, error) {
	c := &baselineConfig{Tenancy: b.tenancy, Tables: b.Tables, Domains: b.plan.visited, Later: b.fresh}
	if err := reserve(&c.XDS, &c.Control); err != nil {
		return nil, err
	}
	if err := b.startChild(ctx, child{Floor: c}); err != nil {
		return nil, err
	}
	s, err := b.startSide(ctx, floorSide, c.XDS, b.envoyOptions, b.fleet.at(0))
	if err != nil {
		return nil, err
	}
	s.add = func(context.Context, domain) error { return nil } // it has them all
	s.edit = func(ctx context.Context, d domain) error { return c.tell(ctx, orderEdit, d.Name) }
	s.editSite = func(ctx context.Context, version string) error { return c.tell(ctx, orderSite, version) }
	return s, nil
}

// eagerAdds is few, as each takes seconds.
const eagerAdds = 3

// measureEager has the machine to itself, and stores only the names that the others hold.
func (b *bench) measureEager(ctx context.Context) error {
	return b.within(func(r *rig) error {
		c := &baselineConfig{Tenancy: b.tenancy, Domains: b.plan.held, Later: b.takeFresh(eagerAdds)}
		if err := reserve(&c.XDS, &c.Control); err != nil {
			return err
		}
		if err := r.startChild(ctx, child{Eager: c}); err != nil {
			return err
		}
		s, err := r.startSide(ctx, eagerSide, c.XDS, b.envoyOptions, b.fleet.at(0))
		if err != nil {
			return err
		}
		b.note(readyTime, eagerSide, s.ready.Seconds())
		if _, err := crawl(ctx, s.https, b.plan.held, crawlers); err != nil {
			return err
		}
		if err := b.noteMemory(ctx, s); err != nil {
			return err
		}
		s.add = func(ctx context.Context, d domain) error { return c.tell(ctx, orderAdd, d.Name) }
		var adds timing
		for _, d := range c.Later {
			took, err := s.timeAdd(ctx, d)
			if err != nil {
				return err
			}
			adds.each = append(adds.each, took)
		}
		b.note(addTime, eagerSide, adds.ms(50))
		return nil
	})
}
