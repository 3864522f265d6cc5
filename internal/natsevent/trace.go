package natsevent

import (
	"context"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"
)

const (
	traceParent = "traceparent"
	traceState  = "tracestate"
)

func injectTrace(ctx context.Context, h nats.Header) {
	if !trace.SpanContextFromContext(ctx).IsValid() || h[attributePrefix+traceParent] != nil || headerValue(h, traceParent) != "" {
		return
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	for name, value := range carrier {
		h.Set(name, value)
	}
}

// adoptTrace shows the plain trace headers as extensions, unless c has its own.
func adoptTrace(c *event.EventContextV1, h nats.Header) {
	if c.Extensions[traceParent] != nil {
		return
	}
	for _, name := range [...]string{traceParent, traceState} {
		if value := headerValue(h, name); value != "" {
			_ = SetAttribute(c, name, value) // what is not UTF-8 is no trace context
		}
	}
}

// ExtractTrace returns ctx with the trace context of e, or else of the plain
// headers h, as its remote parent.
func ExtractTrace(ctx context.Context, e event.Event, h nats.Header) context.Context {
	parent, _ := e.Extensions()[traceParent].(string)
	state, _ := e.Extensions()[traceState].(string)
	if parent == "" {
		parent, state = headerValue(h, traceParent), headerValue(h, traceState)
	}
	if parent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceParent: parent, traceState: state})
}

// StartSend starts the producer's span for an event.
func StartSend(ctx context.Context, tracer trace.Tracer, subj string, e event.Event) (context.Context, trace.Span) {
	return tracer.Start(ctx, "send "+subj, describe(subj, e), trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(semconv.MessagingOperationName("send"), semconv.MessagingOperationTypeSend))
}

// StartProcess starts the consumer's span for an event.
func StartProcess(ctx context.Context, tracer trace.Tracer, subj string, e event.Event) (context.Context, trace.Span) {
	return tracer.Start(ctx, "process "+subj, describe(subj, e), trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(semconv.MessagingOperationName("process"), semconv.MessagingOperationTypeProcess))
}

// describe follows OpenTelemetry's conventions for messaging and for CloudEvents.
func describe(subj string, e event.Event) trace.SpanStartOption {
	eventSubject := e.Subject()
	if eventSubject == "" {
		eventSubject = subj
	}
	return trace.WithAttributes(
		semconv.MessagingSystemNameKey.String("weir"),
		attribute.String("messaging.system", "weir"), // its name in earlier conventions
		semconv.MessagingDestinationName(subj),
		semconv.MessagingMessageID(e.ID()),
		semconv.MessagingMessageBodySize(len(e.Data())),
		semconv.CloudEventsEventID(e.ID()),
		semconv.CloudEventsEventSource(e.Source()),
		semconv.CloudEventsEventSpecVersion(e.SpecVersion()),
		semconv.CloudEventsEventType(e.Type()),
		semconv.CloudEventsEventSubject(eventSubject),
	)
}
