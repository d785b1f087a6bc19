package traffic

import (
	"strings"
	"time"
)

// maxRows bounds a batch to about 60 MB. Tenants' rows get as much again.
const maxRows = 200_000

// A Batch adds up the requests that one router has heard of.
type Batch struct {
	Rows    map[Row]*Figures
	Origins map[Origin]*Outcomes
}

// A Row is a tenant's minute, or if it has a Domain, that domain's.
type Row struct {
	At      int64 // in Unix time
	Account Account
	Domain  string
}

// Outcomes count what became of the requests to an origin.
type Outcomes struct {
	Answered, Failed int64
	Cause            Measure // of the last that failed
}

// NewBatch returns an empty batch.
func NewBatch() *Batch {
	return &Batch{Rows: make(map[Row]*Figures), Origins: make(map[Origin]*Outcomes)}
}

// Add counts a request that has just ended, and reports whether there was room for all of it.
// A batch that has grown large, as when the database is away, goes on by the hour.
func (b *Batch) Add(r *Request, now time.Time) (whole bool) {
	step := time.Minute
	if len(b.Rows) > maxRows/4 {
		step = time.Hour
	}
	at := now.Truncate(step).Unix()
	whole = r.Domain == "" || b.add(Row{at, r.Account, r.Domain}, &r.Figures, maxRows)
	detail := r.Figures
	detail[Requests], detail[BytesIn], detail[BytesOut] = 0, 0, 0
	if detail != (Figures{}) {
		whole = b.add(Row{At: at, Account: r.Account}, &detail, 2*maxRows) && whole
	}
	if r.Origin != (Origin{}) {
		b.note(r)
	}
	return whole
}

func (b *Batch) add(row Row, f *Figures, limit int) bool {
	sum := b.Rows[row]
	if sum == nil {
		if len(b.Rows) >= limit {
			return false
		}
		sum = new(Figures)
		b.Rows[Row{row.At, Account(strings.Clone(string(row.Account))), strings.Clone(row.Domain)}] = sum // and not the whole line
	}
	sum.Add(f)
	return true
}

func (b *Batch) note(r *Request) {
	o := b.Origins[r.Origin]
	if o == nil {
		if len(b.Origins) >= maxRows {
			return
		}
		o = new(Outcomes)
		b.Origins[r.Origin] = o
	}
	if r.Failed() {
		o.Failed, o.Cause = o.Failed+1, r.Cause
	} else {
		o.Answered++
	}
}
