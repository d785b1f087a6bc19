// Package bench measures a million domains beside a floor, an eager control plane and Caddy.
package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// The shapes of a fleet.
const (
	sharedShape  = "shared"
	tenantsShape = "tenants"
)

const (
	// fewFraction of the held names are stored when writes are first timed.
	fewFraction = 10
	// steps is how many parts the import has. The small deployment ends up with one of them.
	steps = 10
)

// Options are the scenario's settings.
type Options struct {
	Shapes    string `json:"shapes"`
	Stored    int    `json:"stored"`
	PerTenant int    `json:"domains_per_tenant"`
	Shards    int    `json:"shards"`
	Held      int    `json:"held"`
	Samples   int    `json:"samples"`
	Visits    int    `json:"zipf_visits"`
	Writes    int    `json:"writes"`
	SiteEdits int    `json:"site_edits"`
	Churn     int    `json:"churn"`
	Swarm     int    `json:"swarm_envoys"`
	SwarmHeld int    `json:"swarm_held"`
	envoyOptions
	caddy string
}

// AddFlags implements [rig.Scenario].
func (o *Options) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.Shapes, "shapes", sharedShape+","+tenantsShape, "one shared site, and a site and origin for each tenant")
	flags.IntVar(&o.Stored, "stored", 1_000_000, "domains to store")
	flags.IntVar(&o.PerTenant, "per-tenant", 10, "domains of each tenant, where they have sites of their own")
	flags.IntVar(&o.Shards, "shards", 3, "shards")
	flags.IntVar(&o.Held, "held", 10_000, "domains that Envoy holds when the measuring starts")
	flags.IntVar(&o.Samples, "samples", 1000, "first requests to time, cold and again warm")
	flags.IntVar(&o.Visits, "visits", 2000, "further visits to time as Zipf's law brings them, warm and cold")
	flags.IntVar(&o.Writes, "writes", 100, "domains to add, and then to edit")
	flags.IntVar(&o.SiteEdits, "site-edits", 3, "edits of the shared site")
	flags.IntVar(&o.Churn, "churn", 200, "domains that are loaded and deleted in each round of churn")
	flags.IntVar(&o.Swarm, "swarm", 1000, "simulated Envoys")
	flags.IntVar(&o.SwarmHeld, "swarm-held", 1000, "names that each of those holds")
	flags.IntVar(&o.Tables, "tables", render.DefaultTables, "route tables")
	flags.IntVar(&o.Workers, "workers", 1, "Envoy's worker threads")
	flags.StringVar(&o.caddy, "caddy", "caddy", "the Caddy binary, or empty to leave Caddy out")
}

func (o *Options) check() (err error) {
	if min(o.PerTenant, o.Samples, o.Visits, o.Writes, o.SiteEdits, o.Churn, o.Swarm, o.SwarmHeld) < 1 || o.Shards < 2 || o.Held < 2*fewFraction {
		return fmt.Errorf("every number must be positive, -shards at least 2, and -held at least %d", 2*fewFraction)
	}
	if most := o.Held + o.Visits + 4*o.Samples + churnRounds*o.Churn; o.Stored < most {
		return fmt.Errorf("-stored must be at least the %d names that may be visited", most)
	}
	for name := range strings.SplitSeq(o.Shapes, ",") {
		if name != sharedShape && name != tenantsShape {
			return fmt.Errorf("-shapes: %q is not %s or %s", name, sharedShape, tenantsShape)
		}
	}
	if o.caddy != "" {
		o.caddy, err = exec.LookPath(o.caddy)
		if err != nil {
			return errors.Join(err, errors.New(`install Caddy, or leave it out with -caddy ""`))
		}
	}
	return nil
}

