package model

import (
	"maps"
	"testing"
)

func TestHeatIsSummedOverThePartiesThatHoldMost(t *testing.T) {
	busy := Heat{"a": 1, "b": 2, "x": 1}
	parties := []Heat{{"small": 100}, busy, busy, busy, {"a": 5, "c": 5, "y": 1}, {}}
	got := SampleHeat(parties, 3, func(h Heat) int { return len(h) }, func(h Heat) Heat { return h })
	if want := (Heat{"a": 8, "b": 6, "c": 5}); !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
