package telemetry

import (
	"bytes"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/telemetry/otlptest"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

func sampleStatus() api.Status {
	return api.Status{
		Links: []api.Link{{
			Peer: "control", Up: true, DelayMS: 20, BitsPerSecond: 10e6, WindowBytes: 56_000, SentBytes: 900, RecvEvents: 3,
			Queues: []api.Queue{{Priority: 1, Events: 7, Bytes: 7168, OldestMS: 1500}},
		}, {Peer: "field"}},
		Map:      api.Map{Near: 4, Traced: 9, WaitingEvents: 6},
		Overlay:  &api.Overlay{Neighbours: make([]api.OverlayNeighbour, 3)},
		Control:  api.Control{Map: api.Usage{SentBytes: 70}, Overlay: api.Usage{SentBytes: 80, StateBytes: 8}, Dropped: map[string]uint64{"no_route": 2}},
		Events:   api.Events{Taken: 11, Missing: 2, Redundant: 4},
		Store:    &api.Store{UsedBytes: 300, Backlog: 5},
		Durable:  []api.Durable{{Name: "@ordinary", Node: "control", Backlog: 2}, {Name: "@ordinary", Node: "control", Backlog: 3}},
		Withheld: map[string]uint64{"filtered": 6, "standby": 0},
		Dropped:  map[string]uint64{"expired": 5, "shed": 0},
		Pools: []api.PoolStatus{
			{Pool: api.Pool{Name: "render"}, WaitMS: 250, Report: []byte(`{"workers":4,"busy":1,"down":1,"queued":7,"done":9,"dropped":{"full":2}}`)},
			{Pool: api.Pool{Name: "foreign"}, Report: []byte(`["no report of weir work"]`)},
		},
		Latency: []api.Latency{{Priority: 9, Count: 3, SumMS: 60_045, Buckets: [15]uint64{4: 2, 14: 1}}},
	}
}

func start(t *testing.T, log *slog.Logger) *Telemetry {
	t.Helper()
	telemetry, err := Start(t.Context(), "relay", sampleStatus, log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { telemetry.Close() })
	return telemetry
}

var collectorsByProtocol = map[string]func(testing.TB) *otlptest.Collector{"http/protobuf": otlptest.Start, "grpc": otlptest.StartGRPC}

func TestExportsSpansAndMetrics(t *testing.T) {
	for protocol, startCollector := range collectorsByProtocol {
		t.Run(protocol, func(t *testing.T) {
			collector := startCollector(t)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL())
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "site=north")
			t.Setenv("OTEL_TRACES_SAMPLER", "always_off") // the node has sampled already
			t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
			t.Setenv("OTEL_METRIC_EXPORT_INTERVAL", "100")
			telemetry, at := start(t, nil), time.Unix(1_800_000_000, 5)
			telemetry.Record(Span{
				TraceID: [16]byte{1}, SpanID: [8]byte{3}, ParentID: [8]byte{2}, Start: at, End: at.Add(2 * time.Second),
				Subject: "plant.a", EventID: "e\xff", EventSource: "//field", Priority: 1, Bytes: 1024, From: "field", To: "control",
				Wait: 2 * time.Second, Transit: 1500 * time.Microsecond, Latency: 2001500 * time.Microsecond,
				Outcome: api.OutcomeDropped, Reason: "expired",
			})
			collector.Await(t, func() bool { return len(collector.Spans()) > 0 && len(collector.Points()) > 0 })

			got := collector.Spans()[0]
			if r := got.Resource; r["service.name"] != "weir" || r["service.instance.id"] != "relay" || r["weir.node"] != "relay" || r["site"] != "north" {
				t.Errorf("the resource is %v", r)
			}
			want := otlptest.Span{
				TraceID: "01000000000000000000000000000000", SpanID: "0300000000000000", ParentID: "0200000000000000",
				Name: "relay plant.a", Kind: "producer", Start: at, End: at.Add(2 * time.Second),
				Failed: true, Message: "dropped: expired", Resource: got.Resource,
				Attributes: map[string]string{
					"messaging.system.name": "weir", "messaging.system": "weir", "messaging.operation.name": "relay",
					"messaging.operation.type": "send", "messaging.destination.name": "plant.a", "messaging.message.id": "e\uFFFD",
					"messaging.message.body.size": "1024", "cloudevents.event_id": "e\uFFFD", "cloudevents.event_source": "//field",
					"error.type": "expired", "weir.node": "relay", "weir.from": "field", "weir.peer": "control", "weir.priority": "1",
					"weir.queue.wait_ms": "2000", "weir.transit_ms": "1.5", "weir.latency_ms": "2001.5",
					"weir.outcome": "dropped", "weir.drop.reason": "expired",
				},
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
			if !slices.ContainsFunc(collector.Points(), func(p otlptest.Point) bool {
				return p.Name == "weir.events.dropped" && p.Attributes["reason"] == "expired" && p.Value == 5 && p.Resource["weir.node"] == "relay"
			}) {
				t.Errorf("the drops are not among %+v", collector.Points())
			}
		})
	}
}

func TestCloseFlushesToThePerSignalEndpoint(t *testing.T) {
	collector := otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL()+"/v1/traces")
	t.Setenv("OTEL_SERVICE_NAME", "plant")
	telemetry := start(t, nil)
	telemetry.Record(Span{TraceID: [16]byte{1}, SpanID: [8]byte{1}, Subject: "_INBOX.x", From: "field", Outcome: api.OutcomeDelivered})
	if err := telemetry.Close(); err != nil {
		t.Fatal(err)
	}
	collector.Await(t, func() bool { return len(collector.Spans()) > 0 })
	if s := collector.Spans()[0]; s.Name != "deliver" || s.Kind != "consumer" || s.ParentID != "" || s.SpanID != "0100000000000000" ||
		s.Failed || s.Resource["service.name"] != "plant" || len(collector.Points()) > 0 {
		t.Errorf("got %+v and %d data points", s, len(collector.Points()))
	}
}

