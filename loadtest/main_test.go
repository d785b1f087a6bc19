package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoyproc/envoytest"
	"github.com/shingle-proxy/shingle/internal/harness"
)

func TestMain(m *testing.M) {
	if os.Getenv(floorEnv) != "" {
		main() // the benchmark has started this program again as its floor
		return
	}
	os.Exit(m.Run())
}

// The run checks every response itself. No time or size is asserted.
func TestASmallRunMeasuresBothSides(t *testing.T) {
	shingle, err := harness.Build(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	args := append(strings.Fields("-json -stored 300 -held 100 -samples 30 -churn 10 -tables 4"), "-shingle", shingle, "-envoy", envoytest.Path(t))
	var out bytes.Buffer
	if err := run(t.Context(), args, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	var r report
	if err := json.Unmarshal(out.Bytes(), &r); err != nil {
		t.Fatal(err)
	}
	for _, p := range []pair{r.ColdP50, r.ColdP99, r.WarmP50, r.WarmP99, r.ColdPerSecond, r.EnvoyResident, r.EnvoyHeap} {
		if p.Shingle <= 0 || p.Floor <= 0 || len(r.HeapAfterChurn) != churnRounds {
			t.Fatalf("a figure is missing:\n%s", &out)
		}
	}
}

func TestAMissedTargetIsPrintedAsMissed(t *testing.T) {
	r := report{ColdP50: pair{2.7, 2}, EnvoyResident: pair{105, 100}, HeapAfterChurn: []float64{100, 150}}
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
	if p50, p99 := percentile(times, 50), percentile(times, 99); p50 != 100_000 || p99 != 198_000 {
		t.Errorf("p50 and p99 of 1 to 200 s are %v and %v ms", p50, p99)
	}
}
