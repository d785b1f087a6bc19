package siteconfig

import (
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const (
	// DefaultIdleTimeout ends a request or WebSocket on which nothing moves. There is no
	// default limit on the whole, which would cut off downloads and event streams.
	DefaultIdleTimeout = 5 * time.Minute
	// DefaultAttempts gives an origin's addresses two tries, and its backups two.
	DefaultAttempts = 4

	maxTimeout  = day
	maxAttempts = 5
	maxStatuses = 16
	// An edited site's old clusters are kept for as long as a retry may need them.
	maxRetryWindow = 9 * time.Minute
	maxTryTimeout  = 2 * time.Minute
)

func (r *report) retry(field string, route *shinglev1.Route) {
	retry := route.GetRetry()
	if n := retry.GetAttempts(); n < 0 || n > maxAttempts {
		r.add(field+".attempts", "is %d; it must be from 1 to %d", n, maxAttempts)
	}
	if r.fits(field+".on_statuses", len(retry.GetOnStatuses()), maxStatuses) {
		for i, status := range retry.GetOnStatuses() {
			if status < 400 || status > 599 {
				r.add(atIndex(field+".on_statuses", i), "is %d; it must be from 400 to 599", status)
			}
		}
	}
	switch perTry := retry.GetPerTryTimeout(); {
	case !RetriesDelivered(retry):
	case retry.GetAttempts() == 1:
		r.add(field+".attempts", "is 1, which leaves none for a retry; raise it, or remove the causes")
	case perTry == nil:
		if LongestWait(route) > maxRetryWindow {
			r.add(field, "could come more than %[1]s into a request; set per_try_timeout, or a timeout or idle_timeout of at most %[1]s", timeutil.FormatDuration(maxRetryWindow))
		}
	case !r.duration(field+".per_try_timeout", perTry, time.Millisecond, maxTryTimeout):
	case perTry.AsDuration() >= LongestWait(route):
		r.add(field+".per_try_timeout", "leaves no time for a retry; make it shorter than the route's timeout and idle_timeout")
	}
}

// RetriesDelivered reports whether a request may be sent again after an origin got it.
func RetriesDelivered(retry *shinglev1.Retry) bool {
	return len(retry.GetOnStatuses()) > 0 || retry.GetOnReset() || retry.GetPerTryTimeout() != nil
}

// LongestWait returns how long a route lets a whole request wait for a response to
// start, over all of its tries.
func LongestWait(route *shinglev1.Route) time.Duration {
	return min(DurationOr(route.GetTimeout(), maxTimeout), DurationOr(route.GetIdleTimeout(), DefaultIdleTimeout))
}
