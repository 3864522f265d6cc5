package broker

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/telemetry/otlptest"
)

func collect(t *testing.T) *otlptest.Collector {
	collector := otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL())
	t.Setenv("OTEL_METRICS_EXPORTER", "none")
	return collector
}

// chain follows the one child of each span from a parent, and fails if any span of the trace is left over.
func chain(t *testing.T, all []otlptest.Span, trace, parent string) (spans []otlptest.Span, nodes string) {
	t.Helper()
	children := map[string]otlptest.Span{}
	count := 0
	for _, s := range all {
		if s.TraceID == trace {
			children[s.ParentID] = s
			count++
		}
	}
	var names []string
	for s, ok := children[parent]; ok; s, ok = children[s.SpanID] {
		spans, names = append(spans, s), append(names, s.Resource["weir.node"])
	}
	if len(spans) != count {
		t.Fatalf("%d of the trace's %d spans form a chain: %+v", len(spans), count, all)
	}
	return spans, strings.Join(names, " ")
}

func TestOneTraceFollowsAnEventThroughEveryNode(t *testing.T) {
	collector := collect(t)
	relay, control, l := pair(t, netem.Shape{})
	field := newSite(t, "field", relay.LinkAddr())
	settle(field, relay, control)
	sub := control.subscribe("x")
	control.subscribe("clog")

	clog(relay, l)
	const droppedTrace = "11111111111111111111111111111111"
	field.publish("x", nil, "ce-traceparent", traceparent+"-01")
	field.publish("x", nil, "traceparent", "00-"+droppedTrace+"-"+parentID+"-01", "ce-validity", "1s")
	field.publish("x", nil, "traceparent", "00-22222222222222222222222222222222-"+parentID+"-00")
	field.publish("x", nil)
	eventually(t, "one has expired", func() bool { return relay.status().Dropped["expired"] == 1 })
	l.Resume()
	if got := next(t, sub).Header; got.Get("ce-traceparent") != traceparent+"-01" || len(got) != 1 {
		t.Errorf("the subscriber got the headers %v", got)
	}
	next(t, sub)
	next(t, sub)
	for _, s := range []*site{field, relay, control} {
		s.kill()
	}

	all := collector.Spans()
	spans, nodes := chain(t, all, traceID, parentID)
	if nodes != "field a b" {
		t.Fatalf("the trace passes %q", nodes)
	}
	waited, _ := strconv.ParseFloat(spans[1].Attributes["weir.queue.wait_ms"], 64)
	if took := spans[1].End.Sub(spans[1].Start); waited < 500 || took < 500*time.Millisecond {
		t.Errorf("the relay's span took %v and has %v, want the stall as its wait", took, spans[1].Attributes)
	}
	dropped, nodes := chain(t, all, droppedTrace, parentID)
	if nodes != "field a" || !dropped[1].Failed || dropped[1].Attributes["weir.drop.reason"] != "expired" {
		t.Errorf("the expired event has the spans %+v", dropped)
	}
	if len(all) != len(spans)+len(dropped) {
		t.Errorf("there are %d spans, want none for the events that are not sampled", len(all))
	}
}

func TestATopicStartsTraces(t *testing.T) {
	collector := collect(t)
	always := 1.0
	b := newSite(t, "b")
	a := startSite(t, Config{Name: "a", Peers: []string{b.LinkAddr()}, Topics: []Topic{{Subject: "x", Trace: &always}}}, time.Now)
	settle(a, b)
	sub := b.private("x")
	a.publish("x", nil)
	context := strings.Split(next(t, sub).Header.Get("traceparent"), "-")
	a.kill()
	b.kill()
	if len(context) != 4 {
		t.Fatalf("the subscriber got the trace context %q", context)
	}
	if _, nodes := chain(t, collector.Spans(), context[1], ""); nodes != "a a b" {
		t.Errorf("the trace passes %q, want a root and a span for each node", nodes)
	}
}
