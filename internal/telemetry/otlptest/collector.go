// Package otlptest is an OTLP receiver for tests.
package otlptest

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	metricsservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

const patience = 30 * time.Second

// Collector keeps what it is sent until the test ends.
type Collector struct {
	url     string
	arrived chan struct{}

	mu     sync.Mutex
	spans  []Span
	points []Point
}

// Start serves http/protobuf on a free port.
func Start(t testing.TB) *Collector {
	t.Helper()
	c := &Collector{arrived: make(chan struct{}, 1)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/traces", func(w http.ResponseWriter, r *http.Request) {
		if request := new(traceservice.ExportTraceServiceRequest); decode(w, r, request) {
			c.add(spansOf(request), nil)
		}
	})
	mux.HandleFunc("POST /v1/metrics", func(w http.ResponseWriter, r *http.Request) {
		if request := new(metricsservice.ExportMetricsServiceRequest); decode(w, r, request) {
			c.add(nil, pointsOf(request))
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// StartGRPC serves gRPC on a free port.
func StartGRPC(t testing.TB) *Collector {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	c := &Collector{url: "http://" + listener.Addr().String(), arrived: make(chan struct{}, 1)}
	server := grpc.NewServer()
	traceservice.RegisterTraceServiceServer(server, traceServer{collector: c})
	metricsservice.RegisterMetricsServiceServer(server, metricsServer{collector: c})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return c
}

// URL is the value for OTEL_EXPORTER_OTLP_ENDPOINT.
func (c *Collector) URL() string { return c.url }

// Spans returns the spans so far, in order of arrival. A node exports them when
// it closes, and every OTEL_BSP_SCHEDULE_DELAY milliseconds.
func (c *Collector) Spans() []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// Points returns the metrics' data points so far, in order of arrival.
func (c *Collector) Points() []Point {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.points)
}

// Await returns once done is true, asking again after every export, or fails the test.
func (c *Collector) Await(t testing.TB, done func() bool) {
	t.Helper()
	for deadline := time.After(patience); !done(); {
		select {
		case <-c.arrived:
		case <-deadline:
			t.Fatalf("after %v the collector has %d data points and only the spans %+v", patience, len(c.Points()), c.Spans())
		}
	}
}

func (c *Collector) add(spans []Span, points []Point) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.spans, c.points = append(c.spans, spans...), append(c.points, points...)
	select {
	case c.arrived <- struct{}{}:
	default:
	}
}

func decode(w http.ResponseWriter, r *http.Request, into proto.Message) bool {
	body, err := io.ReadAll(r.Body)
	if err == nil {
		err = proto.Unmarshal(body, into)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return false
	}
	w.Header().Set("Content-Type", "application/x-protobuf")
	return true
}

type traceServer struct {
	traceservice.UnimplementedTraceServiceServer
	collector *Collector
}

func (s traceServer) Export(_ context.Context, r *traceservice.ExportTraceServiceRequest) (*traceservice.ExportTraceServiceResponse, error) {
	s.collector.add(spansOf(r), nil)
	return &traceservice.ExportTraceServiceResponse{}, nil
}

type metricsServer struct {
	metricsservice.UnimplementedMetricsServiceServer
	collector *Collector
}

func (s metricsServer) Export(_ context.Context, r *metricsservice.ExportMetricsServiceRequest) (*metricsservice.ExportMetricsServiceResponse, error) {
	s.collector.add(nil, pointsOf(r))
	return &metricsservice.ExportMetricsServiceResponse{}, nil
}
