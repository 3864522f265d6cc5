// Package telemetry exports a node's spans and metrics with OpenTelemetry, as
// the standard OTEL_* variables direct. It sets no global provider, so several
// nodes can share a process, and it dials nothing unless it is told to.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-mesh/weir/internal/api"
)

const scopeName = "github.com/weir-mesh/weir"

// Telemetry is one node's spans and metrics. Its methods are safe for concurrent use.
type Telemetry struct {
	node    string
	handler http.Handler
	meters  *sdkmetric.MeterProvider
	tracers *sdktrace.TracerProvider // nil unless spans are exported
	tracer  trace.Tracer
	closing sync.Once
}

// NewTracerProvider returns a provider for a command, or nil if no export of
// spans is configured. Its Shutdown waits for a collector for under 2 s.
func NewTracerProvider(ctx context.Context, serviceName string) (*sdktrace.TracerProvider, error) {
	processor, err := newBatcher(ctx, slog.Default())
	if processor == nil {
		return nil, err
	}
	res := newResource(ctx, slog.Default(), semconv.ServiceName(serviceName))
	return sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(processor), sdktrace.WithResource(res)), nil
}

// Start begins a node's telemetry. It calls status for every collection of
// metrics, from any goroutine, and for the last time in Close.
func Start(ctx context.Context, node string, status func() api.Status, log *slog.Logger) (*Telemetry, error) {
	if log == nil {
		log = slog.Default()
	}
	t := &Telemetry{node: node}
	res := newResource(ctx, log, semconv.ServiceName("weir"), semconv.ServiceInstanceID(node), keyNode.String(node))
	processor, err := newBatcher(ctx, log)
	if err != nil {
		return nil, err
	}
	if processor != nil {
		t.tracers = sdktrace.NewTracerProvider(
			sdktrace.WithSpanProcessor(processor),
			sdktrace.WithResource(res),
			sdktrace.WithSampler(sdktrace.AlwaysSample()),
			sdktrace.WithIDGenerator(givenIDs{}),
		)
		t.tracer = t.tracers.Tracer(scopeName, trace.WithSchemaURL(semconv.SchemaURL))
	}
	if err := t.startMetrics(ctx, producer{status, time.Now()}, res, log); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func (t *Telemetry) startMetrics(ctx context.Context, source producer, res *resource.Resource, log *slog.Logger) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	pull, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithProducer(source), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return fmt.Errorf("starting metrics: %w", err)
	}
	push, err := newPushReader(ctx, source, log)
	if err != nil {
		return err
	}
	options := []sdkmetric.Option{sdkmetric.WithResource(res), sdkmetric.WithReader(pull)}
	if push != nil {
		options = append(options, sdkmetric.WithReader(push))
	}
	t.meters = sdkmetric.NewMeterProvider(options...)
	t.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return nil
}

// newResource lets the environment override the defaults.
func newResource(ctx context.Context, log *slog.Logger, defaults ...attribute.KeyValue) *resource.Resource {
	res, err := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(defaults...), resource.WithFromEnv())
	if err != nil {
		log.Warn("ignoring part of OTEL_RESOURCE_ATTRIBUTES; write it as key=value,key=value", "error", err)
	}
	return res
}

// MetricsHandler serves the metrics in Prometheus's text format.
func (t *Telemetry) MetricsHandler() http.Handler { return t.handler }

// Tracing reports whether spans are exported.
func (t *Telemetry) Tracing() bool { return t.tracers != nil }

// Close exports what is left, for under 2 s. A collector that fails is logged,
// and is no error.
func (t *Telemetry) Close() error {
	var tracesErr, metricsErr error
	t.closing.Do(func() {
		var both sync.WaitGroup
		if t.tracers != nil {
			both.Go(func() { tracesErr = t.tracers.Shutdown(context.Background()) })
		}
		if t.meters != nil {
			ctx, cancel := context.WithTimeout(context.Background(), flushWait)
			defer cancel()
			if metricsErr = t.meters.Shutdown(ctx); ctx.Err() != nil {
				metricsErr = nil
			}
		}
		both.Wait()
	})
	return errors.Join(tracesErr, metricsErr)
}
