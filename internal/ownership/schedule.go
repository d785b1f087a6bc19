package ownership

import (
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// backoff is how many times longer a claim has been checked than it waits for the next.
	backoff = 6
	// A partition rests for one shortest wait for each checksPerRest that it has, and for
	// maxRests of them at most.
	checksPerRest = 25
	maxRests      = 12
)

// A Schedule says when domains are checked. All shards must have the same.
type Schedule struct {
	// Shortest and Longest bound the wait between two checks, before jitter.
	Shortest, Longest time.Duration
	// Span is how long the checks go on.
	Span time.Duration
	// Recheck is how long it takes to look at every serving domain.
	Recheck time.Duration
}

// DefaultSchedule checks a claim that never verifies about a hundred times.
var DefaultSchedule = Schedule{Shortest: 5 * time.Second, Longest: 6 * time.Hour, Span: 14 * 24 * time.Hour, Recheck: 24 * time.Hour}

// next returns the first time for c that is later than after, or false if none is left.
func (s Schedule) next(c *model.Check, after time.Time) (time.Time, bool) {
	start := time.UnixMilli(c.GetStartUnixMilli())
	// Each name goes at a pace of its own, so that those of one import drift apart.
	pace := 0.75 + float64(xxhash.Sum64String(c.GetHostname())>>56)/512
	for age := s.Shortest; ; age += min(max(age/backoff, s.Shortest), s.Longest) {
		switch due := time.Duration(float64(age) * pace); {
		case due > s.Span:
			return time.Time{}, false
		case start.Add(due).After(after):
			return start.Add(due), true
		}
	}
}

// nextRecheck returns the first time after now at which the recheck is due at p. It goes by
// the clock, so a restart does not set it back.
func (s Schedule) nextRecheck(p model.Partition, now time.Time) time.Time {
	at := now.Truncate(s.Recheck).Add(s.step() * time.Duration(p))
	if !at.After(now) {
		at = at.Add(s.Recheck)
	}
	return at
}

// rest is how long a partition with so many checks goes unread. That paces the reads of
// etcd, but is bounded, as one tenant can choose names that crowd another's partition.
func (s Schedule) rest(checks int) time.Duration {
	return min(s.Shortest*time.Duration(checks)/checksPerRest, s.Shortest*maxRests)
}

// step is the time that the recheck has for each partition.
func (s Schedule) step() time.Duration { return s.Recheck / model.Partitions }
