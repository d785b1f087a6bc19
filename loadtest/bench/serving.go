package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// startSides starts an Envoy on a shard, which is the first side, and Caddy with the certificates of a shape.
func (b *bench) startSides(ctx context.Context, r *rig.Rig, first rig.Domain, ofCaddy shape) ([]*side, error) {
	s, err := startSide(ctx, r, shardSide, b.deployment.Shards[0].XDS, b.envoyOptions, first)
	if err != nil || b.caddy == "" {
		return []*side{s}, err
	}
	caddy, err := startCaddy(ctx, r, b.caddy, ofCaddy)
	return []*side{s, caddy}, err
}

// timeFirstRequests fills the sides with the first of domains, and then times the next, cold and again warm.
func (b *bench) timeFirstRequests(ctx context.Context, of shapeName, sides []*side, domains []rig.Domain) error {
	filling, err := crawlAll(ctx, sides, domains[1:b.Held]) // each has served the first
	if err != nil {
		return err
	}
	samples := domains[b.Held:b.visited()]
	cold, err := sampleAll(ctx, sides, samples)
	if err != nil {
		return err
	}
	warm, err := sampleAll(ctx, sides, samples)
	if err != nil {
		return err
	}
	for _, s := range sides {
		resident, err := rig.ResidentMiB(ctx, s.pid)
		if err != nil {
			return err
		}
		for m, value := range map[metric]float64{
			coldP50: cold[s.name].Millis(50), coldP99: cold[s.name].Millis(99), warmP50: warm[s.name].Millis(50),
			coldRate: filling[s.name].PerSecond(), proxyMemory: resident,
		} {
			b.figures.set(m.of(of), s.name, value)
		}
	}
	return nil
}

// checkSecrets makes sure that the names which were to be cold were, and that none has gone.
func (s *side) checkSecrets(ctx context.Context, want int) error {
	n, err := s.envoy.Stat(ctx, harness.SecretsHeld)
	if err == nil && n != want {
		return fmt.Errorf("the %s side holds %d secrets, and should hold %d", s.name, n, want)
	}
	return err
}

// weigh returns what Envoy's heap grows by for each of domains, in KiB. The first, which may bring a site, is left out.
func (s *side) weigh(ctx context.Context, domains []rig.Domain) (float64, error) {
	var heap [2]float64
	for i, part := range [][]rig.Domain{domains[:1], domains[1:]} {
		_, err := rig.Crawl(ctx, s.https, part, 1)
		if err == nil {
			heap[i], err = rig.HeapMiB(ctx, s.envoy)
		}
		if err != nil {
			return 0, err
		}
	}
	return (heap[1] - heap[0]) * (1 << 10) / float64(len(domains)-1), nil
}

func (b *bench) measureShared(ctx context.Context) error {
	return b.Within(func(r *rig.Rig) error {
		sides, err := b.startSides(ctx, r, b.shared.domains[0], b.shared)
		if err != nil {
			return err
		}
		var xds netip.AddrPort
		if err := harness.Reserve(&xds); err != nil {
			return err
		}
		router, err := b.deployment.StartRouter(ctx, xds)
		if err != nil {
			return err
		}
		behind, err := startSide(ctx, r, routerSide, xds, b.envoyOptions, b.shared.domains[0])
		if err != nil {
			return err
		}
		if err := b.timeFirstRequests(ctx, sharedShape, append(sides, behind), b.shared.domains); err != nil {
			return err
		}
		behind.stop()
		if err := cmp.Or(router.Stop(), sides[0].checkSecrets(ctx, b.visited())); err != nil {
			return err
		}
		return b.measureHolding(ctx, sides[0])
	})
}

// measureHolding takes the figures that depend on what the shared site's Envoy holds.
func (b *bench) measureHolding(ctx context.Context, s *side) error {
	for m, of := range map[metric]shape{narrowName: b.narrow, wideName: b.wide} {
		kib, err := s.weigh(ctx, of.domains)
		if err != nil {
			return err
		}
		b.figures.set(m, shardSide, kib)
	}
	mib, err := rig.AnonymousMiB(ctx, b.deployment.Shards[0].Process.PID())
	if err != nil {
		return err
	}
	b.notePeak(mib)
	return b.timeWrites(ctx, s)
}

func (b *bench) measureTenants(ctx context.Context) error {
	return b.Within(func(r *rig.Rig) error {
		sides, err := b.startSides(ctx, r, b.tenants.domains[0], b.tenants)
		if err != nil {
			return err
		}
		if err := b.timeFirstRequests(ctx, tenantsShape, sides, b.tenants.domains); err != nil {
			return err
		}
		if clusters, err := sides[0].envoy.Stat(ctx, "cluster_manager.active_clusters"); err != nil || clusters < b.visited() {
			return errors.Join(err, fmt.Errorf("there are %d clusters, so tenants share them", clusters))
		}
		return sides[0].checkSecrets(ctx, b.visited())
	})
}

// measureWildcard has Caddy serve the shared site's names, each with a certificate of its own.
func (b *bench) measureWildcard(ctx context.Context) error {
	return b.Within(func(r *rig.Rig) error {
		domains := b.wildcard.domains[1:]
		sides, err := b.startSides(ctx, r, domains[0], b.shared)
		if err != nil {
			return err
		}
		for _, caddy := range sides[1:] {
			caddy.instead = func(d rig.Domain) rig.Domain { return b.shared.domains[d.Number-1] }
		}
		// The first name has set off the wildcard's survey, and its chain follows.
		_, err = rig.Until(ctx, time.Now(), servedLimit, func() error {
			if n, err := sides[0].envoy.Stat(ctx, "listener_manager.listener_modified"); err != nil || n == 0 {
				return errors.Join(err, errors.New("the wildcard has no chain"))
			}
			return nil
		})
		if err != nil {
			return err
		}
		if err := b.timeFirstRequests(ctx, wildcardShape, sides, domains); err != nil {
			return err
		}
		kib, err := sides[0].weigh(ctx, domains[b.visited():])
		b.figures.set(wildcardName, shardSide, kib)
		return err
	})
}
