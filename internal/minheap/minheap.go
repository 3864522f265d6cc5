// Package minheap is container/heap with types, for elements that know their place.
package minheap

import "container/heap"

// Place is embedded in an element. Its zero value is in no heap.
type Place struct{ index int } // from 1

// InHeap reports whether the element is in a heap.
func (p *Place) InHeap() bool { return p.index > 0 }

func (p *Place) place() *Place { return p } //nolint:unused // called through Element, which the linter cannot see

// Element is a pointer to a struct that embeds Place.
type Element[T any] interface {
	place() *Place
	// Before reports whether it comes out ahead of other.
	Before(other T) bool
}

// Heap is empty as its zero value.
type Heap[T Element[T]] struct{ elements elements[T] }

// Len is the number of elements.
func (h *Heap[T]) Len() int { return len(h.elements) }

// First is the element that comes out next. There must be one.
func (h *Heap[T]) First() T { return h.elements[0] }

// Put adds an element, or moves one whose key has changed.
func (h *Heap[T]) Put(e T) {
	if e.place().InHeap() {
		heap.Fix(&h.elements, e.place().index-1)
	} else {
		heap.Push(&h.elements, e)
	}
}

// Remove takes an element out, if it is in.
func (h *Heap[T]) Remove(e T) {
	if e.place().InHeap() {
		heap.Remove(&h.elements, e.place().index-1)
	}
}

// Pop removes and returns First.
func (h *Heap[T]) Pop() T { return heap.Pop(&h.elements).(T) }

type elements[T Element[T]] []T

func (s elements[T]) Len() int           { return len(s) }
func (s elements[T]) Less(i, j int) bool { return s[i].Before(s[j]) }

func (s elements[T]) Swap(i, j int) {
	s[i], s[j] = s[j], s[i]
	s[i].place().index, s[j].place().index = i+1, j+1
}

func (s *elements[T]) Push(x any) {
	*s = append(*s, x.(T))
	x.(T).place().index = len(*s)
}

func (s *elements[T]) Pop() any {
	var none T
	last := len(*s) - 1
	e := (*s)[last]
	(*s)[last], *s, e.place().index = none, (*s)[:last], 0
	return e
}
