package ondemand

import (
	"container/heap"
	"time"
)

// An appointment is an item's place in an [agenda]. The zero appointment has none.
type appointment struct {
	due   time.Time
	order uint64 // breaks ties, so that a stream's output depends on its input alone
	index int    // in the heap, counting from 1
}

func (a *appointment) booking() *appointment { return a }

// An agenda keeps items in the order in which they fall due. An item embeds an
// [appointment], and so is in one agenda at most.
type agenda[T interface{ booking() *appointment }] struct {
	items []T
	added uint64
}

// set adds an item, or moves it.
func (a *agenda[T]) set(item T, due time.Time) {
	a.remove(item)
	a.added++
	*item.booking() = appointment{due: due, order: a.added}
	heap.Push(a, item)
}

// remove reports whether the item had an appointment.
func (a *agenda[T]) remove(item T) bool {
	index := item.booking().index
	if index > 0 {
		heap.Remove(a, index-1)
	}
	return index > 0
}

func (a *agenda[T]) first() (item T, ok bool) {
	if len(a.items) == 0 {
		return item, false
	}
	return a.items[0], true
}

// The rest implements [heap.Interface].

func (a *agenda[T]) Len() int { return len(a.items) }

func (a *agenda[T]) Less(i, j int) bool {
	p, q := a.items[i].booking(), a.items[j].booking()
	return p.due.Before(q.due) || p.due.Equal(q.due) && p.order < q.order
}

func (a *agenda[T]) Swap(i, j int) {
	a.items[i], a.items[j] = a.items[j], a.items[i]
	a.items[i].booking().index, a.items[j].booking().index = i+1, j+1
}

func (a *agenda[T]) Push(item any) {
	a.items = append(a.items, item.(T))
	item.(T).booking().index = len(a.items)
}

func (a *agenda[T]) Pop() any {
	last := len(a.items) - 1
	item := a.items[last]
	item.booking().index = 0
	clear(a.items[last:])
	a.items = a.items[:last]
	return item
}
