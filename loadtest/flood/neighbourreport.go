package flood

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
)

type neighbourReport struct {
	Options NeighbourOptions `json:"options"`
	CPUs    int              `json:"cpus"`
	Quiet   experience       `json:"quiet"`
	Beside  experience       `json:"beside_the_hostile_tenant"`
	Hostile hostileUsage     `json:"hostile_tenant"`
	// Suspension is one call, timed until it is in effect.
	Suspension series `json:"suspension"`
}

// An experience is what the measured tenant and the operator got.
type experience struct {
	Cold     series `json:"cold_names"`
	Writes   series `json:"writes"`
	Operator series `json:"operators_writes"`
}

type series struct {
	latency
	Failed failures `json:"failed"`
}

type hostileUsage struct {
	Counts []count `json:"counts"`
	assaultTally
	RefusedRequests int     `json:"refused_requests"`
	EnvoyHeap       float64 `json:"envoy_heap_mib"`
}

type count struct {
	Name  string `json:"name"`
	Used  int32  `json:"used"`
	Limit int32  `json:"limit"`
}

// exactTargets are those that hold at any size, on any machine.
func (r *neighbourReport) exactTargets() []target {
	unused := slices.DeleteFunc(slices.Clone(r.Hostile.Counts), func(c count) bool { return c.Used == c.Limit })
	return []target{
		none("Failed requests", r.Quiet.Cold.Failed.Count+r.Beside.Cold.Failed.Count),
		none("Failed writes", r.Quiet.Writes.Failed.Count+r.Beside.Writes.Failed.Count),
		none("Failed writes of the operator", r.Quiet.Operator.Failed.Count+r.Beside.Operator.Failed.Count),
		none("Failures to suspend", r.Suspension.Failed.Count),
		none("Counts that the hostile tenant did not fill", len(unused)),
	}
}

func (r *neighbourReport) targets() []target {
	return append(r.exactTargets(),
		within("Cold p99, quiet to hostile (ms)", r.Quiet.Cold.P99, r.Beside.Cold.P99, latencyTarget),
		within("Write p99, quiet to hostile (ms)", r.Quiet.Writes.P99, r.Beside.Writes.P99, latencyTarget))
}

func (r *neighbourReport) Failure() error { return missed(r.targets()) }

func (r *neighbourReport) WriteTable(out io.Writer) error {
	o, h, w := r.Options, r.Hostile, tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\nEach half: %v. Tables: %d. Envoy workers: %d. CPUs: %d.\n\nThe hostile tenant\n", o.Duration, o.Tables, o.Workers, r.CPUs)
	for _, c := range h.Counts {
		fmt.Fprintf(w, "  %s\t%d of %d\n", c.Name, c.Used, c.Limit)
	}
	fmt.Fprintf(w, "  writes\t%d\n  slow requests\t%d held, %d refused\n  Envoy's heap\t%.0f MiB\n", h.Writes, h.SlowRequests, h.RefusedRequests, h.EnvoyHeap)
	for _, cause := range slices.Sorted(maps.Keys(h.Refusals)) {
		fmt.Fprintf(w, "  calls refused for %s\t%d\n", cause, h.Refusals[cause])
	}

	rows := []struct {
		name string
		series
	}{
		{"Cold names, quiet", r.Quiet.Cold}, {"Cold names, hostile", r.Beside.Cold},
		{"Writes, quiet", r.Quiet.Writes}, {"Writes, hostile", r.Beside.Writes},
		{"Operator's writes, quiet", r.Quiet.Operator}, {"Operator's writes, hostile", r.Beside.Operator},
		{"Suspension, until in effect", r.Suspension},
	}
	fmt.Fprintln(w, "\n\tSamples\tFailed\tp50 (ms)\tp99 (ms)")
	for _, row := range rows {
		fmt.Fprintf(w, "%s\t%d\t%d\t%.2f\t%.2f\n", row.name, row.Samples, row.Failed.Count, row.P50, row.P99)
	}
	writeTargets(w, r.targets())
	for _, row := range rows {
		for _, example := range row.Failed.Examples {
			fmt.Fprintf(w, "%s: %s\n", row.name, example)
		}
	}
	return w.Flush()
}
