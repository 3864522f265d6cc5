package engine

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/event"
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

// source is the state of a task that takes events from this node's publishers.
type source struct {
	pattern string
	// tap is 0 unless it is guaranteed. The events in it up to tapped have been taken.
	tap, tapped uint64
	// gated is set while its events go to the hold, where they begin at heldFrom.
	gated    bool
	heldFrom int
	// unsure is set while the next event in its tap is confidential, and a home's groups are unknown.
	unsure bool
}

// cover counts the plans that have a source here for a watch. They are of the submission that drew that number.
type cover struct {
	plans, draw int32
}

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

// Expect comes before a guaranteed event is stored, so that the taps that should have it are open.
func (e *Engine) Expect(now time.Duration, name, group string) {
	defer e.begin(now)()
	e.notice(name, group, true)
}

// Offer takes each event that is published on this node, and reports whether it may have kept any part of it.
func (e *Engine) Offer(now time.Duration, published *event.Event) (wanted bool) {
	defer e.begin(now)()
	var few [8]*task
	holds, sources := e.notice(published.Subject, published.Group, published.Kept), e.sources.Match(published.Subject, few[:0])
	if len(holds)+len(sources) == 0 {
		return false
	}
	it := e.itemOf(published)
	for _, t := range sources {
		switch {
		case published.Kept && t.source.tap != 0, strings.HasPrefix(it.Subject, "$WEIR.") && t.source.pattern[0] != '$':
		case t.source.gated:
			with(&holds, e.holds[t.source.pattern])
		case t.run == nil || t.guaranteed && t.logBytes > e.config.BufferBytes/4:
			t.note().gaps++
			e.drop("shed", 1)
		default:
			e.push(t, it)
			e.tend(t)
		}
	}
	for _, h := range holds {
		if e.held+it.Size() > e.config.BufferBytes/2 { // the rest is for the queries that run
			e.drop("shed", 1)
			continue
		}
		h.items = append(h.items, heldItem{it, published.Kept})
		h.bytes, e.held, e.buffered = h.bytes+it.Size(), e.held+it.Size(), e.buffered+it.Size()
	}
	return true
}

// push gives a source an event. What is confidential goes only into queries whose homes may read it,
// since even a count can tell its content.
func (e *Engine) push(t *task, it *stream.Item) {
	if t.suspended || t.paused {
		t.note().gaps++
		e.drop("restricted", 1)
		return
	}
	defer e.charge(t, e.stopwatch(t))
	if it.Group != "" {
		if slices.ContainsFunc(t.uses, func(u use) bool { return !e.homeReads(u.plan, it.Group) }) {
			t.note().gaps++
			e.drop("confidential", 1)
			return
		}
		with(&t.note().groups, it.Group)
		for _, u := range t.uses {
			e.noticeGroup(u, it.Group)
		}
	}
	e.status.Events++
	e.give(t, nil, it)
	e.emit(t)
}

func (e *Engine) noticeGroup(u use, group string) {
	if h := u.plan; !slices.Contains(h.standing.open().Groups, group) && e.now >= h.sightAt {
		h.sightAt = e.now + firstSighting
		e.tellSighting(sightKey{h.instanceKey, sourceOf(u.planned())}, []string{group}, true)
	}
}

// Readable says that a tap may have more events.
func (e *Engine) Readable(now time.Duration, tap uint64) {
	defer e.begin(now)()
	if t := e.tapped[tap]; t != nil {
		e.wakeTask(t)
	}
}

func (e *Engine) readTap(t *task) {
	for s := t.source; s.tap != 0 && !s.gated && !t.blocked(); {
		published, number := e.env.ReadTap(s.tap, s.tapped)
		if published == nil || published.Group != "" && e.awaitsHome(t) {
			return
		}
		s.tapped = number
		e.push(t, e.itemOf(published))
		e.touch(t, false)
	}
}

func sourceKeyOf(step *stream.Step) sourceKey {
	binding, _ := stream.Bind(step.Operator.Param("subject"), step.Subject)
	return sourceKey{strings.Clone(step.Operator.ID), binding}
}

// sightOf names the wait that a plan's source ends.
func (h *hosted) sightOf(k sourceKey) sightKey {
	return sightKey{instanceKey{h.home, h.query, k.binding}, k.source}
}

// cover ties a source to a plan. One that is new gets what was held for it.
func (e *Engine) cover(t *task, plan *hosted, step *stream.Step, fresh bool) {
	own := sourceKeyOf(step)
	key, s := plan.sightOf(own), t.source
	plan.covers = append(plan.covers, own)
	e.covered[key] = cover{e.covered[key].plans + 1, e.covered[key].draw}
	if t.guaranteed && s.tap == 0 {
		tap := key.tap()
		if e.tapped[tap] != nil {
			tap ^= t.id
		}
		if err := e.env.OpenTap(tap, s.pattern); err != nil {
			e.config.Log.Warn("a query's source keeps its events only in memory until they are checkpointed", "query", key.query, "error", err)
		} else {
			s.tap, e.tapped[tap] = tap, t
		}
	}
	h := e.holds[s.pattern]
	if h == nil {
		return
	}
	if fresh {
		s.gated, s.heldFrom, h.gated = true, len(h.items), append(h.gated, t)
		e.timers.By(&h.open, e.now+gateFor)
	}
	if waiting := h.sightOf(key); waiting != nil {
		s.heldFrom, e.covered[key] = min(s.heldFrom, waiting.heldFrom), cover{e.covered[key].plans, waiting.draw}
		e.endSight(h, waiting, t)
	}
}

// hasPassed reports whether a running source has gone by guaranteed events that wait for a plan which would share it.
func (e *Engine) hasPassed(t *task, plan *hosted, step *stream.Step) bool {
	if t.source == nil || e.holds[t.source.pattern] == nil {
		return false
	}
	h := e.holds[t.source.pattern]
	s := h.sightOf(plan.sightOf(sourceKeyOf(step)))
	if s != nil && s.tapped && t.source.gated { // it waits for the commit
		e.timers.Stop(&h.open)
		e.timers.By(&h.open, e.now+hostPatience)
	}
	return s != nil && s.tapped && !t.source.gated
}

func (h *hold) sightOf(key sightKey) *sight {
	if i := slices.IndexFunc(h.waiting, func(s *sight) bool { return s.sightKey == key }); i >= 0 {
		return h.waiting[i]
	}
	return nil
}

func (e *Engine) uncover(plan *hosted) {
	for _, own := range plan.covers {
		key := plan.sightOf(own)
		if c := e.covered[key]; c.plans > 1 {
			e.covered[key] = cover{c.plans - 1, c.draw}
		} else {
			delete(e.covered, key)
		}
	}
	plan.covers = nil
}
