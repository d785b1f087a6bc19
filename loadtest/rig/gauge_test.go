package rig

import (
	"testing"
	"time"
)

func TestPercentile(t *testing.T) {
	var times []time.Duration
	for i := 200; i > 0; i-- {
		times = append(times, time.Duration(i)*time.Second)
	}
	if p50, p99 := Percentile(times, 50), Percentile(times, 99); p50 != 100*time.Second || p99 != 198*time.Second {
		t.Errorf("p50 and p99 of 1 to 200 s are %v and %v", p50, p99)
	}
}
