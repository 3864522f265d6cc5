package placer

// sets are disjoint sets of small numbers, each known by its least member.
type sets []int

func newSets(size int) sets {
	s := make(sets, size)
	for i := range s {
		s[i] = i
	}
	return s
}

func (s sets) first(i int) int {
	for s[i] != i {
		s[i] = s[s[i]]
		i = s[i]
	}
	return i
}

// join reports false if they were in one set already.
func (s sets) join(a, b int) bool {
	a, b = s.first(a), s.first(b)
	s[max(a, b)] = min(a, b)
	return a != b
}
