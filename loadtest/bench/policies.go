package bench

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"github.com/shingle-proxy/shingle/internal/envoy/render"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/redirects"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// PolicyOptions are those of a run that measures what rules cost the names that have them, and those that do not.
type PolicyOptions struct {
	before                   string
	samples, requests, lists int
}

// AddFlags implements [rig.Scenario].
func (o *PolicyOptions) AddFlags(flags *flag.FlagSet) {
	flags.StringVar(&o.before, "before", "", "a shingle `binary` that has no policies, to compare with")
	flags.IntVar(&o.samples, "samples", 2000, "cold first requests to time on each side")
	flags.IntVar(&o.requests, "requests", 100_000, "warm requests for each name")
	flags.IntVar(&o.lists, "lists", redirects.MaxEntries, "entries in each of the neighbour's lists")
}

// A policyRun has a deployment, an Envoy on it, and the findings so far.
type policyRun struct {
	*PolicyOptions
	*rig.Deployment
	fleet *rig.Fleet
	envoy *side
	found findings
}

// The fleet starts with a domain that has no rules and one that has some. The samples follow.
const plainDomain, guardedDomain, firstSample = 0, 1, 2

var oneWorker = envoyOptions{render.DefaultTables, 1}

// Measure implements [rig.Scenario].
func (o *PolicyOptions) Measure(ctx context.Context, r *rig.Rig) (_ rig.Report, err error) {
	if min(o.samples, o.requests, o.lists) < 1 {
		return nil, errors.New("-samples, -requests and -lists must be positive")
	}
	p := &policyRun{PolicyOptions: o}
	if p.fleet, err = r.NewFleet(ctx, rig.NumberedDomains(firstSample+2*o.samples)); err != nil {
		return nil, err
	}
	if p.Deployment, p.envoy, err = p.deploy(ctx, r, shardSide); err != nil {
		return nil, err
	}
	for _, measure := range []func(context.Context) error{p.measureNoRules, p.measureRules, p.measureNeighbour} {
		if err := measure(ctx); err != nil {
			return nil, err
		}
	}
	return p.found, nil
}

func (p *policyRun) deploy(ctx context.Context, r *rig.Rig, name sideName) (*rig.Deployment, *side, error) {
	d, err := r.Deploy(ctx, string(name), 1, rig.Tenancy{Origin: r.OriginAddr()})
	if err == nil {
		err = d.GrowTo(ctx, p.fleet, firstSample+2*p.samples)
	}
	if err != nil {
		return nil, nil, err
	}
	s, err := startSide(ctx, r, name, d.Shards[0].XDS, oneWorker, p.fleet.At(plainDomain))
	return d, s, err
}

func (p *policyRun) measureNoRules(ctx context.Context) error {
	if p.before == "" {
		return nil
	}
	return p.Within(func(r *rig.Rig) error {
		_, before, err := p.deploy(ctx, r.Running(p.before), "before")
		if err != nil {
			return err
		}
		warm, err := countCPU(ctx, p.requests, load{p.envoy, p.fleet.At(plainDomain), anImage}, load{before, p.fleet.At(plainDomain), anImage})
		if err != nil {
			return err
		}
		cold, err := sampleAll(ctx, []*side{p.envoy, before}, p.fleet.Slice(firstSample, firstSample+p.samples))
		p.found = append(p.found,
			factor("No policy: CPU for a warm request, over that before policies", warm[0]/warm[1]).atMost(1.03),
			factor("No policy: cold p50, over that before policies", cold[shardSide].Millis(50)/cold[before.name].Millis(50)).atMost(1.03))
		return err
	})
}

func (p *policyRun) measureRules(ctx context.Context) error {
	guarded, ranges := p.fleet.At(guardedDomain), p.lists/2
	written, err := p.Client().SetPolicy(ctx, &shinglev1.SetPolicyRequest{Resource: p.Tenancy.DomainName(guarded), Policy: &shinglev1.Policy{
		DenyIps: manyRanges(0, ranges), RateLimit: &shinglev1.RateLimit{PerIp: "1000000/s"},
		Pages: map[string]string{"error": strings.Repeat("e", 64<<10), "429": strings.Repeat("r", 64<<10)},
	}})
	if err := cmp.Or(err, p.Wait(ctx, written.GetChangeToken())); err != nil {
		return err
	}
	warm, err := countCPU(ctx, p.requests, load{p.envoy, p.fleet.At(plainDomain), anImage}, load{p.envoy, guarded, anImage}, load{p.envoy, guarded, aPage})
	if err != nil {
		return err
	}
	p.found = append(p.found,
		factor(fmt.Sprintf("%d ranges, a rate limit and pages: CPU for a warm image, over that with none", ranges), warm[1]/warm[0]).atMost(1.15),
		factor("The same for a request that asks for HTML", warm[2]/warm[0]).atMost(1.15))
	return nil
}

// manyRanges returns n ranges that no request comes from. Each version is another list.
func manyRanges(version, n int) (ranges []string) {
	for i := range n {
		ranges = append(ranges, fmt.Sprintf("%d.%d.%d.%d/31", 10+version%100, i>>12, i>>4&255, i&15*4))
	}
	return ranges
}

// findings are a report that has nothing else.
type findings []finding

func (findings) Failure() error { return nil }

func (f findings) WriteTable(out io.Writer) error {
	var text strings.Builder
	writeMarkdown(&text, findingRows(f))
	_, err := io.WriteString(out, text.String())
	return err
}
