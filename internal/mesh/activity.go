package mesh

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// A node remembers maxActive subjects. Once it has so many, a new one needs another to have been quiet for activeFor.
	maxActive = 1024
	activeFor = 10 * time.Minute
	// A rate is the mean over rateSpan at least.
	rateSpan = 2 * time.Second
)

// activity is what has been published at this node. Its zero value is empty.
type activity struct {
	subjects map[string]*active
	// fullUntil is when to look for room again.
	fullUntil time.Duration
}

type active struct {
	name string
	// group is that of its latest confidential event.
	group          string
	priority       int
	since, heardAt time.Duration
	events         int // after since
	perSecond      float32
}

func (a *activity) note(now time.Duration, e *event.Event) {
	s := a.subjects[e.Subject]
	if s == nil {
		if s = a.add(now, e.Subject); s == nil {
			return
		}
	} else if s.events++; now-s.since >= rateSpan {
		s.perSecond, s.since, s.events = float32(float64(s.events)/(now-s.since).Seconds()), now, 0
	}
	s.group, s.priority, s.heardAt = cmp.Or(e.Group, s.group), e.Priority, now
}

func (a *activity) add(now time.Duration, name string) *active {
	if now < a.fullUntil || isInternal(name) {
		return nil
	}
	if len(a.subjects) == maxActive {
		maps.DeleteFunc(a.subjects, func(_ string, s *active) bool { return now-s.heardAt > activeFor })
	}
	switch {
	case len(a.subjects) == maxActive:
		a.fullUntil = now + time.Minute
		return nil
	case a.subjects == nil:
		a.subjects = map[string]*active{}
	}
	s := &active{name: strings.Clone(name), since: now}
	a.subjects[s.name] = s
	return s
}

func isInternal(subject string) bool {
	return strings.HasPrefix(subject, "$") || strings.HasPrefix(subject, InboxPrefix)
}

// list tells a node that is in these groups of as many as fit, the latest heard first.
func (a *activity) list(now time.Duration, groups []string, roomBytes int) *wire.Census_Subjects {
	list := &wire.Census_Subjects{More: now < a.fullUntil}
	latestFirst := func(a, b *active) int { // by the minute, so that the same ones fit each time
		return cmp.Or(cmp.Compare((now-a.heardAt)/time.Minute, (now-b.heardAt)/time.Minute), cmp.Compare(a.name, b.name))
	}
	for _, s := range slices.SortedFunc(maps.Values(a.subjects), latestFirst) {
		if s.group != "" && !group.Member(groups, s.group) {
			continue
		}
		entry := &wire.Census_Subject{Name: s.name, Priority: uint32(s.priority), PerSecond: s.perSecond, QuietS: uint32((now - s.heardAt) / time.Second)}
		if roomBytes -= entry.SizeVT() + entryBytes; roomBytes < 0 {
			list.More = true
			break
		}
		list.Listed = append(list.Listed, entry)
	}
	return list
}
