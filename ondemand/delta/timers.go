package delta

import (
	"container/heap"
	"time"
)

// An appointment is an item's place in an [agenda]. The zero appointment has none.
type appointment struct {
	due   time.Duration // after the agenda's origin, as a Time is three times the size
	order uint32        // breaks ties, so that a stream's output depends on its input alone
	index int32         // in the heap, counting from 1
}

func (a *appointment) booking() *appointment { return a }

// An agenda keeps items in the order in which they fall due. An item embeds an
// [appointment], and so is in one agenda at most.
type agenda[T interface{ booking() *appointment }] struct {
	items  []T
	added  uint32
	origin time.Time
}

// set adds an item, or moves it.
func (a *agenda[T]) set(item T, due time.Time) {
	a.remove(item)
	a.added++
	if len(a.items) == 0 {
		a.origin = due
	}
	*item.booking() = appointment{due: due.Sub(a.origin), order: a.added}
	heap.Push(a, item)
}

// remove reports whether the item had an appointment.
func (a *agenda[T]) remove(item T) bool {
	index := item.booking().index
	if index > 0 {
		heap.Remove(a, int(index)-1)
	}
	return index > 0
}

// first returns the item that is due first, and when, or the zero item if there is none.
func (a *agenda[T]) first() (item T, due time.Time) {
	if len(a.items) == 0 {
		return item, due
	}
	return a.items[0], a.origin.Add(a.items[0].booking().due)
}

// The rest implements [heap.Interface].

func (a *agenda[T]) Len() int { return len(a.items) }

func (a *agenda[T]) Less(i, j int) bool {
	p, q := a.items[i].booking(), a.items[j].booking()
	return p.due < q.due || p.due == q.due && int32(p.order-q.order) < 0 // order wraps round
}

func (a *agenda[T]) Swap(i, j int) {
	a.items[i], a.items[j] = a.items[j], a.items[i]
	a.items[i].booking().index, a.items[j].booking().index = int32(i+1), int32(j+1)
}

func (a *agenda[T]) Push(item any) {
	a.items = append(a.items, item.(T))
	item.(T).booking().index = int32(len(a.items))
}

func (a *agenda[T]) Pop() any {
	last := len(a.items) - 1
	item := a.items[last]
	item.booking().index = 0
	clear(a.items[last:])
	a.items = a.items[:last]
	return item
}
