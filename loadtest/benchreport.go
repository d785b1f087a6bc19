package main

import (
	"fmt"
	"io"
	"text/tabwriter"
)

// How far above the floor Shingle may be.
const (
	coldTarget   = 1.3
	memoryTarget = 1.1
)

// A pair is one figure, from both sides.
type pair struct {
	Shingle float64 `json:"shingle"`
	Floor   float64 `json:"floor"`
}

type benchReport struct {
	Options        benchOptions `json:"options"`
	CPUs           int          `json:"cpus"`
	ColdP50        pair         `json:"cold_p50_ms"`
	ColdP99        pair         `json:"cold_p99_ms"`
	WarmP50        pair         `json:"warm_p50_ms"`
	WarmP99        pair         `json:"warm_p99_ms"`
	ColdPerSecond  pair         `json:"cold_names_per_second"`
	EnvoyResident  pair         `json:"envoy_resident_mib"`
	EnvoyHeap      pair         `json:"envoy_heap_mib"`
	HeapAfterChurn []float64    `json:"envoy_heap_after_churn_mib"`
}

// failure is nil even for a missed target, as the bench is also run to see what other
// settings cost.
func (r *benchReport) failure() error { return nil }

func (r *benchReport) writeTable(out io.Writer) error {
	o, w := r.Options, tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(w, "\nStored: %d. Held: %d, in %d tables. Envoy workers: %d. CPUs: %d.\n\n", o.Stored, o.Held, o.Tables, o.Workers, r.CPUs)
	fmt.Fprintln(w, "\tShingle\tFloor\tRatio\tTarget")
	for _, row := range []struct {
		name   string
		digits int
		pair
		target float64
	}{
		{"Cold first request, p50 (ms)", 2, r.ColdP50, coldTarget},
		{"Cold first request, p99 (ms)", 2, r.ColdP99, 0},
		{"Warm first request, p50 (ms)", 2, r.WarmP50, 0},
		{"Warm first request, p99 (ms)", 2, r.WarmP99, 0},
		{"Cold names a second", 0, r.ColdPerSecond, 0},
		{"Envoy's resident memory (MiB)", 1, r.EnvoyResident, memoryTarget},
		{"Envoy's heap (MiB)", 1, r.EnvoyHeap, memoryTarget},
	} {
		ratio := row.Shingle / row.Floor
		fmt.Fprintf(w, "%s\t%.*f\t%.*f\t%.2fx\t%s\n", row.name, row.digits, row.Shingle, row.digits, row.Floor, ratio, verdict(ratio, row.target))
	}
	heaps := r.HeapAfterChurn
	fmt.Fprintf(w, "\nEnvoy's heap after each round of loading and deleting %d domains (MiB): %.1f; the last is %.2fx the first.\n",
		o.Churn, heaps, heaps[len(heaps)-1]/heaps[0])
	return w.Flush()
}

func verdict(ratio, target float64) string {
	if target == 0 {
		return ""
	}
	return fmt.Sprintf("%.1fx: %s", target, metOrMissed(ratio <= target))
}

func metOrMissed(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
