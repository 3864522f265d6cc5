package work

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/pool"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/qos"
)

// task is a job with its event.
type task struct {
	job pool.Job
	natsevent.Received
	delivery inbox.Delivery
	// replyTo and group may be empty, and span is nil unless it is traced.
	replyTo, group string
	span           trace.Span

	// These are set at its end.
	outcome pool.Outcome
	answer  []byte
}

func (r *runner) newTask(d inbox.Delivery) *task {
	t := &task{Received: natsevent.Decode(d.Msg, time.Now()), delivery: d, group: natsevent.NodeHeader(d.Msg, api.HeaderConfidentiality)}
	priority, _ := strconv.Atoi(natsevent.NodeHeader(d.Msg, api.HeaderPriority)) // the node wrote it
	r.lastID++
	t.job = pool.Job{ID: r.lastID, Type: r.typeOf(t), Priority: min(max(priority, qos.MinPriority), qos.MaxPriority), Bytes: d.Msg.Size(), Kept: r.durable()}
	if !d.Expires.IsZero() {
		t.job.Expires = d.Expires.Sub(r.began)
	}
	if t.replyTo = d.Reply; t.replyTo == "" {
		t.replyTo = t.attribute("replyto")
	}
	// A publisher must not have the pool call its node's API.
	if subject.CheckLiteral(t.replyTo) != nil || !natsevent.CanBeKept(t.replyTo) && !strings.HasPrefix(t.replyTo, "_INBOX.") {
		t.replyTo = ""
	}
	if r.Tracer != nil {
		t.startSpan(r.Tracer)
	}
	return t
}

// typeOf tells messages that name no type apart by their subjects, unless a lane is for all of them.
func (r *runner) typeOf(t *task) string {
	if t.Event.Type() != natsevent.BareType {
		return t.Event.Type()
	}
	for _, l := range r.Pool.Lanes {
		if l.Type == natsevent.BareType {
			return l.Type
		}
	}
	return t.Subject
}

func (t *task) attribute(name string) string {
	value, _ := t.Event.Extensions()[name].(string)
	return value
}

// startSpan makes the job's span the parent of the worker's spans and of the answer's.
func (t *task) startSpan(tracer trace.Tracer) {
	ctx := natsevent.ExtractTrace(context.Background(), t.Event, nil)
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return
	}
	ctx, t.span = natsevent.StartProcess(ctx, tracer, t.Subject, t.Event)
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	for name, value := range carrier {
		t.Event.SetExtension(name, value)
	}
}

func (t *task) endSpan(poolName string) {
	if t.span == nil {
		return
	}
	t.span.SetAttributes(
		attribute.String("weir.pool", poolName), attribute.String("weir.outcome", t.outcome.String()), attribute.Int("weir.priority", t.job.Priority),
		attribute.Int("weir.attempts", t.job.Attempts), attribute.Float64("weir.queue.wait_ms", float64(t.job.Wait.Microseconds())/1e3))
	if t.outcome != pool.Done {
		t.span.SetAttributes(attribute.String("error.type", t.outcome.String()))
		t.span.SetStatus(codes.Error, t.refusal(poolName).Message)
	}
	t.span.End()
}

// line is the job as its worker reads it.
func (t *task) line() []byte {
	return append(natsevent.AppendJSON(make([]byte, 0, t.job.Bytes+256), t.Subject, t.Event), '\n')
}

// refusal is what the caller of a dropped job is told.
func (t *task) refusal(poolName string) *api.Error {
	code, text := api.CodeUnavailable, "stopped before the job was done; try again"
	switch t.outcome {
	case pool.Expired:
		code, text = api.CodeExpired, "could not start the job within its validity; give it a longer one, or the pool more --workers"
	case pool.Full:
		code, text = api.CodeLimit, "has a full queue; try again later, or give the pool more --workers or a longer --queue"
	case pool.NoLane:
		code, text = api.CodeUnsupported, "has no lane for the job's type; give that a --lane, or the pool more --workers than its lanes take"
	case pool.NoWorker:
		text = fmt.Sprintf("has no worker that runs; the latest one %v", t.job.Failure)
	case pool.Failed:
		code, text = api.CodeFailed, fmt.Sprintf("gave the job up after attempt %d: the worker %v", t.job.Attempts, t.job.Failure)
	}
	return &api.Error{Code: code, Message: "the pool " + poolName + " " + text}
}
