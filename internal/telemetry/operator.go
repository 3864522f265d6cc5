package telemetry

import (
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

const (
	keyQuery    = attribute.Key("weir.query")
	keyOperator = attribute.Key("weir.operator")
	keyEmitted  = attribute.Key("weir.emitted")
)

// OperatorSpan is the moment at which an operator of a query took an event.
type OperatorSpan struct {
	TraceID                  [16]byte
	SpanID, ParentID         [8]byte
	At                       time.Time
	Query, Operator, Subject string
	// From is the node of the operator before, or empty if that is this one.
	From    string
	Latency time.Duration
	// Emitted counts the events that it put out at once.
	Emitted int
}

// RecordOperator is as Record.
func (t *Telemetry) RecordOperator(s OperatorSpan) {
	if !t.Tracing() {
		return
	}
	attributes := []attribute.KeyValue{
		keyNode.String(t.node), keyQuery.String(validText(s.Query)), keyOperator.String(validText(s.Operator)),
		semconv.MessagingDestinationName(validText(s.Subject)), keyLatency.Float64(milliseconds(s.Latency)), keyEmitted.Int(s.Emitted),
	}
	if s.From != "" {
		attributes = append(attributes, keyFrom.String(validText(s.From)))
	}
	_, span := t.tracer.Start(withIDs(s.TraceID, s.SpanID, s.ParentID), validText("operator "+s.Query+"/"+s.Operator),
		trace.WithTimestamp(s.At), trace.WithAttributes(attributes...))
	span.End(trace.WithTimestamp(s.At))
}
