package placer

import (
	"cmp"
	"slices"
)

// relieve moves units off overfull nodes, as far as they have anywhere better to go.
func (l *layout) relieve() {
	for range maxRounds {
		if !l.eachCrowded(l.toRoom) && !l.eachCrowded(l.makeRoom) && !l.eachCrowded(l.toLeastLoaded) {
			return
		}
	}
}

// eachCrowded tries a remedy on the units of overfull nodes, first on those that lose least by leaving.
func (l *layout) eachCrowded(remedy func(u int) bool) bool {
	changed := false
	for _, u := range l.crowded() {
		if l.overfull(l.at[u]) && remedy(u) {
			changed = true
		}
	}
	return changed
}

// crowded lists the units that could leave an overfull node, by what that would add to the weight.
func (l *layout) crowded() []int {
	var crowded []int
	loss := map[int]float64{}
	for u, n := range l.at {
		if !l.overfull(n) || len(l.units[u].nodes) == 1 {
			continue
		}
		crowded = append(crowded, u)
		if nodes := l.withRoom(u); len(nodes) > 0 {
			_, loss[u] = l.lightest(u, nodes)
		}
	}
	slices.SortStableFunc(crowded, func(a, b int) int { return cmp.Compare(loss[a], loss[b]) })
	return crowded
}

func (l *layout) withRoom(u int) []int { return l.loads.fitting(l.units[u].nodes, l.units[u].size()) }

func (l *layout) toRoom(u int) bool {
	nodes := l.withRoom(u)
	if len(nodes) == 0 {
		return false
	}
	node, _ := l.lightest(u, nodes)
	l.move(u, node)
	return true
}

func (l *layout) makeRoom(u int) bool { return l.displace(u, make([]bool, len(l.loads))) }

// displace moves a unit to a node with room, or to one that has room once another unit is displaced in turn.
// This is the augmenting path of a matching: among units of one step, it finds room if there is any.
func (l *layout) displace(u int, tried []bool) bool {
	tried[l.at[u]] = true
	nodes := slices.DeleteFunc(slices.Clone(l.units[u].nodes), func(n int) bool { return tried[n] })
	if free := l.loads.fitting(nodes, l.units[u].size()); len(free) > 0 {
		node, _ := l.lightest(u, free)
		l.move(u, node)
		return true
	}
	for _, n := range nodes {
		tried[n] = true
	}
	for other, n := range l.at {
		if _, open := slices.BinarySearch(nodes, n); open &&
			l.loads[n].fits(l.units[u].size()-l.units[other].size()) && l.displace(other, tried) {
			l.move(u, n)
			return true
		}
	}
	return false
}

func (l *layout) toLeastLoaded(u int) bool {
	if l.toRoom(u) {
		return true
	}
	from, size := l.at[u], l.units[u].size()
	l.loads[from].Load -= size
	nodes := l.loads.leastLoaded(l.units[u].nodes)
	l.loads[from].Load += size
	if slices.Contains(nodes, from) {
		return false
	}
	node, _ := l.lightest(u, nodes)
	l.move(u, node)
	return true
}
