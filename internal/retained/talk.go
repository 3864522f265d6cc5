package retained

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// One question to a node is out at a time. It has maxPatterns at most, and its answer ends after pageBytes.
	maxPatterns = 64
	pageBytes   = 16 << 10
	// A question is repeated after a time that doubles within these bounds.
	leastPatience, mostPatience = 5 * time.Second, 2 * time.Minute
	// spareCursors are kept for each node beyond those of the present subscriptions.
	spareCursors = 1024
)

// holder is another node that takes retained messages.
type holder struct {
	name      string
	reachable bool
	// missed is set from an outage until every pattern has been asked for again.
	missed bool
	// incomplete is set if copies were lost that its cursors have passed.
	incomplete bool
	epoch      uint64
	cursors    map[string]cursor
	// due holds the patterns that wait for the next question.
	due      map[string]struct{}
	question *question
	patience time.Duration
}

// cursor is how far a holder has told of its changes on a pattern.
type cursor struct {
	after uint64
	// anew is when, by the table's count, it began to tell them all, until it has.
	anew uint64
}

type question struct {
	*wire.RetainedTalk_Query
	// began is when, by the table's count, its first page was asked for.
	began            uint64
	askedAt, againAt time.Duration
}

func (t *Table) holder(name string) *holder {
	if t.holders[name] == nil {
		t.holders[name] = &holder{name: name, cursors: map[string]cursor{}, due: map[string]struct{}{}, patience: leastPatience}
	}
	return t.holders[name]
}

// Reach says which other nodes take retained messages and are in reach, sorted by name. It comes before each Tick and Fetch.
func (t *Table) Reach(now time.Duration, reachable []string) {
	for _, name := range reachable {
		if h := t.holder(name); !h.reachable {
			h.reachable, h.missed = true, len(t.wants) > 0
			for pattern := range t.wants {
				h.due[pattern] = struct{}{}
			}
			t.ask(now, h)
		}
	}
	for _, h := range t.holders {
		if _, h.reachable = slices.BinarySearch(reachable, h.name); !h.reachable {
			h.question, h.patience = nil, leastPatience
			clear(h.due)
		}
	}
}

// Tick repeats questions, and ends waits.
func (t *Table) Tick(now time.Duration) {
	for _, h := range t.holders {
		if h.question != nil && now >= h.question.againAt {
			h.patience = min(2*h.patience, mostPatience)
			t.send(now, h)
		}
	}
	for w := range t.settling {
		t.settle(now, w)
	}
}

func (t *Table) ask(now time.Duration, h *holder) {
	if h.question != nil {
		return
	}
	if h.incomplete {
		h.incomplete = false
		clear(h.cursors)
	} else if len(h.cursors) > len(t.wants)+spareCursors {
		t.forgetCursors(h)
	}
	q := &question{RetainedTalk_Query: new(wire.RetainedTalk_Query), began: t.next()}
	for pattern := range h.due {
		if delete(h.due, pattern); t.wants[pattern] != nil {
			q.Patterns = append(q.Patterns, &wire.RetainedTalk_Query_Pattern{Subject: pattern})
		}
		if len(q.Patterns) == maxPatterns {
			break
		}
	}
	if len(q.Patterns) == 0 {
		h.missed = false
		return
	}
	h.question = q
	t.askForPage(now, h)
}

func (t *Table) askForPage(now time.Duration, h *holder) {
	q := h.question
	q.Number, q.Epoch, q.askedAt = t.config.Epoch+t.next(), h.epoch, now
	for _, p := range q.Patterns {
		p.After = h.cursors[p.Subject].after
	}
	t.send(now, h)
}

func (t *Table) send(now time.Duration, h *holder) {
	h.question.againAt = now + h.patience
	t.config.Send(h.name, wire.Bytes(&wire.RetainedTalk{Kind: &wire.RetainedTalk_Query_{Query: h.question.RetainedTalk_Query}}))
}

// Hear takes what another node, which is in those groups, has sent.
func (t *Table) Hear(now time.Duration, node string, groups []string, text []byte) {
	talk := new(wire.RetainedTalk)
	if talk.UnmarshalVT(text) != nil {
		return
	}
	if q := talk.GetQuery(); q != nil && len(q.Patterns) <= maxPatterns {
		t.config.Send(node, wire.Bytes(&wire.RetainedTalk{Kind: &wire.RetainedTalk_Answer_{Answer: t.answer(now, groups, q)}}))
	}
	if a, h := talk.GetAnswer(), t.holders[node]; a != nil && h != nil && h.question != nil && h.question.Number == a.Number {
		t.takeAnswer(now, h, a)
	}
}

func (t *Table) answer(now time.Duration, groups []string, q *wire.RetainedTalk_Query) *wire.RetainedTalk_Answer {
	var changes []*entry
	for _, p := range q.Patterns {
		if subject.CheckPattern(p.Subject) == nil {
			changes = append(changes, t.within(p.Subject, func(e *entry) bool { return e.from == nil && (q.Epoch != t.epoch || e.changed > p.After) })...)
		}
	}
	a, bytes := &wire.RetainedTalk_Answer{Number: q.Number, Epoch: t.epoch, UpTo: t.count}, 0
	for _, e := range inOrder(changes) {
		if bytes >= pageBytes {
			a.More, a.UpTo = true, e.changed-1
			break
		}
		m := e.Encode(now)
		if m.Group != "" && !group.Member(groups, m.Group) {
			m = &wire.Retained{Subject: m.Subject, Stamp: m.Stamp} // it still ends an older one
		}
		a.Messages, bytes = append(a.Messages, m), bytes+m.SizeVT()
	}
	return a
}

func (t *Table) takeAnswer(now time.Duration, h *holder, a *wire.RetainedTalk_Answer) {
	q := h.question
	h.patience = min(max(3*(now-q.askedAt), leastPatience), mostPatience)
	if a.Epoch != h.epoch {
		h.epoch = a.Epoch
		clear(h.cursors)
	}
	for _, p := range q.Patterns {
		c := h.cursors[p.Subject]
		if a.Epoch != q.Epoch || p.After == 0 {
			c.anew = q.Number - t.config.Epoch
		}
		c.after = max(c.after, a.UpTo)
		h.cursors[p.Subject] = c
	}
	for _, m := range a.Messages {
		if subject.CheckLiteral(m.Subject) != nil {
			continue
		}
		// Its validity is charged with the whole round trip.
		if e := t.learn(now, h, Decode(m, q.askedAt)); e != nil && h.missed {
			t.tellMissed(now, e)
		}
	}
	if a.More {
		t.askForPage(now, h)
		return
	}
	for _, p := range q.Patterns {
		if c := h.cursors[p.Subject]; c.anew > 0 {
			h.cursors[p.Subject] = cursor{after: c.after}
			t.clearUntold(now, h, p.Subject, c.anew)
		}
		t.heardAll(now, h, p.Subject, q.began)
	}
	h.question = nil
	t.ask(now, h)
}

// clearUntold clears the copies that their node no longer has: it has told all that it has since a time, and not those.
func (t *Table) clearUntold(now time.Duration, h *holder, pattern string, since uint64) {
	for _, gone := range t.within(pattern, func(e *entry) bool { return e.from == h && e.confirmed < since && len(e.Payload) > 0 }) {
		if e := t.put(h, Message{Subject: gone.Subject, Stamp: gone.Stamp}); h.missed {
			t.tellMissed(now, e)
		}
	}
}
