package acmetest

import (
	"testing"
	"time"
)

func TestALimitRefillsATokenAtATime(t *testing.T) {
	limit, start := Limit{Count: 3, Per: 3 * time.Hour}, time.Now()
	var times []time.Time
	for i, step := range []struct{ at, wait time.Duration }{
		{0, 0},
		{0, 0},
		{0, 0},
		{0, time.Hour},
		{time.Hour, 0}, // a sliding window would still be full
		{time.Hour, time.Hour},
		{9 * time.Hour, 0},
		{9 * time.Hour, 0},
		{9 * time.Hour, 0},
		{9 * time.Hour, time.Hour},
	} {
		now := start.Add(step.at)
		if wait := limit.wait(now, times); wait != step.wait {
			t.Fatalf("request %d must wait %v, want %v", i, wait, step.wait)
		} else if wait == 0 {
			times = append(times, now)
		}
	}
}
