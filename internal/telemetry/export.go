package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// flushWait is the longest that a collector may delay an exit.
const flushWait = 1500 * time.Millisecond

// health logs when exports start and stop failing. Left to the SDK, every
// failure would go to a handler that the whole process shares.
type health struct {
	signal  signal
	log     *slog.Logger
	failing atomic.Bool
}

func (h *health) note(err error) {
	if h.failing.Swap(err != nil) == (err != nil) {
		return
	}
	what := strings.ToLower(string(h.signal))
	if err == nil {
		h.log.Info("the collector takes " + what + " again")
		return
	}
	name, _ := h.signal.setting("ENDPOINT")
	h.log.Warn("cannot export "+what+"; check the collector, "+name+" and the protocol", "error", err)
}

// spanExporter can be cut short, which the SDK's batcher has no way to do.
type spanExporter struct {
	sdktrace.SpanExporter
	health    *health
	abandoned context.Context
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.abandoned, cancel)()
	if e.abandoned.Err() == nil {
		e.health.note(e.SpanExporter.ExportSpans(ctx, spans))
	}
	return nil
}

// batcher is a batching span processor that waits for flushWait at most.
type batcher struct {
	sdktrace.SpanProcessor
	abandon context.CancelFunc
}

func (b batcher) ForceFlush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, flushWait)
	defer cancel()
	return b.SpanProcessor.ForceFlush(ctx)
}

func (b batcher) Shutdown(ctx context.Context) error {
	defer b.abandon()
	defer time.AfterFunc(flushWait, b.abandon).Stop()
	return b.SpanProcessor.Shutdown(ctx)
}

// newBatcher returns nil if spans are not to be exported.
func newBatcher(ctx context.Context, log *slog.Logger) (sdktrace.SpanProcessor, error) {
	d, wanted, err := traces.destination(log)
	if !wanted {
		return nil, err
	}
	var exporter sdktrace.SpanExporter
	switch {
	case d.grpc && d.plainLocal:
		exporter, err = otlptracegrpc.New(ctx, otlptracegrpc.WithInsecure())
	case d.grpc:
		exporter, err = otlptracegrpc.New(ctx)
	case d.plainLocal:
		exporter, err = otlptracehttp.New(ctx, otlptracehttp.WithInsecure())
	default:
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: cannot export traces: %w; check the OTEL_EXPORTER_OTLP_* variables", ErrEnv, err)
	}
	abandoned, abandon := context.WithCancel(context.Background())
	processor := sdktrace.NewBatchSpanProcessor(spanExporter{exporter, &health{signal: traces, log: log}, abandoned})
	return batcher{processor, abandon}, nil
}

type metricExporter struct {
	sdkmetric.Exporter
	health *health
}

func (e metricExporter) Export(ctx context.Context, m *metricdata.ResourceMetrics) error {
	e.health.note(e.Exporter.Export(ctx, m))
	return nil
}

// newPushReader returns nil if metrics are not to be exported.
func newPushReader(ctx context.Context, source sdkmetric.Producer, log *slog.Logger) (sdkmetric.Reader, error) {
	d, wanted, err := metrics.destination(log)
	if !wanted {
		return nil, err
	}
	var exporter sdkmetric.Exporter
	switch {
	case d.grpc && d.plainLocal:
		exporter, err = otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithInsecure())
	case d.grpc:
		exporter, err = otlpmetricgrpc.New(ctx)
	case d.plainLocal:
		exporter, err = otlpmetrichttp.New(ctx, otlpmetrichttp.WithInsecure())
	default:
		exporter, err = otlpmetrichttp.New(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: cannot export metrics: %w; check the OTEL_EXPORTER_OTLP_* variables", ErrEnv, err)
	}
	return sdkmetric.NewPeriodicReader(metricExporter{exporter, &health{signal: metrics, log: log}}, sdkmetric.WithProducer(source)), nil
}
