package catalog

import (
	"bytes"
	"container/heap"
	"iter"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A Query asks for rows of a table.
type Query struct {
	Table Table
	// Tenant is whose rows they are, or empty for all.
	Tenant string
	// After is the [Row.Key] that they follow, or empty.
	After string
	// Keep chooses among those. It may be called for every row, so it has to be quick.
	Keep func(*Row) bool
}

// A Search yields each row that its query asks for once: the first in order, and the rest,
// which only have to be counted, as they lie.
type Search struct{ runs runs }

// A run is the rows of one partition, which are in order.
type run struct {
	view   *View
	cursor *bolt.Cursor
	prefix []byte
	keep   func(*Row) bool
	row    Row // the next one
}

// Search starts a search, which lasts as long as the view.
func (v *View) Search(q Query) *Search {
	s := new(Search)
	r := &run{view: v, cursor: v.buckets[names].Cursor(), keep: q.Keep}
	for p := range model.Partition(model.Partitions) {
		r.prefix = scopePrefix(q.Table, p, q.Tenant)
		if r.settle(r.cursor.Seek(append(append(r.prefix, q.After...), separator...))) {
			s.runs = append(s.runs, r)
			r = &run{view: v, cursor: v.buckets[names].Cursor(), keep: q.Keep}
		}
	}
	heap.Init(&s.runs)
	return s
}

// settle goes on from where the cursor is to the first row that is kept, and reports whether there is one.
func (r *run) settle(key, stored []byte) bool {
	for ; key != nil; key, stored = r.cursor.Next() {
		value := checked(key, stored)
		rest, inside := bytes.CutPrefix(key, r.prefix)
		if !inside {
			return false
		}
		r.view.rows++
		if r.row.parse(rest, value); r.keep(&r.row) {
			return true
		}
	}
	return false
}

func (r *run) advance() bool { return r.settle(r.cursor.Next()) }

// InOrder yields rows by their keys. Each is good until the next.
func (s *Search) InOrder() iter.Seq[*Row] {
	return func(yield func(*Row) bool) {
		for more := true; more && len(s.runs) > 0; {
			more = yield(&s.runs[0].row)
			if s.runs[0].advance() {
				heap.Fix(&s.runs, 0)
			} else {
				heap.Pop(&s.runs)
			}
		}
	}
}

// Rest returns the rows that [Search.InOrder] has not yielded, by partition, and ends the search.
// Names are spread over those by a hash, so some of the partitions are a fair sample of all.
func (s *Search) Rest() []iter.Seq[*Row] {
	// The heap has put first the runs whose names come soonest, which are likely to be the longest.
	slices.SortFunc(s.runs, func(a, b *run) int { return bytes.Compare(a.prefix, b.prefix) })
	rest := make([]iter.Seq[*Row], len(s.runs))
	for i, r := range s.runs {
		rest[i] = func(yield func(*Row) bool) {
			for more := true; more; {
				more = yield(&r.row) && r.advance()
			}
		}
	}
	s.runs = nil
	return rest
}

// runs is a heap, by their next rows.
type runs []*run

func (h runs) Len() int           { return len(h) }
func (h runs) Less(i, j int) bool { return bytes.Compare(h[i].row.Key, h[j].row.Key) < 0 }
func (h runs) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(r any)        { *h = append(*h, r.(*run)) }

func (h *runs) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
