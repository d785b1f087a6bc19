package bench

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	listedPage = 100 // the API's default
	// The targets for a first page, in milliseconds.
	quickList, searchList = 200, 2000
)

// ListOptions are those of a run that times the first pages of lists and the console's pages, and weighs the shard that answers.
type ListOptions struct{ stored, samples int }

// AddFlags implements [rig.Scenario].
func (o *ListOptions) AddFlags(flags *flag.FlagSet) {
	flags.IntVar(&o.stored, "stored", 1_000_000, "domains in the store")
	flags.IntVar(&o.samples, "samples", 5, "times that each list with a target is asked for")
}

// A listCase is a list, and the plain way to tell what is in it.
type listCase struct {
	name                  string
	tenant, query, filter string
	has                   func(listed) bool
	target                float64 // 0 for none
}

func listCases() []listCase {
	starts := func(text string) func(listed) bool {
		return func(d listed) bool { return strings.HasPrefix(d.String(), text) }
	}
	contains := func(text string) func(listed) bool {
		return func(d listed) bool { return strings.Contains(d.String(), text) }
	}
	of := func(tenant string) func(listed) bool { return func(d listed) bool { return d.tenant == tenant } }
	return []listCase{
		{name: "All domains", has: func(listed) bool { return true }, target: quickList},
		{name: "By a prefix that a third have", query: "shop.*", has: starts("shop."), target: quickList},
		{name: "By a prefix that few have", filter: `hostname = "www.garden-12*"`, has: starts("www.garden-12"), target: quickList},
		{name: "By the site that has half", filter: `site = "platform/web"`, has: of(rig.TenantID), target: quickList},
		{name: "By a site that has ten", filter: `site = "tenants/tenant-7/sites/web"`, has: of("tenant-7"), target: quickList},
		{name: "By the tenant that has half", tenant: rig.TenantID, has: of(rig.TenantID), target: quickList},
		{name: "By a tenant that has ten", tenant: "tenant-7", has: of("tenant-7"), target: quickList},
		{name: "By a substring that many have", query: "shop", has: contains("shop"), target: searchList},
		{name: "By a substring that few have", query: "-123.", has: contains("-123."), target: searchList},
		{name: "By a substring that none has", query: "nowhere", has: contains("nowhere"), target: searchList},
		{name: "By a substring in Unicode", query: "ÜCH", has: contains("xn--"), target: searchList},
		{name: "By who must act", filter: "problems.actor:TENANT", has: func(d listed) bool { return d.expiring }},
		{name: "By state", filter: "state != ACTIVE", has: func(d listed) bool { return d.pending }},
		{name: "By metadata that one has", filter: `metadata.customer = "cus-123"`, has: func(d listed) bool { return d.customer == "cus-123" }},
	}
}

// Measure implements [rig.Scenario].
func (o *ListOptions) Measure(ctx context.Context, r *rig.Rig) (rig.Report, error) {
	if o.stored < 2000 || o.samples < 1 {
		return nil, errors.New("-stored must be at least 2000, and -samples positive")
	}
	d, err := r.Deploy(ctx, "lists", 1, rig.Tenancy{}, "--issuer", "none")
	if err != nil {
		return nil, err
	}
	f, err := newFiller(d)
	if err != nil {
		return nil, err
	}
	small, err := o.measureAt(ctx, f, o.stored/10)
	if err != nil {
		return nil, err
	}
	full, err := o.measureAt(ctx, f, o.stored)
	if err != nil {
		return nil, err
	}
	pages, err := timeConsole(ctx, d, o.samples)
	if err != nil {
		return nil, err
	}
	return append(append(full.times, pages...),
		finding{Name: "The shard's memory while it answers", Got: full.answering, Unit: " MiB"}.atMost(300),
		factor("That, over the same with a tenth of the domains", full.answering/small.answering).atMost(1.5),
		finding{Name: "The shard's memory while it loads", Got: full.loading, Unit: " MiB"}.atMost(300),
		finding{Name: "From a first start until it lists", Got: full.firstStart.Seconds(), Unit: " s"},
		finding{Name: "From a restart until it lists", Got: full.restart.Seconds(), Unit: " s"},
		finding{Name: "The catalog's file", Got: full.file, Unit: " MiB"},
	), nil
}

