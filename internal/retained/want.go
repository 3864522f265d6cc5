package retained

import (
	"maps"
	"time"
)

// settleWithin is how long a new subscription waits for other nodes. What they say later still reaches it.
const settleWithin = 3 * time.Second

// Want is a subscription's interest in retained messages. Its callbacks may call Get and Begin.
type Want struct {
	pattern string
	// tell gives the subscriber what Get has for a subject.
	tell func(subject string)
	// made and begun are by the table's count. It is told nothing while begun is 0.
	made, begun uint64
	// heard holds the nodes that have answered since it was made. It is nil if it needs no answers.
	heard map[*holder]bool
	// had holds the stamps of what it has had as events from nodes that have yet to answer.
	had map[string]int64

	settled  func()
	deadline time.Duration
}

// Fetch asks the other nodes for their messages on a pattern. It calls settled, perhaps
// before it returns, once those in reach have answered or have had their time.
func (t *Table) Fetch(now time.Duration, w *Want, settled func()) {
	w.made, w.begun, w.heard, w.had = t.next(), 0, map[*holder]bool{}, map[string]int64{}
	w.settled, w.deadline, t.settling[w] = settled, now+settleWithin, struct{}{}
	for _, h := range t.holders {
		if h.reachable {
			h.due[w.pattern] = struct{}{}
			t.ask(now, h)
		}
	}
	t.settle(now, w)
}

// Want notes a subscription. Unless it goes on to Fetch, it is told only what an outage has kept from it.
func (t *Table) Want(pattern string, tell func(subject string)) *Want {
	w := &Want{pattern: pattern, tell: tell, begun: t.next()}
	if t.wants[pattern] == nil {
		t.wants[pattern] = map[*Want]struct{}{}
		t.wanted.Add(pattern, pattern)
	}
	t.wants[pattern][w] = struct{}{}
	return w
}

// Begin tells a subscription of every message that the table has for it.
func (t *Table) Begin(now time.Duration, w *Want) {
	if _, stands := t.wants[w.pattern][w]; stands {
		w.begun = t.next()
		for _, e := range t.within(w.pattern, func(e *entry) bool { return e.holds(now) }) {
			w.tell(e.Subject)
		}
	}
}

// End forgets a subscription. If it was waiting for other nodes, it has settled.
func (t *Table) End(w *Want) {
	if delete(t.wants[w.pattern], w); len(t.wants[w.pattern]) == 0 {
		delete(t.wants, w.pattern)
		t.wanted.Remove(w.pattern, w.pattern)
	}
	t.settle(w.deadline, w)
}

func (t *Table) settle(now time.Duration, w *Want) {
	if _, waits := t.settling[w]; !waits {
		return
	}
	for _, h := range t.holders {
		if h.reachable && !w.heard[h] && now < w.deadline {
			return
		}
	}
	delete(t.settling, w)
	w.settled()
}

// tellMissed is for a message that was set during an outage. A guaranteed one comes by itself.
func (t *Table) tellMissed(now time.Duration, e *entry) {
	if e.QoS > 0 || !e.isNews(now) {
		return
	}
	for _, pattern := range t.wanted.Match(e.Subject, nil) {
		for w := range t.wants[pattern] {
			if w.begun > 0 && (w.heard == nil || w.heard[e.from]) {
				w.tell(e.Subject)
			}
		}
	}
}

// heardAll follows a node's last answer on a pattern, to a question that was put at asked.
func (t *Table) heardAll(now time.Duration, h *holder, pattern string, asked uint64) {
	for w := range t.wants[pattern] {
		if w.heard == nil || w.heard[h] || w.made > asked {
			continue
		}
		if w.heard[h] = true; w.begun > 0 {
			for _, e := range t.within(pattern, func(e *entry) bool { return e.from == h && e.changed > w.begun && e.isNews(now) }) {
				if w.had[e.Subject] != e.Stamp {
					w.tell(e.Subject)
				}
				delete(w.had, e.Subject)
			}
		}
		t.settle(now, w)
	}
}

// forgetUnwanted drops the copies that no subscription matches, and so what was known of their patterns.
func (t *Table) forgetUnwanted() {
	var matches []string
	for _, e := range t.entries {
		if matches = t.wanted.Match(e.Subject, matches[:0]); e.from != nil && len(matches) == 0 {
			t.remove(e)
		}
	}
	for _, h := range t.holders {
		t.forgetCursors(h)
		h.incomplete = h.incomplete || h.question != nil
	}
}

func (t *Table) forgetCursors(h *holder) {
	maps.DeleteFunc(h.cursors, func(pattern string, _ cursor) bool { return t.wants[pattern] == nil })
}
