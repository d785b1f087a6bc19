package bench

import (
	"context"
	"net/netip"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/baseline"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// A relay is the router side's own router.
type relay struct {
	xds     netip.AddrPort
	process *harness.Process
}

func (b *bench) startSides(ctx context.Context) (err error) {
	b.small, err = b.Deploy(ctx, "small", b.Shards, b.tenancy)
	if err != nil {
		return err
	}
	if err := b.small.GrowTo(ctx, b.fleet, b.Held/fewFraction); err != nil {
		return err
	}
	if err := harness.Reserve(&b.relay.xds); err != nil {
		return err
	}
	b.relay.process, err = b.big.StartRouter(ctx, b.relay.xds)
	if err != nil {
		return err
	}
	for _, start := range []func() (*side, error){
		func() (*side, error) { return b.startShingleSide(ctx, smallSide, b.small, b.small.Shards[0].XDS) },
		func() (*side, error) { return b.startFloorSide(ctx) },
		func() (*side, error) { return b.startShingleSide(ctx, shardSide, b.big, b.big.Shards[0].XDS) },
		func() (*side, error) { return b.startShingleSide(ctx, routerSide, b.big, b.relay.xds) },
	} {
		s, err := start()
		if err != nil {
			return err
		}
		b.sides[s.name] = s
	}
	if b.caddy != "" {
		b.sides[caddySide], err = startCaddy(ctx, b.Rig, b.caddy, b.plan.visited)
		if err != nil {
			return err
		}
	}
	for _, s := range b.all() {
		b.note(readyTime, s.name, s.ready.Seconds())
	}
	return nil
}

func (b *bench) startShingleSide(ctx context.Context, name sideName, on *rig.Deployment, xds netip.AddrPort) (*side, error) {
	s, err := startSide(ctx, b.Rig, name, xds, b.envoyOptions, b.fleet.At(0))
	if err != nil {
		return nil, err
	}
	s.add = func(ctx context.Context, d rig.Domain) error {
		_, err := on.Client().CreateDomain(ctx, &shinglev1.CreateDomainRequest{
			Parent: "tenants/" + b.tenancy.Tenant(d), DomainId: d.Name, Domain: b.tenancy.Resource(d),
		})
		return err
	}
	s.edit = func(ctx context.Context, d rig.Domain) error { return setMetadata(ctx, on, d, baseline.EditedMetadata) }
	s.editSite = func(ctx context.Context, version string) error {
		d := b.fleet.At(0)
		site, err := on.Client().UpdateSite(ctx, &shinglev1.UpdateSiteRequest{
			Site:       &shinglev1.Site{Name: b.tenancy.SiteName(d), Config: b.tenancy.Config(d, version)},
			UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"config"}},
		})
		if err != nil {
			return err
		}
		return on.Wait(ctx, site.GetChangeToken())
	}
	return s, nil
}

func setMetadata(ctx context.Context, d *rig.Deployment, of rig.Domain, metadata map[string]string) error {
	_, err := d.Client().UpdateDomain(ctx, &shinglev1.UpdateDomainRequest{Domain: &shinglev1.Domain{Name: d.Tenancy.DomainName(of), Metadata: metadata}})
	return err
}

func (b *bench) startFloorSide(ctx context.Context) (*side, error) {
	c := &baseline.Config{Tenancy: b.tenancy, Tables: b.Tables, Domains: b.plan.visited, Later: b.fresh}
	if err := harness.Reserve(&c.XDS, &c.Control); err != nil {
		return nil, err
	}
	if err := b.StartChild(ctx, c); err != nil {
		return nil, err
	}
	s, err := startSide(ctx, b.Rig, floorSide, c.XDS, b.envoyOptions, b.fleet.At(0))
	if err != nil {
		return nil, err
	}
	s.add = func(context.Context, rig.Domain) error { return nil } // it has them all
	s.edit = func(ctx context.Context, d rig.Domain) error { return c.Tell(ctx, baseline.OrderEdit, d.Name) }
	s.editSite = func(ctx context.Context, version string) error { return c.Tell(ctx, baseline.OrderSite, version) }
	return s, nil
}

// eagerAdds is few, as each takes seconds.
const eagerAdds = 3

// measureEager has the machine to itself, and stores only the names that the others hold.
func (b *bench) measureEager(ctx context.Context) error {
	return b.Within(func(r *rig.Rig) error {
		c := &baseline.Config{Eager: true, Tenancy: b.tenancy, Domains: b.plan.held, Later: b.takeFresh(eagerAdds)}
		if err := harness.Reserve(&c.XDS, &c.Control); err != nil {
			return err
		}
		if err := r.StartChild(ctx, c); err != nil {
			return err
		}
		s, err := startSide(ctx, r, eagerSide, c.XDS, b.envoyOptions, b.fleet.At(0))
		if err != nil {
			return err
		}
		b.note(readyTime, eagerSide, s.ready.Seconds())
		if _, err := rig.Crawl(ctx, s.https, b.plan.held, rig.Crawlers); err != nil {
			return err
		}
		if err := b.noteMemory(ctx, s); err != nil {
			return err
		}
		s.add = func(ctx context.Context, d rig.Domain) error { return c.Tell(ctx, baseline.OrderAdd, d.Name) }
		var adds rig.Timing
		for _, d := range c.Later {
			took, err := s.timeAdd(ctx, d)
			if err != nil {
				return err
			}
			adds.Each = append(adds.Each, took)
		}
		b.note(addTime, eagerSide, adds.Millis(50))
		return nil
	})
}
