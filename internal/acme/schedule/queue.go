package schedule

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A queue holds only the start of a long backlog. The rest is found again by scanning.
const (
	maxPerTenant = 256
	// Beyond maxQueued, only a tenant with nothing in the queue gets in, up to twice that.
	maxQueued = 4096
	// With fewer than lowQueued, it is time to fetch some of what was left out.
	lowQueued = maxPerTenant / 2
	// All of it is looked through for a tenant whose line has run dry, but only once in refillGap.
	refillGap = time.Minute
)

// A queue is the domains with one need. Tenants take turns. The zero queue is empty.
type queue struct {
	need     Need
	turns    []*line
	byTenant map[uint64]*line
	len      int

	leftOut    [model.Partitions]int32
	allLeftOut int
	refilled   model.Partition // the last that was scanned for what had been left out
	dry        bool            // a line that overflowed has run empty
	refillAt   time.Time       // the latest time set for mending that
}

// A line is one tenant's part of a queue. It is never empty.
type line struct {
	tenant     uint64
	names      []string
	overflowed bool
}

// push adds a job, at the back or the very front, and reports whether there was room.
func (q *queue) push(j Job, front bool) bool {
	l := q.byTenant[j.Tenant]
	if !front && (q.len >= 2*maxQueued || l != nil && (q.len >= maxQueued || len(l.names) >= maxPerTenant)) {
		if l != nil {
			l.overflowed = true
		}
		q.leftOut[model.PartitionOf(j.Name)]++
		q.allLeftOut++
		return false
	}
	if l == nil {
		if q.byTenant == nil {
			q.byTenant = make(map[uint64]*line)
		}
		l = &line{tenant: j.Tenant}
		q.byTenant[j.Tenant], q.turns = l, append(q.turns, l)
	}
	q.len++
	if !front {
		l.names = append(l.names, j.Name)
		return true
	}
	l.names = slices.Insert(l.names, 0, j.Name)
	copy(q.turns[1:], q.turns[:slices.Index(q.turns, l)])
	q.turns[0] = l
	return true
}

// pop takes the first name of the first tenant that may go, who then goes to the back.
func (q *queue) pop(may func(tenant uint64) bool) (Job, bool) {
	i := slices.IndexFunc(q.turns, func(l *line) bool { return may(l.tenant) })
	if i < 0 {
		return Job{}, false
	}
	l := q.turns[i]
	copy(q.turns[1:], q.turns[:i])
	q.turns = q.turns[1:]
	j := Job{Name: l.names[0], Tenant: l.tenant, Need: q.need}
	q.len--
	l.names = l.names[1:]
	if len(l.names) > 0 {
		q.turns = append(q.turns, l)
	} else {
		delete(q.byTenant, l.tenant)
		q.dry = q.dry || l.overflowed
	}
	return j, true
}

// remove takes out the names that gone reports.
func (q *queue) remove(gone func(name string) bool) {
	q.turns = slices.DeleteFunc(q.turns, func(l *line) bool {
		q.len -= len(l.names)
		l.names = slices.DeleteFunc(l.names, gone)
		q.len += len(l.names)
		if len(l.names) == 0 {
			delete(q.byTenant, l.tenant)
		}
		return len(l.names) == 0
	})
}

// forget stops counting what was left out of a partition.
func (q *queue) forget(p model.Partition) {
	q.allLeftOut -= int(q.leftOut[p])
	q.leftOut[p] = 0
}

// hungry returns a partition with work that was left out, if there is room for it now.
func (q *queue) hungry() (model.Partition, bool) {
	if q.allLeftOut == 0 || q.len >= lowQueued {
		return 0, false
	}
	for {
		q.refilled = (q.refilled + 1) % model.Partitions
		if q.leftOut[q.refilled] > 0 {
			return q.refilled, true
		}
	}
}

func (q *queue) backlog() int32 { return int32(q.len + q.allLeftOut) }
