package feed

import (
	"context"
	"crypto/rand"

	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/weir-mesh/weir/internal/natsevent"
)

// encode makes the message for an item, and sends it within the producer's span.
func (f *Feed) encode(item Item, out outlet) error {
	guaranteed := out.guarantees(item.Subject)
	if guaranteed && item.Mark != "" {
		item.ID += "-" + item.Mark
	}
	e := f.Template.event(item)
	var span trace.Span = noop.Span{}
	if f.Tracer != nil {
		parent := natsevent.ExtractTrace(context.Background(), e, f.Template.header)
		_, span = natsevent.StartSend(parent, f.Tracer, item.Subject, e)
		defer span.End()
	}
	// An unsampled context stays behind: it would cost bytes on every link, and
	// keep the node from sampling the event by its topic.
	ctx := context.Background()
	if span.SpanContext().IsSampled() {
		ctx = trace.ContextWithSpan(ctx, span)
	} else if f.Sample {
		ctx = trace.ContextWithSpanContext(ctx, newSampledContext())
	}

	msg, err := natsevent.Encode(ctx, item.Subject, e, f.Template.header)
	if err == nil {
		err = out.send(msg, guaranteed)
	}
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	return err
}

func newSampledContext() trace.SpanContext {
	config := trace.SpanContextConfig{TraceFlags: trace.FlagsSampled}
	rand.Read(config.TraceID[:])
	rand.Read(config.SpanID[:])
	return trace.NewSpanContext(config)
}
