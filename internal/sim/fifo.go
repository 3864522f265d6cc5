package sim

// keepElements is the most room that an empty fifo holds on to.
const keepElements = 16 << 10

// fifo is a queue that is added to by appending to all.
type fifo[T packet | byte] struct {
	all  []T
	head int
}

func (f *fifo[T]) len() int  { return len(f.all) - f.head }
func (f *fifo[T]) rest() []T { return f.all[f.head:] }

// drop removes the first n, and may move the rest.
func (f *fifo[T]) drop(n int) {
	switch f.head += n; {
	case f.len() == 0 && cap(f.all) > keepElements:
		*f = fifo[T]{}
	case f.head >= f.len():
		f.all, f.head = f.all[:copy(f.all, f.rest())], 0
	}
}
