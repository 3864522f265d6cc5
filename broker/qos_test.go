package broker

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/netem"
)

// clog stalls a link and fills its window, so that what comes next waits in the queue.
func clog(from *site, l *netem.Link) {
	from.t.Helper()
	l.Stall()
	for range 100 {
		from.publish("clog", noise(1000), "ce-priority", "9")
	}
	from.flush()
}

func TestTopicsAndAttributesOrderTheQueue(t *testing.T) {
	t.Parallel()
	low, high := 1, 8
	b := newSite(t, "b")
	l := via(t, b, netem.Shape{Delay: time.Millisecond})
	a := startSite(t, Config{Name: "a", Peers: []string{l.Addr()}, Topics: []Topic{
		{Subject: "plant.>", Priority: &low},
		{Subject: "plant.*.alarm", Priority: &high},
		{Subject: "plant.*.level", Supersede: true},
	}}, time.Now)
	settle(a, b)
	sub := b.subscribe("plant.>")
	b.subscribe("clog")

	clog(a, l)
	a.publish("plant.t1.log", []byte("low by topic"))
	a.publish("plant.t1.alarm", []byte("lowest by attribute"), "ce-priority", "0")
	for i := range 3 {
		a.publish("plant.t1.level", []byte("level "+strconv.Itoa(i)))
	}
	a.publish("plant.t1.log", []byte("loose budget"), "ce-priority", "4", "ce-source", "/one", "ce-maxlatency", "1h")
	a.publish("plant.t1.log", []byte("tight budget"), "ce-priority", "4", "ce-source", "/two", "ce-maxlatency", "10m")
	a.publish("plant.t1.alarm", []byte("high by topic"))
	a.flush()
	l.Resume()
	expect(t, sub, "high by topic", "tight budget", "loose budget", "level 2", "low by topic", "lowest by attribute")
	if got := a.status().Dropped["superseded"]; got != 2 {
		t.Errorf("%d events were superseded, want 2", got)
	}
}

func TestFlushWaitsForTheSlowestLinkOnTheWay(t *testing.T) {
	t.Parallel()
	relay, control, l := pair(t, netem.Shape{})
	field := newSite(t, "field", relay.LinkAddr())
	settle(field, relay, control)
	sub := control.subscribe("x")
	l.Stall()
	field.publish("x", []byte("1"), "ce-source", "/me")
	request := api.FlushRequest{Subjects: []string{"x", "unwanted"}, Source: "/me", Wait: "100ms"}
	if call[api.FlushReply](field, api.SubjectFlush, request).Drained {
		t.Error("drained, though the last link is stalled")
	}
	l.Resume()
	if request.Wait = "1m"; !call[api.FlushReply](field, api.SubjectFlush, request).Drained {
		t.Error("not drained")
	}
	expect(t, sub, "1")
}

const (
	traceID     = "0af7651916cd43dd8448eb211c80319c"
	parentID    = "b7ad6b7169203331"
	traceparent = "00-" + traceID + "-" + parentID
)

func TestTraceShowsSampledLateAndDroppedEventsFromAnyNode(t *testing.T) {
	t.Parallel()
	relay, control, _ := pair(t, netem.Shape{Delay: 50 * time.Millisecond})
	field := newSite(t, "field", relay.LinkAddr())
	settle(field, relay, control)
	sub := control.subscribe("x.>")
	field.publish("x.sampled", nil, "ce-traceparent", traceparent+"-01", "ce-id", "7", "ce-source", "/s")
	field.publish("x.unsampled", nil, "traceparent", traceparent+"-00")
	field.publish("x.expired", nil, "ce-validity", "30ms")
	field.publish("x.late", nil, "ce-maxlatency", "1ms")
	for range 3 {
		next(t, sub)
	}

	for _, asked := range []*site{field, relay, control} {
		got := map[string]api.TracedEvent{}
		for _, e := range call[api.TraceReply](asked, api.SubjectTrace, api.TraceRequest{Subject: "x.*"}).Events {
			got[e.Subject] = e
		}
		sampled, late, expired := got["x.sampled"], got["x.late"], got["x.expired"]
		if len(got) != 3 || sampled.Outcome != api.OutcomeDelivered || sampled.TraceID != traceID || sampled.ID != "7" || sampled.Source != "/s" {
			t.Fatalf("%s traced %+v", asked.Name(), got)
		}
		if h := late.Hops; late.Outcome != api.OutcomeLate || len(h) != 3 || h[0].Node != "field" || h[1].To != "b" || h[1].TransitMS < 30 || late.LatencyMS < h[1].TransitMS {
			t.Errorf("the late event is %+v", late)
		}
		if expired.Outcome != api.OutcomeDropped || expired.Reason != "expired" || expired.Source != "//field/x.expired" || time.Since(expired.Time).Abs() > patience {
			t.Errorf("the expired event is %+v", expired)
		}
	}
	if got := control.status(); got.Events.Late != 1 || got.Latency[0].Count != 3 {
		t.Errorf("control counts %+v and %+v", got.Events, got.Latency)
	}
}

func TestHTTPServesHealthAndMetrics(t *testing.T) {
	s := line(t, "a", "b")
	s[0].publish("x", nil, "ce-priority", "high")
	s[0].flush()
	for path, want := range map[string]string{"/healthz": "ok", "/metrics": `"malformed"} 1`} {
		response, err := http.Get(s[0].HTTPURL() + path)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
			t.Errorf("%s gave %d %s, want %q", path, response.StatusCode, body, want)
		}
	}
	http.DefaultClient.CloseIdleConnections()
}

func TestANodeKeepsItsIdentityAndStopsWithItsContext(t *testing.T) {
	config := Config{Listen: "127.0.0.1:0", HTTP: "off", Store: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	ctx, cancel := context.WithCancel(context.Background())
	first, err := Start(ctx, config)
	must(t, err)
	cancel()
	var second *Node
	eventually(t, "the store is free", func() bool {
		second, err = Start(context.Background(), config)
		return err == nil
	})
	if second.Name() != first.Name() || second.core.Status().ID != first.core.Status().ID {
		t.Errorf("%s came back as %s", first.Name(), second.Name())
	}
	must(t, second.Close())
}
