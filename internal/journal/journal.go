// Package journal remembers how recent events ended at one node, for `weir trace`.
package journal

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

// Each subject has a ring for its late and dropped events and one for the
// others, so that neither a flood elsewhere nor sampling pushes out the one
// alarm that was late. Past MaxRings of a kind, the one used least recently makes way.
const (
	PerRing  = 100
	MaxRings = 256
	// MaxAnswer bounds an answer, which may have to cross a thin link.
	MaxAnswer = 200
)

// Journal is empty as its zero value.
type Journal struct {
	rings map[key]*list.Element
	// Each lists its *ring values, the most recent first.
	troubled, sampled list.List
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
// It returns the story that has made way, if any, whose memory is free for the next.
func (j *Journal) Add(now, taken time.Duration, trouble bool, story *wire.Story) (spare *wire.Story) {
	k := key{story.Subject, trouble}
	recent := &j.sampled
	if trouble {
		recent = &j.troubled
	}
	element := j.rings[k]
	if element == nil {
		if j.rings == nil {
			j.rings = map[key]*list.Element{}
		}
		if recent.Len() == MaxRings {
			delete(j.rings, recent.Remove(recent.Back()).(*ring).key)
		}
		element = recent.PushFront(&ring{key: k})
		j.rings[k] = element
	}
	recent.MoveToFront(element)
	r := element.Value.(*ring)
	if len(r.entries) < PerRing {
		r.entries = append(r.entries, entry{})
	}
	spare, r.entries[r.next] = r.entries[r.next].story, entry{story, taken, now}
	r.next = (r.next + 1) % PerRing
	return spare
}

// Find returns the stories on a pattern that ended within since, or all if
// that is zero, but of confidential events only for a member of their group. Of too many it keeps the newest of each ring.
func (j *Journal) Find(now time.Duration, pattern string, since time.Duration, groups ...string) []*wire.Story {
	type ranked struct {
		entry
		newer int // entries in its ring
	}
	var found []ranked
	for _, r := range j.matching(pattern) {
		for newer := range len(r.entries) {
			e := r.entries[(r.next-1-newer+PerRing)%PerRing]
			if (since == 0 || now-e.ended <= since) && (e.story.Group == "" || group.Member(groups, e.story.Group)) {
				found = append(found, ranked{e, newer})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b ranked) int { return cmp.Compare(a.newer, b.newer) })
	found = found[:min(len(found), MaxAnswer)]
	stories := make([]*wire.Story, len(found))
	for i, e := range found {
		stories[i] = proto.CloneOf(e.story)
		stories[i].AgeUs = wire.Micros(now - e.taken)
	}
	return stories
}

func (j *Journal) matching(pattern string) (rings []*ring) {
	for _, recent := range []*list.List{&j.troubled, &j.sampled} {
		for element := recent.Front(); element != nil; element = element.Next() {
			if r := element.Value.(*ring); subject.Matches(pattern, r.key.subject) {
				rings = append(rings, r)
			}
		}
	}
	return rings
}
