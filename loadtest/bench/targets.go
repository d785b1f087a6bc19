package bench

import (
	"fmt"
	"math"
	"slices"
)

// A finding is a figure beside its target, if it has one.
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

// judged sets the findings, leaving out those whose figures were not measured.
func (r *shapeRun) judged(o *Options) *shapeRun {
	f := r.Figures
	var all []finding
	for _, s := range []sideName{shardSide, routerSide} {
		where := map[sideName]string{shardSide: "On a shard: ", routerSide: "Behind a router: "}[s]
		all = append(all,
			factor(where+"cold p50 over the floor's", f.ratio(coldP50, s, floorSide)).atMost(1.3),
			factor(where+"cold p99 over the floor's", f.ratio(coldP99, s, floorSide)).atMost(2),
			factor(where+"cold p50 over Caddy's", f.ratio(coldP50, s, caddySide)),
			factor(where+"cold names a second over the floor's", f.ratio(coldRate, s, floorSide)).atLeast(0.7),
			factor(where+"a new domain, faster than eager", f.ratio(addTime, eagerSide, s)).atLeast(100),
			factor(where+"an edit over the floor's and one etcd write", f.get(editTime, s)/(f.get(editTime, floorSide)+f.get(editTime, etcdSide))).atMost(2),
			factor(where+"Envoy's memory over the floor's", f.ratio(proxyMemory, s, floorSide)).atMost(1.1),
			factor(where+"Envoy ready, faster than eager", f.ratio(readyTime, eagerSide, s)).atLeast(5),
			factor(where+"an edit of the site over the floor's", f.ratio(siteEditTime, s, floorSide)).atMost(2),
			factor(where+"cold p99 meanwhile over the usual", f.get(editingP99, s)/f.get(usualP99, s)).atMost(3),
		)
	}
	few := o.Held / fewFraction
	all = append(all,
		factor(fmt.Sprintf("Cold p50 over that at %d stored", o.Held+o.Samples), f.ratio(coldP50, shardSide, smallSide)).atMost(1.1),
		factor(fmt.Sprintf("A new domain over that at %d stored", few), f.ratio(earlyAddTime, shardSide, smallSide)).atMost(1.2),
		factor(fmt.Sprintf("An edit over that at %d stored", few), f.ratio(earlyEditTime, shardSide, smallSide)).atMost(1.2),
		factor(fmt.Sprintf("A shard's memory over that at %d stored", r.SmallStored), f.ratio(shardMemory, shardSide, smallSide)).atMost(1.5),
		finding{Name: "A shard's memory at its peak", Got: f.get(shardPeak, shardSide), Unit: " MiB"}.atMost(300),
		factor("Restart, faster than the first load", f.get(firstLoadTime, shardSide)/f.get(restartTime, shardSide)).atLeast(10),
		factor("Cold p50 during an import over the floor's", f.ratio(importingP50, smallSide, floorSide)),
		factor("Import over a bare write", f.ratio(importTime, shardSide, etcdSide)).atMost(4),
	)
	size := finding{Name: "etcd for a domain", Got: f.get(etcdBytes, shardSide), Unit: " B"}
	if r.Shape == sharedShape {
		size = size.atMost(3500)
	}
	all = append(all, size)
	if s := r.Swarm; s != nil {
		stray := 0.0
		for _, e := range s.Edits {
			stray = max(stray, e.Responses-float64(e.Holders))
		}
		all = append(all,
			finding{Name: "Swarm: heap for one more holder of a name", Got: s.Heap.PerHeldName, Unit: " B"}.atMost(300),
			finding{Name: "Swarm: all the heap, over the held names", Got: s.Heap.AllIn, Unit: " B"}.atMost(300),
			finding{Name: "Swarm: responses to an edit, beyond one for each holder", Got: stray}.atMost(0),
			finding{Name: "Swarm: handshakes refused as all reconnect", Got: float64(s.Reconnect.Retries)}.atMost(0),
		)
	}
	r.Findings = slices.DeleteFunc(all, func(f finding) bool { return math.IsNaN(f.Got) })
	return r
}
