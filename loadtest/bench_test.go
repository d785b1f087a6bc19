package main

import (
	"strings"
	"testing"
	"time"
)

// The run checks every response itself. No time or size is asserted.
func TestASmallBenchMeasuresBothSides(t *testing.T) {
	var r benchReport
	if err := runSmall(t, "bench -stored 300 -held 100 -samples 30 -churn 10 -tables 4", &r); err != nil {
		t.Fatal(err)
	}
	for _, p := range []pair{r.ColdP50, r.ColdP99, r.WarmP50, r.WarmP99, r.ColdPerSecond, r.EnvoyResident, r.EnvoyHeap} {
		if p.Shingle <= 0 || p.Floor <= 0 || len(r.HeapAfterChurn) != churnRounds {
			t.Fatalf("a figure is missing: %+v", r)
		}
	}
}

func TestAMissedTargetIsPrintedAsMissed(t *testing.T) {
	r := benchReport{ColdP50: pair{2.7, 2}, EnvoyResident: pair{105, 100}, HeapAfterChurn: []float64{100, 150}}
	var out strings.Builder
	if err := r.writeTable(&out); err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"2.70 2.00 1.35x 1.3x: MISSED", "105.0 100.0 1.05x 1.1x: met", "the last is 1.50x the first"} {
		if !strings.Contains(text, want) {
			t.Errorf("the table lacks %q:\n%s", want, &out)
		}
	}
}

func TestPercentile(t *testing.T) {
	var times []time.Duration
	for i := 200; i > 0; i-- {
		times = append(times, time.Duration(i)*time.Second)
	}
	if p50, p99 := percentile(times, 50), percentile(times, 99); p50 != 100*time.Second || p99 != 198*time.Second {
		t.Errorf("p50 and p99 of 1 to 200 s are %v and %v", p50, p99)
	}
}
