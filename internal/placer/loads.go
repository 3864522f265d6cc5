package placer

import (
	"math"
	"slices"
)

// loads is by node.
type loads []Room

func (r Room) fits(size int) bool { return size <= r.Capacity-r.Load }

// share ranks nodes by load. One with no capacity comes after all others.
func (r Room) share() float64 {
	if r.Capacity == 0 {
		return (float64(r.Load) + 1) * (1 << 64)
	}
	return float64(r.Load) / float64(r.Capacity)
}

// fitting may return nodes itself.
func (l loads) fitting(nodes []int, size int) []int {
	full := func(n int) bool { return !l[n].fits(size) }
	if !slices.ContainsFunc(nodes, full) {
		return nodes
	}
	return slices.DeleteFunc(slices.Clone(nodes), full)
}

func (l loads) leastLoaded(nodes []int) []int {
	least := math.Inf(1)
	for _, n := range nodes {
		least = min(least, l[n].share())
	}
	return slices.DeleteFunc(slices.Clone(nodes), func(n int) bool { return l[n].share() > least })
}
