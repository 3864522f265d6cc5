package otlptest

import (
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	metricsservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// Span is a received span. Ids are in hex, and attributes' values are text.
type Span struct {
	TraceID, SpanID, ParentID string // a root's ParentID is empty
	Name, Kind                string // Kind is such as "producer"
	Start, End                time.Time
	Attributes, Resource      map[string]string
	Failed                    bool
	Message                   string // of its status
}

// Point is one received value of a metric. A histogram's is its sum.
type Point struct {
	Name, Unit           string
	Value                float64
	Attributes, Resource map[string]string
}

func spansOf(request *traceservice.ExportTraceServiceRequest) []Span {
	var spans []Span
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				spans = append(spans, Span{
					TraceID:    hex.EncodeToString(s.GetTraceId()),
					SpanID:     hex.EncodeToString(s.GetSpanId()),
					ParentID:   hex.EncodeToString(s.GetParentSpanId()),
					Name:       s.GetName(),
					Kind:       strings.ToLower(strings.TrimPrefix(s.GetKind().String(), "SPAN_KIND_")),
					Start:      time.Unix(0, int64(s.GetStartTimeUnixNano())),
					End:        time.Unix(0, int64(s.GetEndTimeUnixNano())),
					Attributes: asText(s.GetAttributes()),
					Resource:   asText(resource.GetResource().GetAttributes()),
					Failed:     s.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR,
					Message:    s.GetStatus().GetMessage(),
				})
			}
		}
	}
	return spans
}

func pointsOf(request *metricsservice.ExportMetricsServiceRequest) []Point {
	var points []Point
	for _, resource := range request.GetResourceMetrics() {
		origin := asText(resource.GetResource().GetAttributes())
		for _, scope := range resource.GetScopeMetrics() {
			for _, m := range scope.GetMetrics() {
				for _, p := range append(m.GetGauge().GetDataPoints(), m.GetSum().GetDataPoints()...) {
					value := p.GetAsDouble() + float64(p.GetAsInt()) // one of them is zero
					points = append(points, Point{m.GetName(), m.GetUnit(), value, asText(p.GetAttributes()), origin})
				}
				for _, p := range m.GetHistogram().GetDataPoints() {
					points = append(points, Point{m.GetName(), m.GetUnit(), p.GetSum(), asText(p.GetAttributes()), origin})
				}
			}
		}
	}
	return points
}

func asText(attributes []*commonpb.KeyValue) map[string]string {
	text := make(map[string]string, len(attributes))
	for _, a := range attributes {
		switch v := a.GetValue().GetValue().(type) {
		case *commonpb.AnyValue_IntValue:
			text[a.GetKey()] = strconv.FormatInt(v.IntValue, 10)
		case *commonpb.AnyValue_DoubleValue:
			text[a.GetKey()] = strconv.FormatFloat(v.DoubleValue, 'f', -1, 64)
		case *commonpb.AnyValue_BoolValue:
			text[a.GetKey()] = strconv.FormatBool(v.BoolValue)
		default:
			text[a.GetKey()] = a.GetValue().GetStringValue()
		}
	}
	return text
}