func TestAWithheldEventIsNoError(t *testing.T) {
	collector := otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL()+"/v1/traces")
	telemetry := start(t, nil)
	telemetry.Record(Span{TraceID: [16]byte{1}, SpanID: [8]byte{1}, Subject: "a", Outcome: api.OutcomeWithheld, Reason: "filtered"})
	if err := telemetry.Close(); err != nil {
		t.Fatal(err)
	}
	collector.Await(t, func() bool { return len(collector.Spans()) > 0 })
	s := collector.Spans()[0]
	if a := s.Attributes; s.Failed || a["error.type"]+a["weir.drop.reason"] != "" || a["weir.outcome"] != "withheld" || a["weir.withheld.reason"] != "filtered" {
		t.Errorf("got %+v, want a withheld span with no error", s)
	}
}

func TestSilentCollectorDoesNotHoldUpExit(t *testing.T) {
	for protocol := range collectorsByProtocol {
		t.Run(protocol, func(t *testing.T) {
			silent, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer silent.Close()
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+silent.Addr().String())
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600000")
			var log bytes.Buffer
			telemetry, began := start(t, slog.New(slog.NewTextHandler(&log, nil))), time.Now()
			for range 5000 {
				telemetry.Record(Span{TraceID: [16]byte{1}, SpanID: [8]byte{1}})
			}
			if err := telemetry.Close(); err != nil || time.Since(began) > 15*time.Second {
				t.Errorf("Close gave %v after %v, want nil after %v", err, time.Since(began), flushWait)
			}
			if got := strings.Count(log.String(), "cannot export"); got != 2 {
				t.Errorf("want one warning for each signal, got:\n%s", &log)
			}
		})
	}
}

func TestPrometheusText(t *testing.T) {
	response := httptest.NewRecorder()
	start(t, nil).MetricsHandler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	lines := strings.Split(response.Body.String(), "\n")
	for _, want := range []string{
		`weir_link_up{peer="control"} 1`,
		`weir_link_up{peer="field"} 0`,
		`weir_link_delay_seconds{peer="control"} 0.02`,
		`weir_link_bandwidth_bytes_per_second{peer="control"} 1.25e+06`,
		`weir_link_window_bytes{peer="control"} 56000`,
		`weir_link_io_bytes_total{direction="sent",peer="control"} 900`,
		`weir_link_events_total{direction="received",peer="control"} 3`,
		`weir_queue_events{peer="control",priority="1"} 7`,
		`weir_queue_events{peer="control",priority="9"} 0`,
		`weir_queue_size_bytes{peer="control",priority="1"} 7168`,
		`weir_queue_age_seconds{peer="control",priority="1"} 1.5`,
		`weir_map_nodes{kind="near"} 4`,
		`weir_map_nodes{kind="traced"} 9`,
		`weir_events_waiting 6`,
		`weir_overlay_neighbours 3`,
		`weir_control_sent_bytes_total{kind="map"} 70`,
		`weir_control_sent_bytes_total{kind="overlay"} 80`,
		`weir_control_sent_bytes_total{kind="subscriptions"} 0`,
		`weir_control_state_bytes{kind="overlay"} 8`,
		`weir_control_dropped_total{reason="no_route"} 2`,
		`weir_pool_wait_seconds{pool="render"} 0.25`,
		`weir_pool_workers{pool="render",state="idle"} 2`,
		`weir_pool_queued{pool="render"} 7`,
		`weir_pool_done_total{pool="render"} 9`,
		`weir_pool_dropped_total{pool="render",reason="full"} 2`,
		`weir_pool_dropped_total{pool="render",reason="failed"} 0`,
		`weir_pool_wait_seconds{pool="foreign"} 0`,
		`weir_events_taken_total 11`,
		`weir_events_missing 2`,
		`weir_store_used_bytes 300`,
		`weir_subscription_backlog{subscriber_node="control",subscription="@ordinary"} 5`,
		`weir_events_redundant_total 4`,
		`weir_events_withheld_total{reason="filtered"} 6`,
		`weir_events_withheld_total{reason="standby"} 0`,
		`weir_events_dropped_total{reason="expired"} 5`,
		`weir_events_dropped_total{reason="shed"} 0`,
		`weir_delivery_latency_seconds_bucket{priority="9",le="0.01"} 0`,
		`weir_delivery_latency_seconds_bucket{priority="9",le="0.025"} 2`,
		`weir_delivery_latency_seconds_bucket{priority="9",le="+Inf"} 3`,
		`weir_delivery_latency_seconds_sum{priority="9"} 60.045`,
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("no line %s", want)
		}
	}
	if t.Failed() {
		t.Log(response.Body)
	}
}

func TestProviderForCommands(t *testing.T) {
	if provider, err := NewTracerProvider(t.Context(), "weir-pub"); provider != nil || err != nil || start(t, nil).Tracing() {
		t.Fatalf("with nothing configured, got %v, %v", provider, err)
	}
	collector := otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL())
	provider, err := NewTracerProvider(t.Context(), "weir-pub")
	if err != nil {
		t.Fatal(err)
	}
	_, span := provider.Tracer("test").Start(t.Context(), "publish")
	span.End()
	if err := provider.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	collector.Await(t, func() bool { return len(collector.Spans()) > 0 })
	if s := collector.Spans()[0]; s.Name != "publish" || s.Resource["service.name"] != "weir-pub" {
		t.Errorf("got %+v", s)
	}
}
