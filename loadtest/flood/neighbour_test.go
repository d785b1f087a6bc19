package flood

import (
	"errors"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/loadtest/rigtest"
)

func TestATenantAtAllItsLimitsFailsNoOtherAndCanBeSuspended(t *testing.T) {
	var r neighbourReport
	err := rigtest.Run(t, new(NeighbourOptions), "-duration 3s -cold-rate 10 -crawl-rate 5 -max-connections 100 -tables 8 -nice 0 "+
		"-quota domains=30,sites=3,routes=70,origins=8,writes-per-minute=10,calls-per-minute=200", &r)
	if err != nil && !errors.Is(err, errMissed) {
		t.Fatal(err)
	}
	for _, target := range r.exactTargets() {
		if !target.met {
			t.Errorf("%s: %s, want %s", target.name, target.got, target.want)
		}
	}
	if r.Beside.Cold.Samples != 30 || r.Beside.Writes.Samples != 24 || r.Suspension.Samples != 1 {
		t.Errorf("samples are missing: %+v and %+v", r.Beside, r.Suspension)
	}
	if h := r.Hostile; h.Writes == 0 || h.Refusals["writes_per_minute"] == 0 || h.SlowRequests == 0 || h.SlowRequests > 50 || h.RefusedRequests == 0 {
		t.Errorf("the hostile tenant was not held at its limits: %+v", h)
	}
}

func TestEachMissedTargetFailsTheHostileNeighbour(t *testing.T) {
	for want, spoil := range map[string]func(*neighbourReport){
		"":                         func(*neighbourReport) {},
		"requests 1 0: MISSED":     func(r *neighbourReport) { r.Beside.Cold.Failed.Count++ },
		"writes 1 0: MISSED":       func(r *neighbourReport) { r.Beside.Writes.Failed.Count++ },
		"operator 1 0: MISSED":     func(r *neighbourReport) { r.Beside.Operator.Failed.Count++ },
		"suspend 1 0: MISSED":      func(r *neighbourReport) { r.Suspension.Failed.Count++ },
		"fill 1 0: MISSED":         func(r *neighbourReport) { r.Hostile.Counts[0].Used-- },
		"31.0, 3.10x 3.0x: MISSED": func(r *neighbourReport) { r.Beside.Cold.P99++ },
		"32.0, 3.20x 3.0x: MISSED": func(r *neighbourReport) { r.Beside.Writes.P99 += 2 },
	} {
		fast, slow := series{latency: latency{P99: 10}}, series{latency: latency{P99: 30}}
		r := neighbourReport{
			Quiet: experience{Cold: fast, Writes: fast}, Beside: experience{Cold: slow, Writes: slow},
			Hostile: hostileUsage{Counts: []count{{"sites", 3, 3}}},
		}
		spoil(&r)
		var out strings.Builder
		if err := r.WriteTable(&out); err != nil {
			t.Fatal(err)
		}
		if text := strings.Join(strings.Fields(out.String()), " "); !strings.Contains(text, want) || (r.Failure() == nil) != (want == "") {
			t.Errorf("want %q, and got the error %v with:\n%s", want, r.Failure(), &out)
		}
	}
}
