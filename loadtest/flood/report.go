package flood

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	hotTarget     = 99  // percent of hot requests that need no fetch
	growthTarget  = 1.1 // from a phase's middle to its end
	latencyTarget = 3   // a cold name's p99 under junk, over that under warm traffic
	// rateTarget is the junk's rate over the warm traffic's. If the machine cannot carry
	// the latter, its p99 is that of a queue, and any junk would look good beside it.
	rateTarget = 1.1
)

var errMissed = errors.New("a target was missed")

type floodReport struct {
	Options Options       `json:"options"`
	CPUs    int           `json:"cpus"`
	Budget  int64         `json:"budget_bytes"`
	Phases  []phaseReport `json:"phases"`
	// Left is what Envoy has when all is over.
	Left holdings `json:"left"`
	// LostStreams is how often the shard's stream ended unbidden, which would hide a leak.
	LostStreams int64 `json:"lost_streams"`
	// Afterwards are the failed requests after a reconnect that the shard saw.
	Afterwards failures `json:"failed_afterwards"`
}

type phaseReport struct {
	Name         string      `json:"name"`
	Sent         int         `json:"sent"`
	Rate         float64     `json:"rate"`
	Fetches      int64       `json:"fetches"` // for any name
	HotRequests  int64       `json:"hot_requests"`
	HotFetches   int64       `json:"hot_fetches"`
	Failed       failures    `json:"failed"` // requests for real names
	WrongForJunk failures    `json:"wrong_for_junk"`
	Middle       reading     `json:"middle"`
	End          reading     `json:"end"`
	Cold         *coldReport `json:"cold,omitempty"`
}

type failures struct {
	Count    int      `json:"count"`
	Examples []string `json:"examples,omitempty"`
}

type reading struct {
	memory
	holdings
}

type memory struct {
	EnvoyResident float64 `json:"envoy_resident_mib"`
	EnvoyHeap     float64 `json:"envoy_heap_mib"`
	Shingle       float64 `json:"shingle_anonymous_mib"`
}

type holdings struct {
	listing
	Secrets int `json:"secrets"`
	// Cost is what those hosts and secrets count for in the budget.
	Cost int64 `json:"cost_bytes"`
}

type coldReport struct {
	Junk     latency `json:"under_junk"`
	Warm     latency `json:"under_warm_traffic"`
	WarmRate float64 `json:"warm_rate"`
}

type latency struct {
	Samples int     `json:"samples"`
	P50     float64 `json:"p50_ms"`
	P99     float64 `json:"p99_ms"`
}

func latencyOf(times []time.Duration) latency {
	return latency{len(times), rig.Milliseconds(rig.Percentile(times, 50)), rig.Milliseconds(rig.Percentile(times, 99))}
}

// A target is one row of the verdict.
type target struct {
	name, got, want string
	met             bool
}

func none[T int | int64](name string, n T) target { return target{name, fmt.Sprint(n), "0", n == 0} }

// within is missed if either figure is missing.
func within(name string, from, to, most float64) target {
	return target{name, fmt.Sprintf("%.1f to %.1f, %.2fx", from, to, to/from), fmt.Sprintf("%.1fx", most), to > 0 && to/from <= most}
}

// hotShare takes each fetch for a request that had to wait.
func hotShare(requests, fetches int64) float64 {
	return 100 * float64(requests-fetches) / float64(requests)
}

// exactTargets are those that hold at any size, on any machine.
func (r *floodReport) exactTargets() []target {
	failed, wrong := r.Afterwards.Count, 0
	for _, p := range r.Phases {
		failed, wrong = failed+p.Failed.Count, wrong+p.WrongForJunk.Count
	}
	return []target{
		none("Failed requests for real names", failed),
		none("Wrong answers to junk", wrong),
		none("Streams lost", r.LostStreams),
		none("Junk left in the reconnect message", r.Left.Junk),
		{"Left in Envoy, of the budget", fmt.Sprintf("%.1f%%", 100*float64(r.Left.Cost)/float64(r.Budget)), "100%", r.Left.Cost <= r.Budget},
	}
}

