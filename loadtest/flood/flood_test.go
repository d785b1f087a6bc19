package flood

import (
	"errors"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/loadtest/rigtest"
)

// Times, shares and ratios mean nothing at this size, so their targets may be missed.
func TestMain(m *testing.M) { rigtest.Main(m) }

func TestASmallFloodLeavesEnvoyWithinItsBudget(t *testing.T) {
	var r floodReport
	err := rigtest.Run(t, new(Options), "-held 100 -hot 20 -crawl 400 -snis 400 -hosts 600 -labels 300 -spellings 150 -samples 20 -tables 8 -workers 2", &r)
	if err != nil && !errors.Is(err, errMissed) {
		t.Fatal(err)
	}
	for _, target := range r.exactTargets() {
		if !target.met {
			t.Errorf("%s: %s, want %s", target.name, target.got, target.want)
		}
	}
	if r.Left.Hosts < r.Options.Hot || r.Left.Secrets < r.Options.Hot {
		t.Errorf("Envoy is left with less than its hot names: %+v", r.Left)
	}
	for _, p := range r.Phases {
		if p.Fetches < int64(p.Sent) {
			t.Errorf("%s: only %d of %d reached the shard", p.Name, p.Fetches, p.Sent)
		}
		if p.HotRequests == 0 || p.End.Bytes == 0 || p.End.Shingle == 0 || p.Cold != nil && p.Cold.Warm.Samples == 0 {
			t.Errorf("%s: a figure is missing: %+v", p.Name, p)
		}
	}
}

func TestEachMissedTargetFailsTheFlood(t *testing.T) {
	for want, spoil := range map[string]func(*floodReport, *phaseReport){
		"":                                       func(*floodReport, *phaseReport) {},
		"real names 1 0: MISSED":                 func(_ *floodReport, p *phaseReport) { p.Failed.Count++ },
		"real names 2 0: MISSED":                 func(r *floodReport, _ *phaseReport) { r.Afterwards.Count = 2 },
		"to junk 1 0: MISSED":                    func(_ *floodReport, p *phaseReport) { p.WrongForJunk.Count++ },
		"lost 1 0: MISSED":                       func(r *floodReport, _ *phaseReport) { r.LostStreams++ },
		"message 1 0: MISSED":                    func(r *floodReport, _ *phaseReport) { r.Left.Junk++ },
		"101.0% 100%: MISSED":                    func(r *floodReport, _ *phaseReport) { r.Left.Cost = 101 },
		"98.90% 99%: MISSED":                     func(_ *floodReport, p *phaseReport) { p.HotFetches++ },
		"resident memory (MiB) 100.0 to 111.0":   func(_ *floodReport, p *phaseReport) { p.End.EnvoyResident = 111 },
		"heap (MiB) 100.0 to 111.0":              func(_ *floodReport, p *phaseReport) { p.End.EnvoyHeap = 111 },
		"Shingle's memory (MiB) 100.0 to 111.0":  func(_ *floodReport, p *phaseReport) { p.End.Shingle = 111 },
		"(KiB) 1.0 to 2.0, 2.00x 1.1x: MISSED":   func(_ *floodReport, p *phaseReport) { p.End.Bytes *= 2 },
		"(ms) 10.0 to 31.0, 3.10x 3.0x: MISSED":  func(_ *floodReport, p *phaseReport) { p.Cold.Junk.P99++ },
		"junk 50.0 to 100.0, 2.00x 1.1x: MISSED": func(_ *floodReport, p *phaseReport) { p.Cold.WarmRate = 50 },
		"(ms) 10.0 to 0.0, 0.00x 3.0x: MISSED":   func(_ *floodReport, p *phaseReport) { p.Cold.Junk = latency{} },
	} {
		level := reading{memory{100, 100, 100}, holdings{listing: listing{Bytes: 1 << 10}}}
		r := floodReport{Budget: 100, Phases: []phaseReport{{
			Rate: 100, HotRequests: 1000, HotFetches: 10, Middle: level, End: level,
			Cold: &coldReport{Junk: latency{P99: 30}, Warm: latency{P99: 10}, WarmRate: 100},
		}}}
		spoil(&r, &r.Phases[0])
		var out strings.Builder
		if err := r.WriteTable(&out); err != nil {
			t.Fatal(err)
		}
		if text := strings.Join(strings.Fields(out.String()), " "); !strings.Contains(text, want) || (r.Failure() == nil) != (want == "") {
			t.Errorf("want %q, and got the error %v with:\n%s", want, r.Failure(), &out)
		}
	}
}
