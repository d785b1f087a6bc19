package jobs

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// A Timetable says when each partition is next to be visited. The zero value is ready.
type Timetable struct {
	// First returns when a partition that has just become a duty is due. If it is nil, such
	// partitions are due at once, in order.
	First func(p model.Partition, now time.Time) time.Time

	duties model.PartitionSet
	due    [model.Partitions]time.Time
}

// Next returns the one of duties that is due first. It is a [Job]'s Next.
func (t *Timetable) Next(duties model.PartitionSet, now time.Time) (next model.Partition, at time.Time, ok bool) {
	for p := range duties.Without(t.duties).All() {
		t.due[p] = now
		if t.First != nil {
			t.due[p] = t.First(p, now)
		}
	}
	t.duties = duties
	for p := range duties.All() {
		if !ok || t.due[p].Before(at) {
			next, at, ok = p, t.due[p], true
		}
	}
	return next, at, ok
}

// Due returns when p is due.
func (t *Timetable) Due(p model.Partition) time.Time { return t.due[p] }

// Set says when p is due. A visit has to call it, or p is visited again at once.
func (t *Timetable) Set(p model.Partition, at time.Time) { t.due[p] = at }

// AllBy makes every partition due by a time, if it is not due sooner.
func (t *Timetable) AllBy(at time.Time) {
	for p, due := range t.due {
		t.due[p] = timeutil.Earlier(due, at)
	}
}
