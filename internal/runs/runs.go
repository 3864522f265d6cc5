// Package runs is a set of numbers that lie mostly next to each other.
package runs

import (
	"math"
	"slices"
	"sort"
)

// Run is the numbers from First to Last.
type Run struct{ First, Last uint64 }

// Set holds runs in rising order, with a gap between any two. It never holds 0.
type Set []Run

// Of holds one number.
func Of(n uint64) Set { return Set{{n, n}} }

// search finds the first run that ends at n or later.
func (s Set) search(n uint64) int {
	return sort.Search(len(s), func(i int) bool { return s[i].Last >= n })
}

// Add puts the numbers from first to last into the set.
func (s *Set) Add(first, last uint64) {
	if first = max(first, 1); first > last {
		return
	}
	from := s.search(first - 1)
	to := from
	for ; to < len(*s) && (*s)[to].First-1 <= last; to++ {
		first, last = min(first, (*s)[to].First), max(last, (*s)[to].Last)
	}
	*s = slices.Replace(*s, from, to, Run{first, last})
}

// Touching returns the runs that have a number in r. They are part of s.
func (s Set) Touching(r Run) Set {
	s = s[s.search(r.First):]
	return s[:sort.Search(len(s), func(i int) bool { return s[i].First > r.Last })]
}

// Has reports whether n is in the set.
func (s Set) Has(n uint64) bool {
	i := s.search(n)
	return i < len(s) && s[i].First <= n
}

// Encode gives each run's distance from the end of the one before, and its length.
func (s Set) Encode() []uint64 {
	out := make([]uint64, 0, 2*len(s))
	var end uint64
	for _, r := range s {
		out, end = append(out, r.First-end, r.Last-r.First+1), r.Last
	}
	return out
}

// Decode undoes Encode. It stops at the first run that cannot be.
func Decode(code []uint64) Set {
	var (
		s   Set
		end uint64
	)
	for ; len(code) >= 2; code = code[2:] {
		distance, length := code[0], code[1]
		if distance == 0 || length == 0 || distance > math.MaxUint64-end || length-1 > math.MaxUint64-end-distance {
			break
		}
		s.Add(end+distance, end+distance+length-1)
		end += distance + length - 1
	}
	return s
}
