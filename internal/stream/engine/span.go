package engine

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/stream"
)

// Span is the passage of a sampled item through one operator.
type Span struct {
	// Parent is the item's context as it came.
	Parent event.Trace
	ID     [8]byte
	// Query is the first of those that share the operator.
	Query, Operator string
	Subject         string
	// From is the node of the operator before, if that is another.
	From string
	// Latency runs from when the item's cause was taken.
	Latency time.Duration
	// Emitted counts what the operator put out at once.
	Emitted int
}

// itemOf follows the node's decision to trace an event, which may overrule the event's own context.
func (e *Engine) itemOf(published *event.Event) *stream.Item {
	it := stream.FromEvent(published, e.config.Name)
	it.Sampled = it.Sampled && published.Trace != nil
	return it
}

// give hands a task an item, by an input unless it is a source. A sampled item gets a
// span, which is the parent of whatever the task makes of it, now or later.
func (e *Engine) give(t *task, in *input, it *stream.Item) {
	var name, from string
	if in != nil {
		name, from = in.name, in.node
	}
	if !it.Sampled || e.config.Span == nil || it.IsControl() || t.isGuard || len(t.uses) == 0 {
		t.run.Push(e.now, name, it, &e.output)
		return
	}
	u := t.uses[0]
	span := Span{Parent: it.Trace, Query: u.plan.query, Operator: u.operator(), Subject: it.Subject, Latency: e.now - it.Taken}
	if from != e.config.Name {
		span.From = from
	}
	binary.BigEndian.PutUint64(span.ID[:], e.config.Rand.Uint64()|1)
	child := *it // other tasks share it
	child.Trace.SpanID = span.ID
	before := t.run.Counts().Out
	t.run.Push(e.now, name, &child, &e.output)
	span.Emitted = int(t.run.Counts().Out - before)
	e.config.Span(span)
}

// operator is the id that the user gave it. It leaves a packed plan packed.
func (u use) operator() string {
	key := u.plan.standing.read().Tasks[u.index].Key
	if end := strings.IndexAny(key, "@/"); end >= 0 {
		return key[:end]
	}
	return key
}
