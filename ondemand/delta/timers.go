package delta

import (
	"container/heap"
	"time"
)

// A timer is an item's place in a [timerHeap]. The zero timer has none.
type timer struct {
	due   time.Duration // after the timer heap's origin, as a Time is three times the size
	order uint32        // breaks ties, so that a stream's output depends on its input alone
	index int32         // in the heap, counting from 1
}

func (a *timer) timerItem() *timer { return a }

// A timerHeap keeps items in the order in which they fall due. An item embeds a
// [timer], and so is in one timer heap at most.
type timerHeap[T interface{ timerItem() *timer }] struct {
	items  []T
	added  uint32
	origin time.Time
}

// set adds an item, or moves it.
func (a *timerHeap[T]) set(item T, due time.Time) {
	a.remove(item)
	a.added++
	if len(a.items) == 0 {
		a.origin = due
	}
	*item.timerItem() = timer{due: due.Sub(a.origin), order: a.added}
	heap.Push(a, item)
}

// remove reports whether the item had a timer.
func (a *timerHeap[T]) remove(item T) bool {
	index := item.timerItem().index
	if index > 0 {
		heap.Remove(a, int(index)-1)
	}
	return index > 0
}

// dueOf returns when an item that has a timer is due.
func (a *timerHeap[T]) dueOf(item T) time.Time { return a.origin.Add(item.timerItem().due) }

// first returns the item that is due first, and when, or the zero item if there is none.
func (a *timerHeap[T]) first() (item T, due time.Time) {
	if len(a.items) == 0 {
		return item, due
	}
	return a.items[0], a.dueOf(a.items[0])
}

// The rest implements [heap.Interface].

func (a *timerHeap[T]) Len() int { return len(a.items) }

func (a *timerHeap[T]) Less(i, j int) bool {
	p, q := a.items[i].timerItem(), a.items[j].timerItem()
	return p.due < q.due || p.due == q.due && int32(p.order-q.order) < 0 // order wraps round
}

func (a *timerHeap[T]) Swap(i, j int) {
	a.items[i], a.items[j] = a.items[j], a.items[i]
	a.items[i].timerItem().index, a.items[j].timerItem().index = int32(i+1), int32(j+1)
}

func (a *timerHeap[T]) Push(item any) {
	a.items = append(a.items, item.(T))
	item.(T).timerItem().index = int32(len(a.items))
}

func (a *timerHeap[T]) Pop() any {
	last := len(a.items) - 1
	item := a.items[last]
	item.timerItem().index = 0
	clear(a.items[last:])
	a.items = a.items[:last]
	return item
}
