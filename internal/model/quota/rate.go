package quota

import "time"

// A Rate limits things whose size is known only once they have happened, such as the bytes
// of a write. So one is let through while any allowance is left, and may overdraw it. A
// whole period's allowance may be used at once. With an Amount below 1 there is no limit.
type Rate struct {
	Amount int32
	Period time.Duration
}

// Wait returns how long p is overdrawn for.
func (r Rate) Wait(p Pace, now time.Time) time.Duration {
	if r.Amount <= 0 {
		return 0
	}
	return max(0, p.owed(now, r.Period)-r.Period)
}

// Charge returns the pace after n more have been used. It is never overdrawn by more than
// a period.
func (r Rate) Charge(p Pace, now time.Time, n int) Pace {
	if r.Amount <= 0 {
		return 0
	}
	cost := time.Duration(min(1, float64(n)/float64(r.Amount)) * float64(r.Period))
	return Pace(now.Add(min(p.owed(now, r.Period)+cost, 2*r.Period)).UnixNano())
}
