// Package flood sends a crawl and junk to an Envoy with a small budget, and sees that every process stays bounded.
package flood

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	wildcardParent = "platform.test"
	longName       = "a-name-with-letters-enough-for-endless-spellings.test"
	// junkMark is in every name that does not exist, and in no other.
	junkMark = "junk-"

	// One hot name in this many is used only over a connection that stays open.
	lineEvery = 10
	// junkLines is how many connections carry the junk Hosts.
	junkLines = 8
	// tidyTimeout is how long Shingle has to clear up after the last phase.
	tidyTimeout = time.Minute
)

// Options are the scenario's settings.
type Options struct {
	Held      int `json:"held"`
	Hot       int `json:"hot"`
	Crawl     int `json:"crawl"`
	SNIs      int `json:"unknown_snis"`
	Hosts     int `json:"junk_hosts"`
	Labels    int `json:"labels"`
	Spellings int `json:"spellings"`
	Samples   int `json:"samples"`

	HotRate  float64 `json:"hot_rate"`
	LoadRate float64 `json:"load_rate"`
	SNIRate  float64 `json:"sni_rate"`
	HostRate float64 `json:"host_rate"`
	ColdRate float64 `json:"cold_rate"`

	Tables  int `json:"tables"`
	Workers int `json:"envoy_workers"`
}

// AddFlags implements [rig.Scenario].
func (o *Options) AddFlags(flags *flag.FlagSet) {
	flags.IntVar(&o.Held, "held", 5000, "domains that Envoy's budget has room for")
	flags.IntVar(&o.Hot, "hot", 1000, "domains under steady traffic")
	flags.IntVar(&o.Crawl, "crawl", 100_000, "further domains to store and crawl")
	flags.IntVar(&o.SNIs, "snis", 200_000, "unknown SNIs")
	flags.IntVar(&o.Hosts, "hosts", 100_000, "junk Hosts on valid connections")
	flags.IntVar(&o.Labels, "labels", 100_000, "labels under one wildcard, each as an SNI")
	flags.IntVar(&o.Spellings, "spellings", 5000, "letter-case spellings of one name")
	flags.IntVar(&o.Samples, "samples", 1000, "cold names to time under each kind of warm traffic")
	flags.Float64Var(&o.HotRate, "hot-rate", 200, "requests a second for the hot names together")
	flags.Float64Var(&o.LoadRate, "load-rate", 400, "crawled domains, labels or spellings a second")
	flags.Float64Var(&o.SNIRate, "sni-rate", 600, "unknown SNIs a second")
	flags.Float64Var(&o.HostRate, "host-rate", 2000, "junk Hosts a second")
	flags.Float64Var(&o.ColdRate, "cold-rate", 30, "cold names to time a second")
	flags.IntVar(&o.Tables, "tables", render.DefaultTables, "buckets")
	flags.IntVar(&o.Workers, "workers", 1, "Envoy's worker threads")
}

func (o *Options) check() error {
	switch {
	case min(o.SNIs, o.Hosts, o.Labels, o.Spellings, o.Samples) < 2:
		return errors.New("-snis, -hosts, -labels, -spellings and -samples must be at least 2")
	case !(min(o.HotRate, o.LoadRate, o.SNIRate, o.HostRate, o.ColdRate) >= 1):
		return errors.New("every rate must be at least 1")
	case o.Hot < lineEvery || o.Held <= o.Hot || o.Crawl < 2*o.Held:
		return fmt.Errorf("-hot must be at least %d, -held more than that, and -crawl at least twice -held", lineEvery)
	}
	return nil
}

// A flood is one Envoy with a small budget, on one shard, with a tap between them.
type flood struct {
	*Options
	*rig.Rig
	envoy *harness.Envoy
	tap   *tap
	shard *harness.Process

	hot, crawled   []rig.Domain
	wildcard, long rig.Domain
	hotLines       []*rig.Line // for every lineEvery'th hot name
	junkLines      []*rig.Line

	// What Shingle reckons that each costs Envoy, in bytes.
	stubCost, secretCost, budget int64

	fetches    map[string]*atomic.Int64 // by stored domain; the hot ones share hotFetches
	hotFetches atomic.Int64
	allFetches atomic.Int64

	hotTurn, coldTurn atomic.Int64
}

