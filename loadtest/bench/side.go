package bench

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// The sides that are compared.
const (
	shardSide   sideName = "shard"  // an Envoy on a shard
	routerSide  sideName = "router" // an Envoy behind a router of its own
	caddySide   sideName = "caddy"
	bareSide    sideName = "bare"    // an Envoy with one static route
	releaseSide sideName = "release" // an Envoy on a shard of the last release
	etcdSide    sideName = "etcd"    // with no Shingle
)

type sideName string

const (
	// Sides take turns of this many visits, so that whatever else the machine is doing falls on all.
	crawlTurn  = 250
	sampleTurn = 20

	readyLimit = 5 * time.Minute
)

// A side is a proxy, with whatever feeds it.
type side struct {
	name  sideName
	https netip.AddrPort
	pid   int
	stop  func()
	envoy *harness.Envoy // nil for Caddy
	// ready is from its start until it had served a domain.
	ready time.Duration
	// instead, if set, gives the domain that it is visited for in place of another side's.
	instead func(rig.Domain) rig.Domain
}

// startSide starts an Envoy that never evicts, and has it serve first.
func startSide(ctx context.Context, r *rig.Rig, name sideName, xds netip.AddrPort, o envoyOptions, first rig.Domain) (*side, error) {
	start := time.Now()
	e, err := r.StartEnvoy(ctx, harness.EnvoyConfig{
		NodeID: string(name), XDS: xds.String(), Workers: o.Workers, Tables: o.Tables, Flags: []string{"--budget", "100GiB", "--idle-after", "24h"},
	})
	if err != nil {
		return nil, err
	}
	s := &side{name: name, https: e.HTTPS, pid: e.PID(), stop: e.Stop, envoy: e}
	return s, s.awaitFirst(ctx, start, first, &e.Log)
}

type envoyOptions struct {
	Tables  int `json:"tables"`
	Workers int `json:"envoy_workers"`
}

func (s *side) awaitFirst(ctx context.Context, start time.Time, first rig.Domain, log *harness.Log) (err error) {
	s.ready, err = rig.Until(ctx, start, readyLimit, func() error {
		_, err := rig.Visit(ctx, s.https, first)
		return err
	})
	if err != nil {
		return fmt.Errorf("the %s side does not serve: %w\n%s", s.name, err, log)
	}
	return nil
}

// inTurns gives every side all the domains, so many at a turn. Each round, another goes first.
func inTurns(sides []*side, domains []rig.Domain, size int, do func(*side, []rig.Domain) error) error {
	sides = slices.Clone(sides)
	for turn := range slices.Chunk(domains, size) {
		for _, s := range sides {
			if err := do(s, turn); err != nil {
				return fmt.Errorf("the %s side: %w", s.name, err)
			}
		}
		sides = append(sides[1:], sides[0])
	}
	return nil
}

// crawlAll has every side visit domains, several at a time.
func crawlAll(ctx context.Context, sides []*side, domains []rig.Domain) (map[sideName]rig.Timing, error) {
	return timeAll(ctx, sides, domains, crawlTurn, rig.Crawlers)
}

// sampleAll has every side visit domains, one at a time.
func sampleAll(ctx context.Context, sides []*side, domains []rig.Domain) (map[sideName]rig.Timing, error) {
	return timeAll(ctx, sides, domains, sampleTurn, 1)
}

func timeAll(ctx context.Context, sides []*side, domains []rig.Domain, size, atOnce int) (map[sideName]rig.Timing, error) {
	timings := make(map[sideName]rig.Timing)
	err := inTurns(sides, domains, size, func(s *side, turn []rig.Domain) error {
		if s.instead != nil {
			turn = slices.Clone(turn)
			for i, d := range turn {
				turn[i] = s.instead(d)
			}
		}
		t, err := rig.Crawl(ctx, s.https, turn, atOnce)
		timings[s.name] = rig.Timing{Each: append(timings[s.name].Each, t.Each...), All: timings[s.name].All + t.All}
		return err
	})
	return timings, err
}
