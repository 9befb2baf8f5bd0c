package pace

import (
	"container/heap"
	"math"
	"time"
)

// Never is later than any time.
const Never = time.Duration(math.MaxInt64)

// An Agenda orders items by when they are due, so that a core wakes for one
// service without visiting the others.
type Agenda[T any] struct{ queue queue[T] }

// An Entry is one item's place in an Agenda.
type Entry[T any] struct {
	Item   T
	due    time.Duration
	index  int
	queued bool
}

// By makes the entry due no later than at.
func (a *Agenda[T]) By(e *Entry[T], at time.Duration) {
	switch {
	case !e.queued:
		e.due, e.queued = at, true
		heap.Push(&a.queue, e)
	case at < e.due:
		e.due = at
		heap.Fix(&a.queue, e.index)
	}
}

// Next returns when the first entry is due.
func (a *Agenda[T]) Next() time.Duration {
	if len(a.queue) == 0 {
		return Never
	}
	return a.queue[0].due
}

// Pop removes and returns an item that is due by now.
func (a *Agenda[T]) Pop(now time.Duration) (item T, ok bool) {
	if len(a.queue) == 0 || a.queue[0].due > now {
		return item, false
	}
	e := a.queue[0]
	heap.Pop(&a.queue)
	e.queued = false
	return e.Item, true
}

type queue[T any] []*Entry[T]

func (q *queue[T]) Len() int           { return len(*q) }
func (q *queue[T]) Less(i, j int) bool { return (*q)[i].due < (*q)[j].due }

func (q *queue[T]) Swap(i, j int) {
	s := *q
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (q *queue[T]) Push(x any) {
	e, _ := x.(*Entry[T])
	e.index = len(*q)
	*q = append(*q, e)
}

func (q *queue[T]) Pop() any {
	last := len(*q) - 1
	e := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return e
}
