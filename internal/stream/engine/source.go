package engine

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/stream"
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
