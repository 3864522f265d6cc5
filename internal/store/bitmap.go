package store

import (
	"iter"
	"math/bits"

	"github.com/weir-mesh/weir/internal/runs"
)

// pageSpan is the most numbers that a page covers.
const pageSpan = 1024

// bitmap is a set of offsets in a page.
type bitmap [pageSpan / 64]uint64

// span holds the offsets from first to last.
func span(first, last int) (b bitmap) {
	for w := first / 64; w <= last/64; w++ {
		b[w] = ^uint64(0)
	}
	b[first/64] &= ^uint64(0) << (first % 64)
	b[last/64] &= ^uint64(0) >> (63 - last%64)
	return b
}

func (b *bitmap) set(i int)      { b[i/64] |= 1 << (i % 64) }
func (b *bitmap) has(i int) bool { return b[i/64]&(1<<(i%64)) != 0 }

func (b bitmap) and(c bitmap) bitmap {
	for w := range b {
		b[w] &= c[w]
	}
	return b
}

func (b bitmap) without(c bitmap) bitmap {
	for w := range b {
		b[w] &^= c[w]
	}
	return b
}

func (b *bitmap) count() (n int) {
	for _, word := range b {
		n += bits.OnesCount64(word)
	}
	return n
}

// before is the highest offset below i, or -1.
func (b *bitmap) before(i int) int {
	for i--; i >= 0; i = i&^63 - 1 {
		if word := b[i/64] << (63 - i%64); word != 0 {
			return i - bits.LeadingZeros64(word)
		}
	}
	return -1
}

func (b *bitmap) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for w, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(64*w + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// addTo adds to a set each offset plus first.
func (b *bitmap) addTo(set *runs.Set, first uint64) {
	var run runs.Run
	for i := range b.all() {
		if number := first + uint64(i); run.First != 0 && number == run.Last+1 {
			run.Last = number
		} else {
			set.Add(run.First, run.Last)
			run = runs.Run{First: number, Last: number}
		}
	}
	set.Add(run.First, run.Last)
}