// listFigures are those of one size of the store. Memory is in MiB.
type listFigures struct {
	times                    findings
	firstStart, restart      time.Duration
	loading, answering, file float64
}

func (o *ListOptions) measureAt(ctx context.Context, f *filler, n int) (got listFigures, err error) {
	s := f.Shards[0]
	s.Process.Kill()
	if err := os.RemoveAll(s.Dir); err != nil {
		return got, err
	}
	f.Say("storing %d domains", n)
	if err := f.growTo(ctx, n); err != nil {
		return got, err
	}
	f.Say("loading them")
	if got.firstStart, got.loading, err = startListing(ctx, f.Deployment); err != nil {
		return got, err
	}
	if err := s.Process.Stop(); err != nil {
		return got, err
	}
	if got.restart, _, err = startListing(ctx, f.Deployment); err != nil {
		return got, err
	}
	f.Say("listing them")
	got.answering, err = peakMiB(ctx, f.Shards, func() error {
		for _, c := range listCases() {
			took, err := o.time(ctx, f, c)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			got.times = append(got.times, took)
		}
		return nil
	})
	if err != nil {
		return got, err
	}
	file, err := os.Stat(filepath.Join(s.Dir, "catalog.db"))
	if err == nil {
		got.file = float64(file.Size()) / (1 << 20)
	}
	return got, err
}

// startListing starts the shard, and returns once it is ready and has answered a list.
func startListing(ctx context.Context, d *rig.Deployment) (took time.Duration, mib float64, err error) {
	start := time.Now()
	if err := d.Launch(d.Shards[0]); err != nil {
		return 0, 0, err
	}
	mib, err = peakMiB(ctx, d.Shards, func() error {
		err := d.Greet(ctx, d.Shards[0])
		for again := err == nil; again; again = status.Code(err) == codes.Unavailable && time.Since(start) < 10*time.Minute {
			_, err = d.Client().ListTenants(ctx, &shinglev1.ListTenantsRequest{PageSize: 1})
		}
		return err
	})
	return time.Since(start), mib, err
}

// time returns the slowest of a case's first pages. Each follows a write, which it has to catch up with.
func (o *ListOptions) time(ctx context.Context, f *filler, c listCase) (finding, error) {
	var want []string
	for _, d := range f.domains {
		if c.has(d) {
			want = append(want, d.String())
		}
	}
	slices.Sort(want)
	req := &shinglev1.ListDomainsRequest{Parent: "tenants/" + cmp.Or(c.tenant, "-"), Query: c.query, Filter: c.filter}
	found, samples := finding{Name: c.name, Unit: " ms"}, 1
	if c.target > 0 {
		found, samples = found.atMost(c.target), o.samples
	}
	for range samples {
		edit := &shinglev1.Tenant{Name: "tenants/" + rig.TenantID, DisplayName: time.Now().String()}
		if _, err := f.Client().UpdateTenant(ctx, &shinglev1.UpdateTenantRequest{Tenant: edit}); err != nil {
			return found, err
		}
		start := time.Now()
		page, err := f.Client().ListDomains(ctx, req)
		found.Got = max(found.Got, rig.Milliseconds(time.Since(start)))
		if err := cmp.Or(err, checkPage(page, want)); err != nil {
			return found, err
		}
	}
	return found, nil
}

func checkPage(page *shinglev1.ListDomainsResponse, all []string) error {
	var got []string
	for _, d := range page.GetDomains() {
		got = append(got, d.GetHostname())
	}
	if want := all[:min(len(all), listedPage)]; !slices.Equal(got, want) {
		return fmt.Errorf("the page has %q, and should have %q", got, want)
	}
	if int(page.GetTotalSize()) != len(all) || page.GetTotalSizeEstimated() {
		return fmt.Errorf("the total is %d, and should be exactly %d", page.GetTotalSize(), len(all))
	}
	return nil
}
