package jobs

import (
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// Changes are the partitions in which a record has changed. The zero value has none.
type Changes struct{ in [model.Partitions]atomic.Bool }

// Note notes a change to a record. Any goroutine may call it.
func (c *Changes) Note(key model.Key) { c.in[key.Partition()].Store(true) }

// Schedule makes those of duties that have changed due by a time, and forgets their changes.
func (c *Changes) Schedule(t *Timetable, duties model.PartitionSet, by time.Time) {
	for p := range duties.All() {
		if c.in[p].Swap(false) {
			t.Set(p, timeutil.Earlier(t.Due(p), by))
		}
	}
}
