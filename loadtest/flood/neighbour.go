package flood

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"runtime"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	// The measured tenant stays within the default rate of writes.
	measuredWriteRate = 8
	operatorWriteRate = 1
)

// NeighbourOptions are the settings of the scenario in which one tenant uses its quotas to
// the full while another is measured.
type NeighbourOptions struct {
	Duration       time.Duration `json:"duration"`
	ColdRate       float64       `json:"cold_rate"`
	CrawlRate      float64       `json:"crawl_rate"`
	Quota          string        `json:"quota"`
	MaxConnections int           `json:"max_connections"`
	Niceness       int           `json:"niceness"`
	Tables         int           `json:"tables"`
	Workers        int           `json:"envoy_workers"`
}

// AddFlags implements [rig.Scenario].
func (o *NeighbourOptions) AddFlags(flags *flag.FlagSet) {
	flags.DurationVar(&o.Duration, "duration", time.Minute, "how long the tenant is measured alone, and then beside the hostile one")
	flags.Float64Var(&o.ColdRate, "cold-rate", 30, "cold names of the measured tenant a second")
	flags.Float64Var(&o.CrawlRate, "crawl-rate", 30, "cold names of the hostile tenant a second")
	flags.StringVar(&o.Quota, "quota", "", "the hostile tenant's limits, such as domains=100,sites=5, in place of the defaults")
	flags.IntVar(&o.Niceness, "nice", 19, "the niceness of the hostile tenant's own callers, visitors and origin")
	flags.IntVar(&o.MaxConnections, "max-connections", 10_000, "Envoy's limit, half of which is the most slow requests that a tenant can have")
	flags.IntVar(&o.Tables, "tables", render.DefaultTables, "buckets")
	flags.IntVar(&o.Workers, "workers", 1, "Envoy's worker threads")
}

// A neighbourhood is one shard and one Envoy, with the two tenants.
type neighbourhood struct {
	*NeighbourOptions
	*rig.Deployment
	envoy   *harness.Envoy
	hostile *hostile

	// These are the measured tenant's. Each of its domains is visited once.
	api  *harness.API
	cold []rig.Domain
}

// Measure implements [rig.Scenario].
func (o *NeighbourOptions) Measure(ctx context.Context, on *rig.Rig) (rig.Report, error) {
	if o.Duration < time.Second || !(min(o.ColdRate, o.CrawlRate) >= 1) {
		return nil, errors.New("-duration must be at least 1s, and every rate at least 1")
	}
	n := &neighbourhood{NeighbourOptions: o}
	if err := n.setUp(ctx, on); err != nil {
		return nil, err
	}
	runtime.GC() // of what storing left in this process

	r := &neighbourReport{Options: *o, CPUs: runtime.NumCPU()}
	n.Say("measuring one tenant alone")
	r.Quiet = n.measure(ctx, n.cold[:len(n.cold)/2])

	n.Say("measuring it beside the hostile one")
	err := n.hostile.start(ctx, o.Niceness)
	if err != nil {
		return nil, err
	}
	r.Beside = n.measure(ctx, n.cold[len(n.cold)/2:])
	if r.Hostile, err = n.hostile.usage(ctx); err == nil {
		r.Suspension = n.suspend(ctx)
	}
	return r, errors.Join(err, ctx.Err())
}

func (n *neighbourhood) setUp(ctx context.Context, on *rig.Rig) (err error) {
	limits := new(shinglev1.Quota)
	if n.Quota != "" {
		if _, err := quota.Parse(n.Quota, limits); err != nil {
			return fmt.Errorf("-quota: %w", err)
		}
	}
	count := 2 * int(n.Duration.Seconds()*n.ColdRate)
	fleet, err := on.NewFleet(ctx, rig.NumberedDomains(count))
	if err != nil {
		return err
	}
	n.Deployment, err = on.Deploy(ctx, "neighbour", 1, rig.Tenancy{Origin: on.OriginAddr()})
	if err != nil {
		return err
	}
	if err := n.GrowTo(ctx, fleet, count); err != nil {
		return err
	}
	n.cold = fleet.Slice(0, count)
	n.api, _, err = n.TenantClient(ctx, rig.TenantID)
	if err != nil {
		return err
	}
	n.hostile, err = newHostile(ctx, n.Deployment, limits, n.CrawlRate)
	if err != nil {
		return err
	}
	n.envoy, err = n.StartReadyEnvoy(ctx, harness.EnvoyConfig{
		NodeID: "neighbour", XDS: n.Shards[0].XDS.String(), Workers: n.Workers, Tables: n.Tables,
		Flags: []string{"--max-connections", strconv.Itoa(n.MaxConnections), "--origin-roots", n.hostile.rootsFile},
	})
	n.hostile.envoy = n.envoy
	return err
}