// Measure implements [rig.Scenario].
func (o *Options) Measure(ctx context.Context, on *rig.Rig) (rig.Report, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	f := &flood{Options: o, Rig: on}
	if err := f.setUp(ctx); err != nil {
		return nil, err
	}
	runtime.GC() // of what storing left in this process

	r := &floodReport{Options: *o, CPUs: runtime.NumCPU(), Budget: f.budget}
	streams := f.tap.streams.Load()
	for _, p := range f.phases() {
		result, err := f.runPhase(ctx, p)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		r.Phases = append(r.Phases, result)
	}
	var err error
	r.Left, err = f.awaitTidy(ctx)
	if err != nil {
		return nil, err
	}
	r.LostStreams = f.tap.streams.Load() - streams
	r.Afterwards, err = f.revisit(ctx)
	return r, err
}

func (f *flood) setUp(ctx context.Context) error {
	names := append([]string{"*." + wildcardParent, longName}, rig.NumberedDomains(f.Hot+f.Crawl)...)
	stored, err := f.NewFleet(ctx, names)
	if err != nil {
		return err
	}
	deployed, err := f.Deploy(ctx, "flood", 1, rig.Tenancy{Origin: f.OriginAddr(), Routes: 1})
	if err != nil {
		return err
	}
	if err := deployed.GrowTo(ctx, stored, len(names)); err != nil {
		return err
	}
	shard, fleet := deployed.Shards[0], stored.Slice(0, len(names))
	f.shard = shard.Process
	f.wildcard, f.long, f.hot, f.crawled = fleet[0], fleet[1], fleet[2:2+f.Hot], fleet[2+f.Hot:]
	f.fetches = make(map[string]*atomic.Int64, len(fleet))
	for _, d := range f.crawled {
		f.fetches[d.Name] = new(atomic.Int64)
	}
	for _, d := range f.hot {
		f.fetches[d.Name] = &f.hotFetches
	}

	site := rig.NewSite(rig.SiteConfig(f.Origin.URL))
	f.stubCost, f.secretCost = render.Stub("", render.OnlyHTTPS, render.NewLabel(rig.TenantID, 1, "", nil)).Cost, render.Secret(f.hot[0].Bundle).Cost
	f.budget = int64(f.Held)*(f.stubCost+f.secretCost) + site.Table.Cost + site.Clusters[0].Cost
	config := harness.EnvoyConfig{NodeID: "flood", Workers: f.Workers, Tables: f.Tables, Flags: []string{"--budget", strconv.FormatInt(f.budget, 10)}}
	f.tap, config.XDS, err = startTap(f.Rig, shard.XDS, f.noteFetch)
	if err != nil {
		return err
	}
	f.envoy, err = f.StartReadyEnvoy(ctx, config)
	if err != nil {
		return err
	}

	f.Say("loading %d hot names", f.Hot)
	if _, err := rig.Crawl(ctx, f.envoy.HTTPS, f.hot, rig.Crawlers); err != nil {
		return err
	}
	for some := range slices.Chunk(f.hot, lineEvery) {
		l, err := f.openLine(ctx, some[0])
		if err != nil {
			return err
		}
		f.hotLines = append(f.hotLines, l)
	}
	return nil
}

func (f *flood) openLine(ctx context.Context, d rig.Domain) (*rig.Line, error) {
	l, err := rig.OpenLine(ctx, f.envoy.HTTPS, d)
	if err == nil {
		f.CloseLater(l)
	}
	return l, err
}

func (f *flood) noteFetch(name string) {
	f.allFetches.Add(1)
	if n := f.fetches[name]; n != nil {
		n.Add(1)
	}
}

