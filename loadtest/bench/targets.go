package bench

import (
	"fmt"
	"math"
	"slices"
)

// A finding is a figure beside its target.
type finding struct {
	Name    string   `json:"name"`
	Got     float64  `json:"got"`
	Unit    string   `json:"unit"`
	AtMost  *float64 `json:"at_most,omitempty"`
	AtLeast *float64 `json:"at_least,omitempty"`
}

func factor(name string, got float64) finding { return finding{Name: name, Got: got, Unit: "x"} }

func (f finding) atMost(bound float64) finding  { f.AtMost = &bound; return f }
func (f finding) atLeast(bound float64) finding { f.AtLeast = &bound; return f }

func (f finding) target() string {
	switch {
	case f.AtMost != nil:
		return fmt.Sprintf("at most %g%s", *f.AtMost, f.Unit)
	case f.AtLeast != nil:
		return fmt.Sprintf("at least %g%s", *f.AtLeast, f.Unit)
	}
	return ""
}

func (f finding) missed() bool {
	return f.AtMost != nil && f.Got > *f.AtMost || f.AtLeast != nil && f.Got < *f.AtLeast
}

// judge returns the findings, leaving out those whose figures were not measured.
func judge(f figures) []finding {
	overCaddy := func(m metric) float64 { return f.ratio(m, shardSide, caddySide) }
	own := func(m metric) float64 { return f.get(m, shardSide) }
	return slices.DeleteFunc([]finding{
		factor("Cold p50 over Caddy's, shared site", overCaddy(coldP50.of(sharedShape))).atMost(1.3),
		factor("Cold p50 over Caddy's, a site for each tenant", overCaddy(coldP50.of(tenantsShape))).atMost(1.8),
		factor("Cold p50 over Caddy's, shared wildcard", overCaddy(coldP50.of(wildcardShape))).atMost(1),
		factor("Cold names a second over Caddy's, shared site", overCaddy(coldRate.of(sharedShape))).atLeast(0.9),
		factor("CPU for a warm request over a bare Envoy's", f.ratio(warmCPU, shardSide, bareSide)).atMost(1.25),
		factor("CPU for a warm request over the last release's", f.ratio(warmCPU, shardSide, releaseSide)).atMost(1),
		factor("A name's memory on a site of 20 routes over 1 route", own(wideName)/own(narrowName)).atMost(1.1),
		finding{Name: "A name's memory under a shared wildcard", Got: own(wildcardName), Unit: " KiB"}.atMost(5),
		factor("An edit of the shared site over a domain's", own(siteEditTime)/own(editTime)).atMost(2),
		factor("Envoy's start, faster than the last release's", f.ratio(readyTime, releaseSide, shardSide)).atLeast(3),
		factor("Import over a bare write", f.ratio(importTime, shardSide, etcdSide)).atMost(6),
		finding{Name: "A shard's memory at its peak", Got: own(shardPeak), Unit: " MiB"}.atMost(300),
		factor("A shard's restart, faster than its first load", own(firstLoadTime)/own(restartTime)).atLeast(10),
		finding{Name: "Handshakes refused as a swarm reconnects", Got: own(stormRefusals)}.atMost(0),
	}, func(f finding) bool { return math.IsNaN(f.Got) || math.IsInf(f.Got, 0) })
}
