package liveness_test

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/liveness"
)

func TestALoopIsStuckOnlyWhileOnePieceOfWorkLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var monitor liveness.Monitor
		var work liveness.Work
		go monitor.Watch(ctx, "loop", work.Await, slog.New(slog.DiscardHandler))
		after := func(d time.Duration, when string, want ...string) {
			t.Helper()
			time.Sleep(d)
			if !slices.Equal(monitor.Stuck(), want) {
				t.Errorf("%s: %v are stuck, want %v", when, monitor.Stuck(), want)
			}
		}
		after(time.Hour, "at rest")
		for range 10 {
			work.Begin()
			after(9*time.Second, "slow, and never at rest")
		}
		after(3*time.Second, "stuck", "loop")
		work.End()
		after(time.Second, "moving again")
	})
}
