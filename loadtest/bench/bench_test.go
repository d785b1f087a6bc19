package bench

import (
	"os"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/loadtest/rig"
	"github.com/shingle-proxy/shingle/loadtest/rigtest"
)

// The run checks every response itself. No time or size is asserted.
func TestMain(m *testing.M) { rigtest.Main(m) }

func TestASmallBenchMeasuresEverySide(t *testing.T) {
	caddy := os.Getenv("SHINGLE_CADDY") // which .ci/run sets
	var r benchReport
	if err := rigtest.Run(t, new(Options), "-stored 400 -held 60 -samples 20 -visits 40 -writes 2 -site-edits 1 -churn 4 -swarm 4 -swarm-held 20 -tables 4 -shards 2 -caddy="+caddy, &r); err != nil {
		t.Fatal(err)
	}
	if len(r.Runs) != 2 {
		t.Fatalf("got %d runs", len(r.Runs))
	}
	for i, findings := range []int{33, 25} {
		if caddy == "" {
			findings -= 2
		}
		if run := r.Runs[i]; len(run.Findings) != findings {
			t.Errorf("%s has %d findings, want %d", run.Shape, len(run.Findings), findings)
		}
	}
	for _, m := range metricRows {
		if len(r.Runs[0].Figures[m.metric]) == 0 {
			t.Errorf("%s was not measured", m.metric)
		}
	}
}

func TestASmallRunComparesNumbersOfTables(t *testing.T) {
	var r tableReport
	if err := rigtest.Run(t, new(TableOptions), "-tables 1,4 -held 20 -samples 10", &r); err != nil {
		t.Fatal(err)
	}
	if len(r) != 2 || r[1].Tables != 4 || min(r[0].ColdP50, r[1].ColdP50) <= 0 {
		t.Errorf("got %+v", r)
	}
}

func TestAMissedTargetIsPrintedAsMissed(t *testing.T) {
	run := &shapeRun{Shape: sharedShape, Figures: figures{
		coldP50: {shardSide: 2.7, routerSide: 2.6, floorSide: 2}, coldRate: {shardSide: 69, routerSide: 70, floorSide: 100},
	}}
	r := benchReport{Runs: []*shapeRun{run.judged(new(Options))}}
	var out strings.Builder
	if err := r.WriteTable(&out); err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"at most 1.3x | 1.35x: **missed** |", "at most 1.3x | 1.30x |", "at least 0.7x | 0.69x: **missed** |", "at least 0.7x | 0.70x |"} {
		if !strings.Contains(text, want) {
			t.Errorf("the table lacks %q:\n%s", want, &out)
		}
	}
	if len(run.Findings) != 4 {
		t.Errorf("what was not measured is judged: %+v", run.Findings)
	}
}

func TestVisitorsComeForNamesInTheFleetsOrder(t *testing.T) {
	o := &Options{Stored: 5000, Held: 100, Samples: 20, Visits: 500, Churn: 1}
	p := o.planVisits(rig.BlankFleet(o.Stored))
	next, firstName := o.Held+o.Samples, 0
	for _, d := range p.traffic {
		switch {
		case d.Number > next:
			t.Fatalf("domain %d is visited before %d", d.Number, next)
		case d.Number == next:
			next++
		case d.Number < 10:
			firstName++
		}
	}
	if cold := next - o.Held - o.Samples; cold == 0 || p.coldShare != float64(cold)/500 || p.importing[0].Number != next {
		t.Errorf("%d visits are cold, the plan says %v, and it goes on with domain %d", cold, p.coldShare, p.importing[0].Number)
	}
	if firstName < 50 {
		t.Errorf("the first ten names get only %d of 500 visits", firstName)
	}
}
