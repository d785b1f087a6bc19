package bench

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/loadtest/rigtest"
)

// The run checks every response itself. No time or size is asserted.
func TestMain(m *testing.M) { rigtest.Main(m) }

func TestASmallBenchMeasuresEverySide(t *testing.T) {
	caddy := os.Getenv("SHINGLE_CADDY") // which .ci/run sets
	var r benchReport
	if err := rigtest.Run(t, new(Options), "-stored 400 -held 60 -samples 20 -requests 160 -writes 2 -starts 1 -swarm 4 -swarm-held 20 -tables 4 -shards 2 -caddy="+caddy, &r); err != nil {
		t.Fatal(err)
	}
	for _, m := range metricRows() {
		if len(r.Figures[m.metric]) == 0 && (m.metric != warmCPU || runtime.GOOS == "linux") {
			t.Errorf("%s was not measured", m.metric)
		}
	}
	if _, ok := r.Figures[coldP50.of(wildcardShape)][caddySide]; ok != (caddy != "") {
		t.Errorf("Caddy is %q, and the figures are %v", caddy, r.Figures)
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

func TestASmallRunMeasuresPolicies(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("CPU time is read from /proc")
	}
	var r findings
	if err := rigtest.Run(t, new(PolicyOptions), "-samples 20 -requests 160 -lists 400", &r); err != nil {
		t.Fatal(err)
	}
	if len(r) != 4 || slices.ContainsFunc(r, func(f finding) bool { return f.Got <= 0 }) {
		t.Errorf("got %+v", r)
	}
}

func TestASmallRunMeasuresUsage(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("CPU time is read from /proc")
	}
	var r findings
	if err := rigtest.Run(t, new(UsageOptions), "-held 10 -requests 160 -domains 200 -tenants 20 -days 2", &r); err != nil {
		t.Fatal(err)
	}
	if len(r) != 13 || slices.ContainsFunc(r[2:], func(f finding) bool { return f.Got <= 0 }) {
		t.Errorf("got %+v", r)
	}
}

func TestAMissedTargetIsPrintedAsMissed(t *testing.T) {
	r := benchReport{Findings: judge(figures{
		coldP50.of(sharedShape): {shardSide: 2.7, caddySide: 2}, coldP50.of(tenantsShape): {shardSide: 3.6, caddySide: 2},
		coldRate.of(sharedShape): {shardSide: 89, caddySide: 100}, readyTime: {shardSide: 100, releaseSide: 300},
	})}
	var out strings.Builder
	if err := r.WriteTable(&out); err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"at most 1.3x | 1.35x: **missed** |", "at most 1.8x | 1.80x |", "at least 0.9x | 0.89x: **missed** |", "at least 3x | 3x |"} {
		if !strings.Contains(text, want) {
			t.Errorf("the table lacks %q:\n%s", want, &out)
		}
	}
	if len(r.Findings) != 4 {
		t.Errorf("what was not measured is judged: %+v", r.Findings)
	}
}
