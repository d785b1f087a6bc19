package schedule

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// lineReview is how often a name that waits for its own limits looks again, as those
// ahead of it may have gone.
const lineReview = 6 * time.Hour

// line returns when an order is next to ask for the allowance of its registered domain, and the
// soonest that it can expect a token. It may draw now if the first has come.
//
// Names wait in their tenant's line, in places a token apart, so that they do not all come
// back for the same one. The name at the head of a line takes the registered domain's next
// free turn, and the line stands still until that comes. So a tenant has one turn at a time,
// however many of its names wait. An urgent renewal needs none: the next token is kept for it.
func (l *Limits) line(now time.Time, lane Lane, s *model.Standing, b Buckets) (ask, estimate time.Time) {
	shared, own, gap := b[certificates], b[tenantLine], l.Certificates.interval()
	if !l.Certificates.when(now, shared, 2).After(now) { // tokens pile up, so nobody is waiting for them
		return now, now
	}
	next := l.Certificates.when(now, shared, 1)
	if lane == UrgentRenewal {
		if next.After(now) {
			shared.ReservedUnixMilli = next.Add(gap / 2).UnixMilli()
		}
		return next, next
	}
	next = timeutil.Later(next, time.UnixMilli(shared.GetReservedUnixMilli()))
	if s.GetTurnUnixMilli() == 0 {
		turn := timeutil.Later(next, time.UnixMilli(shared.GetTurnUnixMilli()))
		if place := placeIn(now, own, s, gap); place.After(now) {
			return place, timeutil.Later(place, turn)
		}
		if turn.After(now) {
			s.TurnUnixMilli, shared.TurnUnixMilli = turn.UnixMilli(), turn.Add(gap).UnixMilli()
		}
		standstill := max(turn.Sub(now)-gap, 0).Milliseconds() // the name behind is due a gap from now
		own.DelayMilli += standstill
		own.LineUnixMilli += standstill
	}
	next = timeutil.Later(next, time.UnixMilli(s.GetTurnUnixMilli()))
	return next, next
}

// placeIn returns when an order comes to the head of a tenant's line, which it joins if it has not.
func placeIn(now time.Time, line *model.Allowance, s *model.Standing, gap time.Duration) time.Time {
	if s.GetPlaceUnixMilli() == 0 {
		place := max(now.UnixMilli(), line.GetLineUnixMilli())
		s.PlaceUnixMilli, line.LineUnixMilli = place-line.GetDelayMilli(), place+gap.Milliseconds()
	}
	return time.UnixMilli(s.GetPlaceUnixMilli() + line.GetDelayMilli())
}