func (f *flood) phases() []phase {
	return []phase{{
		name: "crawl", count: f.Crawl, rate: f.LoadRate,
		send: func(ctx context.Context, i int) error { return f.visit(ctx, f.crawled[i]) },
	}, {
		name: "unknown SNIs", count: f.SNIs, rate: f.SNIRate,
		send: func(ctx context.Context, i int) error {
			return rig.VisitUnknown(ctx, f.envoy.HTTPS, fmt.Sprintf("www.%s%d.test", junkMark, i))
		},
		warm: func(ctx context.Context, i int) error { return f.visitHot(ctx, i, false) },
	}, {
		name: "junk Hosts", count: f.Hosts, rate: f.HostRate,
		prepare: f.openJunkLines,
		send: func(ctx context.Context, i int) error {
			l := f.junkLines[i%junkLines]
			return l.VisitUnknown(ctx, fmt.Sprintf("%s%d.%s", junkMark, i, l.Name))
		},
		warm: func(ctx context.Context, i int) error { return f.junkLines[i%junkLines].Visit(ctx) },
	}, {
		name: "wildcard labels", count: f.Labels, rate: f.LoadRate,
		send: func(ctx context.Context, i int) error {
			return f.visit(ctx, rig.Domain{Name: fmt.Sprintf("label-%d.%s", i, wildcardParent), Bundle: f.wildcard.Bundle})
		},
	}, {
		name: "spellings", count: f.Spellings, rate: f.LoadRate,
		send: func(ctx context.Context, i int) error {
			return f.visit(ctx, rig.Domain{Name: spell(longName, i), Bundle: f.long.Bundle})
		},
	}}
}

func (f *flood) openJunkLines(ctx context.Context) error {
	for _, d := range f.hot[1 : 1+junkLines] {
		l, err := f.openLine(ctx, d)
		if err != nil {
			return err
		}
		f.junkLines = append(f.junkLines, l)
	}
	return nil
}

func (f *flood) visit(ctx context.Context, d rig.Domain) error {
	_, err := rig.Visit(ctx, f.envoy.HTTPS, d)
	return err
}

// visitHot visits the hot name whose turn it is. Without lines, a name that has one gives
// its turn to its neighbour.
func (f *flood) visitHot(ctx context.Context, turn int, lines bool) error {
	switch i := turn % f.Hot; {
	case i%lineEvery != 0:
		return f.visit(ctx, f.hot[i])
	case lines:
		return f.hotLines[i/lineEvery].Visit(ctx)
	}
	return f.visitHot(ctx, turn+1, lines)
}

// spell returns name with a capital for each bit of n that is set.
func spell(name string, n int) string {
	spelling := []byte(name)
	for i, c := range spelling {
		if 'a' <= c && c <= 'z' {
			spelling[i] -= byte(n&1) * ('a' - 'A')
			n >>= 1
		}
	}
	return string(spelling)
}

// holdings returns what Envoy has. The shard does not see the reconnect that this takes.
func (f *flood) holdings(ctx context.Context) (h holdings, err error) {
	first, err := f.tap.reconnect(ctx, true)
	if err != nil {
		return h, err
	}
	h.listing = listingOf(first)
	h.Secrets, err = f.envoy.Stat(ctx, harness.SecretsHeld)
	h.Cost = int64(h.Hosts)*f.stubCost + int64(h.Secrets)*f.secretCost
	return h, err
}

// awaitTidy returns what Envoy has once that is as it should be, or at tidyTimeout.
func (f *flood) awaitTidy(ctx context.Context) (holdings, error) {
	for start := time.Now(); ; {
		h, err := f.holdings(ctx)
		if err != nil || h.Junk == 0 && h.Cost <= f.budget || time.Since(start) > tidyTimeout {
			return h, err
		}
	}
}

// revisit checks that names work after a reconnect that the shard does see: the hot ones,
// and as many of those that the crawl left evicted.
func (f *flood) revisit(ctx context.Context) (failures, error) {
	var failed tally
	if _, err := f.tap.reconnect(ctx, false); err != nil {
		return failures{}, err
	}
	rig.Pace(ctx, 0, f.Hot, f.LoadRate, func(i int) {
		failed.note(f.visitHot(ctx, i, true))
		failed.note(f.visit(ctx, f.crawled[i]))
	})
	return failed.failures, ctx.Err()
}
