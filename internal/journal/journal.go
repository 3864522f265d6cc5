// Package journal remembers how recent events ended at one node, for `weir trace`.
package journal

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

// Each subject has a ring for its late and dropped events and one for the
// others, so that neither a flood elsewhere nor sampling pushes out the one
// alarm that was late. The ring used least recently makes way for a new one.
const (
	PerRing  = 100
	MaxRings = 256
	// MaxAnswer bounds an answer, which may have to cross a thin link.
	MaxAnswer = 200
)

// Journal is empty as its zero value.
type Journal struct {
	rings  map[key]*list.Element
	recent list.List // of *ring
}

type key struct {
	subject string
	trouble bool
}

type ring struct {
	key     key
	entries []entry
	next    int
}

type entry struct {
	story        *wire.Story
	taken, ended time.Duration
}

// Add keeps the story of an event that its origin took at the given time.
func (j *Journal) Add(now, taken time.Duration, trouble bool, story *wire.Story) {
	k := key{story.Subject, trouble}
	element := j.rings[k]
	if element == nil {
		if j.rings == nil {
			j.rings = map[key]*list.Element{}
		}
		if len(j.rings) == MaxRings {
			delete(j.rings, j.recent.Remove(j.recent.Back()).(*ring).key)
		}
		element = j.recent.PushFront(&ring{key: k})
		j.rings[k] = element
	}
	j.recent.MoveToFront(element)
	r := element.Value.(*ring)
	if len(r.entries) < PerRing {
		r.entries = append(r.entries, entry{})
	}
	r.entries[r.next] = entry{story, taken, now}
	r.next = (r.next + 1) % PerRing
}

// Find returns the stories on a pattern that ended within since, or all if
// that is zero. Of too many it keeps the newest of each ring. The stories are
// valid until the next call.
func (j *Journal) Find(now time.Duration, pattern string, since time.Duration) []*wire.Story {
	type ranked struct {
		entry
		newer int // entries in its ring
	}
	var found []ranked
	for element := j.recent.Front(); element != nil; element = element.Next() {
		r := element.Value.(*ring)
		if !subject.Matches(pattern, r.key.subject) {
			continue
		}
		for newer := range len(r.entries) {
			e := r.entries[(r.next-1-newer+PerRing)%PerRing]
			if since == 0 || now-e.ended <= since {
				found = append(found, ranked{e, newer})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b ranked) int { return cmp.Compare(a.newer, b.newer) })
	found = found[:min(len(found), MaxAnswer)]
	stories := make([]*wire.Story, len(found))
	for i, e := range found {
		e.story.AgeUs = wire.Micros(now - e.taken)
		stories[i] = e.story
	}
	return stories
}
