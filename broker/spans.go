package broker

import (
	"encoding/binary"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/stream/engine"
	"github.com/weir-mesh/weir/internal/telemetry"
	"github.com/weir-mesh/weir/internal/wire"
)

func (d *driver) Span(s mesh.Stay) {
	wall := d.wall()
	span := telemetry.Span{
		TraceID: s.Trace.TraceID, SpanID: s.SpanID, ParentID: s.Trace.SpanID,
		Start: wall.Add(s.Arrived - d.now), End: wall.Add(s.Ended - d.now),
		Subject: s.Subject, EventID: s.ID, EventSource: s.Source, Priority: s.Priority, Bytes: len(s.Body),
		To: s.To, Wait: s.Ended - s.Arrived, Latency: s.Ended - s.Taken,
		Outcome: s.Outcome, Reason: s.Reason, Detail: s.Detail,
	}
	if len(s.Via) > 0 {
		span.From, span.Transit = s.Via[len(s.Via)-1], wire.Duration(s.TimesUS[len(s.TimesUS)-1])
	}
	d.telemetry.Record(span)
}

func (c *core) operatorSpan(s engine.Span) {
	c.telemetry.RecordOperator(telemetry.OperatorSpan{
		TraceID: s.Parent.TraceID, SpanID: s.ID, ParentID: s.Parent.SpanID, At: c.wall(),
		Query: s.Query, Operator: s.Operator, Subject: s.Subject, From: s.From, Latency: s.Latency, Emitted: s.Emitted,
	})
}

// startTrace gives a trace that begins here one root, however many links the event takes.
func (c *core) startTrace(e *event.Event) {
	if !c.telemetry.Tracing() {
		return
	}
	binary.BigEndian.PutUint64(e.Trace.SpanID[:], c.intake.rand.Uint64()|1)
	wall := c.wall()
	c.telemetry.Record(telemetry.Span{
		TraceID: e.Trace.TraceID, SpanID: e.Trace.SpanID, Start: wall, End: wall,
		Subject: e.Subject, Priority: e.Priority, Bytes: len(e.Body),
	})
}
