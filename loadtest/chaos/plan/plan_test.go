package plan

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
)

func TestASeedAlwaysGivesTheSamePlan(t *testing.T) {
	if a, b := Random(7), Random(7); !reflect.DeepEqual(a, b) || reflect.DeepEqual(a.Faults, Random(8).Faults) {
		t.Errorf("got %v, %v and %v", a, b, Random(8))
	}
}

func TestTheFaultsOfASeedOverlapAndOneOutlastsEveryGrace(t *testing.T) {
	for seed := range uint64(1000) {
		p := Random(seed)
		lastBegin, lastEnd := p.Faults[len(p.Faults)-1].Begin, time.Duration(0)
		parts := make(map[string]bool)
		for _, f := range p.Faults {
			if f.Begin > lastBegin || f.End <= lastBegin || f.Part != "" && parts[f.Part] {
				t.Fatal(p)
			}
			lastEnd, parts[f.Part] = max(lastEnd, f.End), true
		}
		if n := len(p.Faults); n < 2 || n > 3 || lastEnd <= lastBegin+judge.MoveGrace || lastEnd > 25*time.Second {
			t.Fatal(p)
		}
	}
}

func TestTheFirstThirtySeedsHaveEveryKindOfFault(t *testing.T) {
	var plans strings.Builder
	for seed := range uint64(30) {
		plans.WriteString(Random(seed+1).String() + "\n")
	}
	for _, want := range []string{
		"kill shard", "stop shard", "freeze shard", "kill etcd", " router\n", " envoy-relayed\n", " envoy-direct\n", "fill the disk", "an empty disk",
		"flip bits", "cut short", "zero pages", "rewind etcd-1\n", "past its old revision",
		"reset", "drop all", "drop what is sent", "drop the replies", "ms to",
		"> etcd-1", "shard-1 > shard", "router > shard", "envoy-direct > shard", "envoy-relayed > router",
	} {
		if !strings.Contains(plans.String(), want) {
			t.Errorf("no plan has %q", want)
		}
	}
	if t.Failed() {
		t.Log(&plans)
	}
}