// measure visits each of cold, and meanwhile writes as the measured tenant and as the operator.
func (n *neighbourhood) measure(ctx context.Context, cold []rig.Domain) experience {
	var visits, writes, operator timings
	seconds := n.Duration.Seconds()
	var all sync.WaitGroup
	all.Go(func() {
		rig.Pace(ctx, 0, len(cold), n.ColdRate, func(i int) { visits.note(rig.Visit(ctx, n.envoy.HTTPS, cold[i])) })
	})
	all.Go(func() {
		rig.Pace(ctx, 0, int(seconds*measuredWriteRate), measuredWriteRate, func(int) {
			writes.time(func() error { return n.editDraft(ctx) })
		})
	})
	all.Go(func() {
		rig.Pace(ctx, 0, int(seconds*operatorWriteRate), operatorWriteRate, func(int) {
			operator.time(func() error {
				_, err := n.Client().UpdateTenant(ctx, &shinglev1.UpdateTenantRequest{Tenant: &shinglev1.Tenant{Name: hostileName, DisplayName: time.Now().String()}})
				return err
			})
		})
	})
	all.Wait()
	return experience{Cold: visits.summary(), Writes: writes.summary(), Operator: operator.summary()}
}

// editDraft writes a new version of a site that no domain names, so that the measured tenant's
// writes add nothing to what its visitors wait for.
func (n *neighbourhood) editDraft(ctx context.Context) error {
	site := &shinglev1.Site{Name: "tenants/" + rig.TenantID + "/sites/draft", Config: n.Tenancy.Config(rig.Domain{}, time.Now().String())}
	_, err := n.api.UpdateSite(ctx, &shinglev1.UpdateSiteRequest{Site: site, AllowMissing: true})
	return err
}

// suspend suspends the hostile tenant while it is at work, and checks that this has taken effect.
func (n *neighbourhood) suspend(ctx context.Context) series {
	var suspension timings
	suspension.time(func() error {
		written, err := n.Client().UpdateTenant(ctx, &shinglev1.UpdateTenantRequest{Tenant: &shinglev1.Tenant{Name: hostileName, Suspended: true}})
		if err != nil {
			return err
		}
		return n.Wait(ctx, written.GetChangeToken())
	})
	suspension.failed.note(n.checkSuspended(ctx))
	return suspension.summary()
}

func (n *neighbourhood) checkSuspended(ctx context.Context) error {
	d := n.hostile.domain(0)
	line, err := rig.OpenLine(ctx, n.envoy.HTTPS, d)
	if err != nil {
		return err
	}
	defer line.Close()
	got, err := line.Get(ctx, d.Name, "/")
	if err != nil || got.Status != http.StatusForbidden {
		return errors.Join(err, fmt.Errorf("a suspended tenant's domain answers %d", got.Status))
	}
	// It may be over its rate of calls as well.
	code := status.Code(n.hostile.repoint(ctx, 0))
	if code != codes.PermissionDenied && code != codes.ResourceExhausted {
		return fmt.Errorf("a suspended tenant's write gets %s", code)
	}
	return nil
}

// timings gathers how long calls took, and their failures. It is safe for concurrent use.
type timings struct {
	mu     sync.Mutex
	times  []time.Duration
	failed tally
}

func (t *timings) note(took time.Duration, err error) {
	t.failed.note(err)
	if err == nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.times = append(t.times, took)
	}
}

func (t *timings) time(call func() error) {
	start := time.Now()
	err := call()
	t.note(time.Since(start), err)
}

func (t *timings) summary() series { return series{latencyOf(t.times), t.failed.failures} }
