package store

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallerWaitsForOneWriteOfAFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			l      fairQueue
			writer = newLock()
			order  strings.Builder
		)
		during := func(ctx context.Context, caller string, fn func() error) error {
			own := l.join(caller)
			defer l.leave(caller, own)
			return own.during(ctx, fn)
		}
		for caller := range strings.SplitSeq("aaaaabbc", "") {
			go during(t.Context(), caller, func() error { //nolint:errcheck // a failure shows in the order
				return writer.during(t.Context(), func() error {
					time.Sleep(time.Second)
					_, err := order.WriteString(caller)
					return err
				})
			})
			synctest.Wait()
		}
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := during(impatient, "a", func() error { return nil }); !errors.Is(err, ErrUnavailable) {
			t.Errorf("a write that ran out of time got %v", err)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if order.String() != "abcabaaa" || len(l.lanes) > 0 {
			t.Errorf("the order was %s, and %d lanes are left", &order, len(l.lanes))
		}
	})
}
