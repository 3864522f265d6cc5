package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

func TestEachOperatorGivesASampledEventASpan(t *testing.T) {
	w := newWorld(t, 1, "home", "site")
	var spans []Span
	for _, n := range w.nodes {
		n.restartWith(func(c *Config) { c.Span = func(s Span) { spans = append(spans, s) } })
	}
	w.node("home").submit(over("q", "x", 5))
	site, publisher := w.node("site"), event.Trace{TraceID: [16]byte{1}, SpanID: [8]byte{2}}
	sampled := func(e *event.Event) { e.Trace = &publisher }
	site.send("x", 9, sampled)
	site.send("x", 1, sampled)
	site.send("x", 9)
	site.send("x", 9, func(e *event.Event) { // its node has overruled it
		e.Header = fmt.Appendf(nil, "NATS/1.0\r\ntraceparent: 00-%x-%x-01\r\n\r\n", publisher.TraceID, publisher.SpanID)
	})
	w.run(10 * time.Second)
	w.countsTo("out.q", 3)

	ways, ids := map[[8]byte]string{}, map[string][8]byte{}
	var got []string
	for _, s := range spans {
		ways[s.ID] = strings.TrimSpace(fmt.Sprintf("%s %s/%s:%d", ways[s.Parent.SpanID], s.Query, s.Operator, s.Emitted))
		got, ids[s.Operator] = append(got, ways[s.ID]), s.ID
	}
	slices.Sort(got)
	want := []string{"q/in:1", "q/in:1", "q/in:1 q/high:0", "q/in:1 q/high:1", "q/in:1 q/high:1 q/total:1", "q/in:1 q/high:1 q/total:1 q/out:1"}
	if !slices.Equal(got, want) {
		t.Errorf("got the spans %q, want %q", got, want)
	}
	if parent := fmt.Sprintf("00-%x-%x-01", publisher.TraceID, ids["out"]); !strings.Contains(string(w.results[0].Header), parent) {
		t.Errorf("the result has %q, want the sink's span %s as its parent", w.results[0].Header, parent)
	}
}