func (r *floodReport) targets() []target {
	var requests, fetches int64
	var byPhase []target
	for _, p := range r.Phases {
		requests, fetches = requests+p.HotRequests, fetches+p.HotFetches
		byPhase = append(byPhase,
			within(p.Name+": Envoy's resident memory (MiB)", p.Middle.EnvoyResident, p.End.EnvoyResident, growthTarget),
			within(p.Name+": Envoy's heap (MiB)", p.Middle.EnvoyHeap, p.End.EnvoyHeap, growthTarget),
			within(p.Name+": Shingle's memory (MiB)", p.Middle.Shingle, p.End.Shingle, growthTarget),
			within(p.Name+": reconnect message (KiB)", float64(p.Middle.Bytes)/(1<<10), float64(p.End.Bytes)/(1<<10), growthTarget))
		if p.Cold != nil {
			byPhase = append(byPhase,
				within(p.Name+": cold p99, warm traffic to junk (ms)", p.Cold.Warm.P99, p.Cold.Junk.P99, latencyTarget),
				within(p.Name+": rate, warm traffic to junk", p.Cold.WarmRate, p.Rate, rateTarget))
		}
	}
	share := hotShare(requests, fetches)
	hot := target{"Hot requests served without a fetch", fmt.Sprintf("%.2f%%", share), fmt.Sprintf("%d%%", hotTarget), share >= hotTarget}
	return slices.Concat(r.exactTargets(), []target{hot}, byPhase)
}

func (r *floodReport) Failure() error { return missed(r.targets()) }

func missed(targets []target) error {
	if slices.ContainsFunc(targets, func(t target) bool { return !t.met }) {
		return errMissed
	}
	return nil
}

func writeTargets(w io.Writer, targets []target) {
	fmt.Fprintln(w, "\n\tFigure\tTarget")
	for _, t := range targets {
		fmt.Fprintf(w, "%s\t%s\t%s: %s\n", t.name, t.got, t.want, rig.MetOrMissed(t.met))
	}
}

func (r *floodReport) WriteTable(out io.Writer) error {
	o, w := r.Options, tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\nBudget: %.1f MiB, for %d names. Hot: %d. Tables: %d. Envoy workers: %d. CPUs: %d.\n\n",
		float64(r.Budget)/(1<<20), o.Held, o.Hot, o.Tables, o.Workers, r.CPUs)
	fmt.Fprintln(w, "Phase\tSent\tA second\tFetches\tFailed\tHot requests\tWithout a fetch\tHosts held\tSecrets held\tJunk listed")
	for _, p := range r.Phases {
		fmt.Fprintf(w, "%s\t%d\t%.0f\t%d\t%d\t%d\t%.2f%%\t%d to %d\t%d to %d\t%d to %d\n", p.Name, p.Sent, p.Rate, p.Fetches, p.Failed.Count,
			p.HotRequests, hotShare(p.HotRequests, p.HotFetches), p.Middle.Hosts, p.End.Hosts, p.Middle.Secrets, p.End.Secrets, p.Middle.Junk, p.End.Junk)
	}

	fmt.Fprintln(w, "\nCold names under\tA second\tSamples\tp50 (ms)\tp99 (ms)")
	for _, p := range r.Phases {
		if c := p.Cold; c != nil {
			fmt.Fprintf(w, "%s\t%.0f\t%d\t%.2f\t%.2f\n", p.Name, p.Rate, c.Junk.Samples, c.Junk.P50, c.Junk.P99)
			fmt.Fprintf(w, "  warm traffic instead\t%.0f\t%d\t%.2f\t%.2f\n", c.WarmRate, c.Warm.Samples, c.Warm.P50, c.Warm.P99)
		}
	}

	writeTargets(w, r.targets())
	for _, p := range append(r.Phases, phaseReport{Name: "afterwards", Failed: r.Afterwards}) {
		for _, example := range slices.Concat(p.Failed.Examples, p.WrongForJunk.Examples) {
			fmt.Fprintf(w, "%s: %s\n", p.Name, example)
		}
	}
	return w.Flush()
}
