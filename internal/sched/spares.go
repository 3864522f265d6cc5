package sched

// maxSpares bounds the items, and the streams, that a queue keeps for use again.
const maxSpares = 4096

// spares spare a busy queue two allocations for each event.
type spares struct {
	items   []*Item
	streams []*stream
	// left is the latest item to leave the queue, which its caller may still read.
	left *Item
}

func (s *spares) item() *Item     { return reuse(&s.items) }
func (s *spares) stream() *stream { return reuse(&s.streams) }

// keepItem passes over one that was partly sent, since the link will ask whether it is still Queued.
func (s *spares) keepItem(it *Item) {
	if it.started {
		return
	}
	if s.left != nil {
		keep(&s.items, s.left)
	}
	s.left = it
}

func (s *spares) keepStream(st *stream) { keep(&s.streams, st) }

func keep[T any](list *[]*T, v *T) {
	if len(*list) < maxSpares {
		var zero T
		*v, *list = zero, append(*list, v)
	}
}

func reuse[T any](list *[]*T) *T {
	last := len(*list) - 1
	if last < 0 {
		return new(T)
	}
	v := (*list)[last]
	(*list)[last], *list = nil, (*list)[:last]
	return v
}
