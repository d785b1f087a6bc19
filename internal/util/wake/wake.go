// Package wake has the ways in which a goroutine's rest ends: by a signal that there is
// work, or by time.
package wake

import (
	"context"
	"time"
)

// Sleep waits for d, and reports false if ctx has ended by then.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Signal makes c, which has a capacity of 1, ready to receive from, unless it is already.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Closed reports whether c, on which nothing is ever sent, has been closed.
func Closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
