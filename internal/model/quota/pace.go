package quota

import "time"

// A Pace is the whole state of a rate limit: the Unix time, in nanoseconds, at which the
// allowance is full again. This is the generic cell rate algorithm, with a burst of one
// minute's allowance. The zero Pace is full.
type Pace int64

// Take returns the pace after one more event. If there is no room for that, it returns p
// and how long it is until there will be.
func (p Pace) Take(now time.Time, perMinute int32) (next Pace, wait time.Duration) {
	if perMinute <= 0 {
		return p, 0
	}
	owed := p.owed(now, time.Minute) + time.Minute/time.Duration(perMinute)
	if owed > time.Minute {
		return p, owed - time.Minute
	}
	return Pace(now.Add(owed).UnixNano()), 0
}

// owed returns how long it is until the allowance of a period is full again.
func (p Pace) owed(now time.Time, period time.Duration) time.Duration {
	owed := time.Duration(int64(p) - now.UnixNano())
	// Only a clock that was far out can have left much more than two periods, and
	// that must not lock a tenant out until the others catch up.
	if owed < 0 || owed > 3*period {
		return 0
	}
	return owed
}
