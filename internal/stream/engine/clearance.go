package engine

import (
	"slices"

	"github.com/weir-mesh/weir/internal/group"
)

// clearance is what a host has itself seen of a home's groups. It is saved with the plan, since
// the mesh knows nothing of a home that is cut off after a restart, or for long.
type clearance struct {
	homeGroups []string
	homeSeen   bool
}

// seeHome reports whether the clearance has changed.
func (e *Engine) seeHome(h *hosted) bool {
	groups, known := e.env.Groups(h.home)
	if !known || h.homeSeen && slices.Equal(groups, h.homeGroups) {
		return false
	}
	h.clearance = clearance{groups, true}
	return true
}

func (e *Engine) renewClearance(h *hosted) {
	if e.seeHome(h) {
		e.env.Save([]Record{e.planRecord(h)}, nil)
	}
}

// homeReads reports whether a plan's home was in a group when it was last seen.
func (e *Engine) homeReads(h *hosted, within string) bool {
	e.renewClearance(h)
	return group.Member(h.homeGroups, within)
}

// awaitsHome reports whether a source must leave a confidential event in its tap, because it has never seen one
// of its homes. A plan that an earlier release has saved starts so.
func (e *Engine) awaitsHome(t *task) bool {
	s := t.source
	unsure := slices.ContainsFunc(t.uses, func(u use) bool {
		e.renewClearance(u.plan)
		return !u.plan.homeSeen
	})
	if unsure && !s.unsure {
		s.unsure = true
		e.later(pollEvery, func() {
			s.unsure = false
			e.wakeTask(t)
		})
	}
	return unsure
}
