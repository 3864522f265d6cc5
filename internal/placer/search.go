package placer

import (
	"math"
	"slices"
)

const (
	// maxRounds is a backstop: a search ends in a few rounds.
	maxRounds = 32
	// maxEffort ends one local search after some tens of milliseconds.
	maxEffort = 20_000_000
)

// polish makes the layout respect capacity, and then makes moves until none lightens it.
func (l *layout) polish() *layout {
	l.relieve()
	for range maxRounds {
		changed := false
		for u := range l.units {
			if len(l.units[u].nodes) > 1 && l.effort < maxEffort && l.improve(u) {
				changed = true
			}
		}
		if !changed {
			break
		}
		l.relieve()
	}
	return l
}

// improve tries a unit alone, and then in company: units that hold each other to a node can only leave it together.
func (l *layout) improve(u int) bool {
	if l.shift([]int{u}) {
		return true
	}
	for _, follow := range []direction{inputs, takers, takers | siblings, inputs | takers | siblings} {
		if set := l.cluster([]int{u}, follow); len(set) > 1 && l.shift(set) {
			return true
		}
	}
	return l.gatherTakers(u) || l.evict(u)
}

type direction uint8

const (
	inputs direction = 1 << iota
	takers
	siblings // the other takers of its inputs
)

// cluster adds to a set the units with a choice that are joined to it without leaving a node.
func (l *layout) cluster(set []int, follow direction) []int {
	for _, u := range set {
		l.inSet[u] = true
	}
	for i := 0; i < len(set); i++ {
		u := set[i]
		add := func(others ...int) {
			for _, v := range others {
				if !l.inSet[v] && l.at[v] == l.at[u] && len(l.units[v].nodes) > 1 {
					l.inSet[v], set = true, append(set, v)
				}
			}
			l.effort += len(others)
		}
		for _, index := range l.units[u].streams {
			s := l.streams[index]
			if s.from != u && follow&inputs != 0 {
				add(s.from)
			}
			if s.from == u && follow&takers != 0 || s.from != u && follow&siblings != 0 {
				add(s.to...)
			}
		}
	}
	for _, u := range set {
		l.inSet[u] = false
	}
	return set
}

// gatherTakers tries to bring a unit and another taker of one of its inputs to one node, where they share it.
func (l *layout) gatherTakers(u int) bool {
	for _, i := range l.units[u].streams {
		s := l.streams[i]
		if s.from == u {
			continue
		}
		for _, v := range s.to {
			if v <= u || l.at[v] == l.at[u] || len(l.units[v].nodes) == 1 || l.effort >= maxEffort {
				continue
			}
			if l.shift([]int{u, v}) || l.shift(l.cluster([]int{u, v}, takers|siblings)) {
				return true
			}
		}
	}
	return false
}

// shift moves a set to the best node that has room for it, if that is lighter, or as light and moves fewer units from where they run now.
func (l *layout) shift(set []int) bool {
	current, weights := l.weigh(set...)
	for n, w := range weights {
		if lighter(current, w) || !l.takes(n, set) {
			weights[n] = math.Inf(1)
		}
	}
	least := slices.Min(weights)
	if math.IsInf(least, 1) {
		return false
	}
	node := l.pick(set[0], weights, l.at)
	if !lighter(least, current) && l.returning(set, node) <= 0 {
		return false
	}
	for _, u := range set {
		l.move(u, node)
	}
	return true
}

func (l *layout) takes(node int, set []int) bool {
	arriving := 0
	for _, u := range set {
		l.effort++
		if !l.units[u].allows(node) {
			return false
		}
		if l.at[u] != node {
			arriving += l.units[u].size()
		}
	}
	return l.loads[node].fits(arriving)
}

// returning is how many more of a set would be where they run now, if it went to a node.
func (l *layout) returning(set []int, node int) int {
	more := 0
	for _, u := range set {
		if l.units[u].now == node {
			more++
		}
		if l.units[u].now == l.at[u] {
			more--
		}
	}
	return more
}

// evict gives a unit the place of another on a full node, if it gains more than the other loses by going elsewhere.
func (l *layout) evict(u int) bool {
	from, size := l.at[u], l.units[u].size()
	current, weights := l.weigh(u)
	weights = slices.Clone(weights)
	for other, n := range l.at {
		if !lighter(weights[n], current) || len(l.units[other].nodes) == 1 || !l.units[u].allows(n) ||
			l.loads[n].fits(size) || !l.loads[n].fits(size-l.units[other].size()) {
			continue
		}
		l.move(u, n)
		if nodes := l.withRoom(other); len(nodes) > 0 {
			if node, added := l.lightest(other, nodes); lighter(weights[n]+added, current) {
				l.move(other, node)
				return true
			}
		}
		l.move(u, from)
	}
	return false
}
