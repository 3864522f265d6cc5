package telemetry

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-mesh/weir/internal/api"
)

// The attributes that no semantic convention covers.
const (
	keyNode     = attribute.Key("weir.node")
	keyPeer     = attribute.Key("weir.peer")
	keyFrom     = attribute.Key("weir.from")
	keyPriority = attribute.Key("weir.priority")
	keyWait     = attribute.Key("weir.queue.wait_ms")
	keyTransit  = attribute.Key("weir.transit_ms")
	keyLatency  = attribute.Key("weir.latency_ms")
	keyOutcome  = attribute.Key("weir.outcome")
	keyReason   = attribute.Key("weir.drop.reason")
	keyWithheld = attribute.Key("weir.withheld.reason")
	keyDetail   = attribute.Key("weir.detail")
)

// keyOldSystem is what earlier conventions, and so most back ends, call
// messaging.system.name.
const keyOldSystem = attribute.Key("messaging.system")

// Span is an event's stay at one node.
type Span struct {
	TraceID [16]byte
	// A zero ParentID makes the span a root.
	SpanID, ParentID              [8]byte
	Start, End                    time.Time
	Subject, EventID, EventSource string
	Priority, Bytes               int
	// From is the peer that it came from, or empty for a local publisher. To is
	// the peer that it waited for, or empty if it ended at this node.
	From, To string
	// Wait was spent in this node's queue, and Transit on the link that it came
	// by. Latency runs from when its own node took it.
	Wait, Transit, Latency time.Duration
	// Outcome is empty if it was sent on to To, and else an api.Outcome value.
	// Reason says why it was dropped or withheld.
	Outcome, Reason, Detail string
}

// Record exports a span with exactly its ids and times. It never blocks: spans
// that a collector is too slow for are lost.
func (t *Telemetry) Record(s Span) {
	if !t.Tracing() {
		return
	}
	op := s.operation()
	name := op.name
	if !s.toInbox() {
		name += " " + validText(s.Subject)
	}
	_, span := t.tracer.Start(withIDs(s.TraceID, s.SpanID, s.ParentID), name,
		trace.WithTimestamp(s.Start), trace.WithSpanKind(op.kind), trace.WithAttributes(s.attributes(t.node)...))
	if s.failed() {
		span.SetStatus(codes.Error, validText(strings.TrimSuffix("dropped: "+s.Reason+": "+s.Detail, ": ")))
	}
	span.End(trace.WithTimestamp(s.End))
}

// failed is false of a withheld event, for its subscribers asked for that.
func (s Span) failed() bool { return s.Reason != "" && s.Outcome != api.OutcomeWithheld }

type operation struct {
	name     string
	category attribute.KeyValue
	kind     trace.SpanKind
}

func (s Span) operation() operation {
	delivered := s.Outcome == api.OutcomeDelivered || s.Outcome == api.OutcomeLate
	switch {
	case delivered, s.From != "" && s.To == "":
		return operation{"deliver", semconv.MessagingOperationTypeProcess, trace.SpanKindConsumer}
	case s.From != "":
		return operation{"relay", semconv.MessagingOperationTypeSend, trace.SpanKindProducer}
	}
	return operation{"send", semconv.MessagingOperationTypeSend, trace.SpanKindProducer}
}

// toInbox is true of replies, whose subjects are too many to name spans after.
func (s Span) toInbox() bool { return strings.HasPrefix(s.Subject, "_INBOX.") }

func (s Span) attributes(node string) []attribute.KeyValue {
	op := s.operation()
	list := append(make([]attribute.KeyValue, 0, 22),
		semconv.MessagingSystemNameKey.String("weir"),
		keyOldSystem.String("weir"),
		semconv.MessagingOperationName(op.name),
		op.category,
		semconv.MessagingMessageBodySize(s.Bytes),
		keyNode.String(node),
		keyPriority.Int(s.Priority),
		keyWait.Float64(milliseconds(s.Wait)),
		keyLatency.Float64(milliseconds(s.Latency)),
	)
	text := func(key attribute.Key, value string) {
		if value != "" {
			list = append(list, key.String(validText(value)))
		}
	}
	text(semconv.MessagingDestinationNameKey, s.Subject)
	text(semconv.MessagingMessageIDKey, s.EventID)
	text(semconv.CloudEventsEventIDKey, s.EventID)
	text(semconv.CloudEventsEventSourceKey, s.EventSource)
	text(keyFrom, s.From)
	text(keyPeer, s.To)
	text(keyOutcome, s.Outcome)
	if s.failed() {
		text(semconv.ErrorTypeKey, s.Reason)
		text(keyReason, s.Reason)
	} else {
		text(keyWithheld, s.Reason)
	}
	text(keyDetail, s.Detail)
	if s.From != "" {
		list = append(list, keyTransit.Float64(milliseconds(s.Transit)))
	}
	if s.toInbox() {
		list = append(list, semconv.MessagingDestinationTemporary(true))
	}
	return list
}

// validText keeps one publisher's stray bytes from failing a whole batch:
// protobuf refuses strings that are not UTF-8.
func validText(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }

func milliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// givenIDs is an id generator that hands out the ids found in the context,
// where its zero value is their key. The node must choose ids itself, since the
// next hop learns them before the span ends.
type givenIDs struct {
	trace trace.TraceID
	span  trace.SpanID
}

// withIDs is the context in which to start a span that has these ids.
func withIDs(traceID trace.TraceID, id, parent trace.SpanID) context.Context {
	ctx := context.WithValue(context.Background(), givenIDs{}, givenIDs{traceID, id})
	if !parent.IsValid() {
		return ctx
	}
	return trace.ContextWithRemoteSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: traceID, SpanID: parent, TraceFlags: trace.FlagsSampled,
	}))
}

func (givenIDs) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	ids, _ := ctx.Value(givenIDs{}).(givenIDs)
	return ids.trace, ids.span
}

func (g givenIDs) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	_, id := g.NewIDs(ctx)
	return id
}