// Measure implements [rig.Scenario].
func (o *Options) Measure(ctx context.Context, r *rig.Rig) (rig.Report, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	f, err := r.NewFleet(ctx, rig.NumberedDomains(o.Stored+o.unstored()))
	if err != nil {
		return nil, err
	}
	result := &benchReport{Options: *o, CPUs: runtime.NumCPU()}
	for name := range strings.SplitSeq(o.Shapes, ",") {
		err := r.Within(func(r *rig.Rig) error {
			b := newBench(o, r, f, name)
			defer func() { result.Runs = append(result.Runs, b.result.judged(o)) }()
			return b.run(ctx)
		})
		if err != nil {
			// An hour's figures are worth having, though the command fails.
			result.Stopped = fmt.Sprintf("%s: %v", name, err)
			break
		}
	}
	return result, nil
}

// unstored is how many domains a run adds by single writes: twice on four sides, and the eager one's.
func (o *Options) unstored() int { return 2*4*o.Writes + eagerAdds }

// A bench is the run of one shape.
type bench struct {
	*Options
	*rig.Rig
	fleet   *rig.Fleet
	tenancy rig.Tenancy
	result  *shapeRun
	plan    plan

	// small grows as the run goes on, to be compared with big at each size that has a target.
	big, small *rig.Deployment
	relay      relay
	sides      map[sideName]*side
	// fresh is what is left of the domains that no deployment has.
	fresh []rig.Domain
}

func newBench(o *Options, r *rig.Rig, f *rig.Fleet, name string) *bench {
	b := &bench{
		Options: o, Rig: r, fleet: f, tenancy: rig.Tenancy{Origin: r.OriginAddr()}, plan: o.planVisits(f),
		result: &shapeRun{Shape: name, Figures: make(figures)}, sides: make(map[sideName]*side), fresh: f.Slice(o.Stored, o.Stored+o.unstored()),
	}
	if name == tenantsShape {
		b.tenancy.Tenants = max(o.Stored/o.PerTenant, 1)
		for i := range b.fresh { // so that they are of tenants that even the small deployment has
			b.fresh[i].Number = b.tenancy.Tenants + i%(o.Held/fewFraction)
		}
	}
	return b
}

func (b *bench) run(ctx context.Context) error {
	type stage struct {
		doing  string
		do     func(context.Context) error
		shared bool // only
	}
	for _, s := range []stage{
		{doing: "loading an eager Envoy", do: b.measureEager},
		{doing: "importing", do: b.measureImport},
		{doing: "writing the same to a bare etcd", do: b.measureRawWrite},
		{doing: "starting the proxies", do: b.startSides},
		{doing: "timing writes while few names are held", do: b.measureEarlyWrites},
		{doing: "filling the proxies", do: b.measureFill},
		{doing: "timing first requests", do: b.measureFirstRequests},
		{doing: "timing writes", do: b.measureWrites},
		{doing: "timing first requests during an import", do: b.measureServingWhileImporting},
		{doing: "reading the shards' memory, and listing", do: b.measureShards},
		{doing: "loading and deleting", do: b.measureChurn, shared: true},
		{doing: "editing the shared site", do: b.measureSiteEdits, shared: true},
		{doing: "running a swarm", do: b.measureSwarm, shared: true},
		{doing: "restarting a shard", do: b.measureRestart},
	} {
		if s.shared && !b.tenancy.Shared() {
			continue
		}
		b.Say("%s: %s", b.result.Shape, s.doing)
		runtime.GC() // of what the last stage left in this process
		if err := s.do(ctx); err != nil {
			return fmt.Errorf("%s: %w", s.doing, err)
		}
	}
	return nil
}

// pick returns those of the named sides that there are.
func (b *bench) pick(names ...sideName) (sides []*side) {
	for _, name := range names {
		if s := b.sides[name]; s != nil {
			sides = append(sides, s)
		}
	}
	return sides
}

func (b *bench) all() []*side { return b.pick(shardSide, floorSide, routerSide, caddySide, smallSide) }

// retire stops sides that are not needed again.
func (b *bench) retire(names ...sideName) {
	for _, s := range b.pick(names...) {
		s.stop()
		delete(b.sides, s.name)
	}
}

func (b *bench) takeFresh(n int) []rig.Domain {
	taken := slices.Clone(b.fresh[:n])
	b.fresh = b.fresh[n:]
	return taken
}

func (b *bench) note(m metric, s sideName, value float64) { b.result.Figures.set(m, s, value) }
