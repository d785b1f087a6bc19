package rig

import (
	"context"
	"sync"
	"time"
)

const (
	// maxUnderWay bounds the calls of one pace. With that many, it falls below its rate.
	maxUnderWay = 64
	// maxCatchUp is how much lost time a pace makes up for with a burst.
	maxCatchUp = 20 * time.Millisecond
)

// Pace calls do with each number from first up to end, at so many a second, without waiting
// for one call before the next. It stops early if ctx ends, and returns once all have.
func Pace(ctx context.Context, first, end int, rate float64, do func(i int)) {
	var calls sync.WaitGroup
	defer calls.Wait()
	room := make(chan struct{}, maxUnderWay)
	interval := time.Duration(float64(time.Second) / rate)
	for i, due := first, time.Now(); i < end && ctx.Err() == nil; i, due = i+1, due.Add(interval) {
		if late := time.Since(due); late > maxCatchUp {
			due = due.Add(late - maxCatchUp)
		} else if late < 0 {
			select {
			case <-time.After(-late):
			case <-ctx.Done():
				return
			}
		}
		room <- struct{}{}
		calls.Go(func() {
			do(i)
			<-room
		})
	}
}
