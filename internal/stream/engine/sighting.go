package engine

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
)

const (
	// A sighting is repeated at intervals that double between these.
	firstSighting, lastSighting = time.Second, 30 * time.Second
	// gateFor is how long a new source waits for other queries that may come to share it.
	gateFor = 2 * time.Second
	// giveUpAfter ends the wait for a query whose watch has gone.
	giveUpAfter = time.Minute
	maxHolds    = 1 << 18
	maxGroups   = 16
)

// sourceKey names a source for one binding of its own tokens.
type sourceKey struct {
	source  string
	binding stream.Binding
}

// sightKey is a sourceKey within a query.
type sightKey struct {
	instanceKey
	source string
}

func (k sightKey) tap() uint64 { return xxhash.Sum64String(k.String()+" "+k.source) | 1 }

// hold keeps the events on some subjects until the queries that want them have been placed.
type hold struct {
	pattern string
	items   []heldItem
	bytes   int
	waiting []*sight
	gated   []*task
	open    timer.Timer
}

// heldItem is kept if a tap has it too.
type heldItem struct {
	*stream.Item
	kept bool
}

// sight is one query's wait for a plan.
type sight struct {
	sightKey
	groups []string
	tapped bool
	// heldFrom is where its events begin in the hold.
	heldFrom int
	draw     int32
	// watchedAt is when its watch was last seen.
	watchedAt, pause time.Duration
	repeat           timer.Timer
}

// A watch's terms are the source's id; g if its query is guaranteed, with a number that tells one submission from the next;
// its node if it is pinned; and its subject if that has tokens.
func termsOf(o *operators.Operator, guaranteed bool, draw int) []byte {
	template, flags := o.Param("subject"), strconv.Itoa(draw+1)
	if template == stream.Pattern(template) {
		template = ""
	}
	if guaranteed {
		flags = "g" + flags
	}
	return []byte(strings.TrimRight(o.ID+" "+flags+" "+o.Node+" "+template, " "))
}

// wanting is not ok if a watch does not concern this node's publishers on a subject.
func (e *Engine) wanting(w *Watch, name string) (key sightKey, template string, draw int32, guaranteed, ok bool) {
	id, rest, _ := strings.Cut(string(w.Terms), " ")
	flags, rest, _ := strings.Cut(rest, " ")
	pin, template, _ := strings.Cut(rest, " ")
	key, ok = sightKey{instanceKey{home: w.Home, query: w.Query}, id}, true
	if template == "" {
		template = w.Pattern
	} else {
		key.binding, ok = stream.Bind(template, name)
	}
	flags, guaranteed = strings.CutPrefix(flags, "g")
	drawn, _ := strconv.ParseInt(flags, 10, 32) // 0 will do
	return key, template, int32(drawn), guaranteed, ok && (pin == "" || pin == e.config.Name)
}

// notice tells the homes that have no source here of a publisher, and returns the holds that its event belongs in.
func (e *Engine) notice(name, group string, kept bool) (holds []*hold) {
	for _, w := range e.env.Watches(name) {
		key, template, draw, guaranteed, ok := e.wanting(w, name)
		if !ok {
			continue
		}
		if c := e.covered[key]; c.plans > 0 {
			if c.draw != draw && key.home != e.config.Name { // the plan may be of an earlier query of that name
				e.covered[key] = cover{c.plans, draw}
				e.tellSighting(key, nil, true)
			}
			continue
		}
		if !e.env.Reads(w.Home, group) {
			e.drop("confidential", 1)
			continue
		}
		h, s := e.sight(key, key.binding.Fill(template))
		if s == nil {
			e.drop("shed", 1)
			continue
		}
		if s.draw = draw; group != "" && len(s.groups) < maxGroups && with(&s.groups, group) {
			e.timers.By(&s.repeat, e.now)
		}
		if kept && guaranteed && !s.tapped && e.env.OpenTap(key.tap(), h.pattern) == nil {
			s.tapped = true
			delete(e.orphanTaps, key.tap())
		}
		if !kept || !s.tapped {
			with(&holds, h)
		}
	}
	return holds
}

// sight is nil if too many wait.
func (e *Engine) sight(key sightKey, pattern string) (*hold, *sight) {
	h := e.holds[pattern]
	if h == nil && len(e.holds) >= maxHolds {
		return nil, nil
	} else if h == nil {
		h = &hold{pattern: pattern}
		h.open.Fire = func() { e.openGate(h) }
		e.holds[pattern] = h
	}
	if s := h.sightOf(key); s != nil {
		return h, s
	}
	s := &sight{sightKey: key, heldFrom: len(h.items), watchedAt: e.now, pause: firstSighting}
	s.repeat.Fire = func() { e.repeatSighting(h, s) }
	h.waiting = append(h.waiting, s)
	e.timers.By(&s.repeat, e.now)
	return h, s
}

func (h *hold) sightOf(key sightKey) *sight {
	if i := slices.IndexFunc(h.waiting, func(s *sight) bool { return s.sightKey == key }); i >= 0 {
		return h.waiting[i]
	}
	return nil
}

func (e *Engine) repeatSighting(h *hold, s *sight) {
	// A home that is cut off may have been forgotten, with its watch.
	watched := slices.ContainsFunc(e.env.Watches(h.pattern), func(w *Watch) bool { return w.Home == s.home && w.Query == s.query })
	if watched || s.tapped && !e.reaches(s.home) {
		s.watchedAt = e.now
	} else if e.now-s.watchedAt > giveUpAfter {
		e.endSight(h, s, nil)
		return
	}
	e.tellSighting(s.sightKey, s.groups, false)
	e.timers.By(&s.repeat, e.now+s.pause)
	s.pause = min(2*s.pause, lastSighting)
}

func (e *Engine) tellSighting(key sightKey, groups []string, covered bool) {
	m := key.message(0)
	m.Kind = &wire.EngineMessage_Sighting{Sighting: &wire.Sighting{Source: key.source, Groups: groups, Covered: covered}}
	e.tell(key.home, m)
}

// endSight is given the source that ends the wait, or nil.
func (e *Engine) endSight(h *hold, s *sight, by *task) {
	e.timers.Stop(&s.repeat)
	if h.waiting = without(h.waiting, s); s.tapped && (by == nil || by.source.tap != s.tap()) {
		e.env.CloseTap(s.tap())
	}
	if len(h.waiting) == 0 {
		e.timers.By(&h.open, e.now)
	}
}

func (e *Engine) openGate(h *hold) {
	gated := h.gated
	h.gated = nil
	for _, t := range gated {
		if t.source.gated = false; t.run == nil {
			continue
		}
		for _, it := range h.items[t.source.heldFrom:] {
			if !it.kept || t.source.tap == 0 {
				e.push(t, it.Item)
			}
		}
		e.wakeTask(t)
	}
	if len(h.waiting) == 0 {
		e.buffered, e.held = e.buffered-h.bytes, e.held-h.bytes
		delete(e.holds, h.pattern)
	}
}
