package telemetry

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

type metric struct{ name, unit, description string }

// collection gathers data points into the metrics that they belong to.
type collection struct {
	started, now time.Time
	metrics      []metricdata.Metrics
}

// entry is valid until the next call.
func (c *collection) entry(m metric) *metricdata.Metrics {
	i := slices.IndexFunc(c.metrics, func(e metricdata.Metrics) bool { return e.Name == m.name })
	if i < 0 {
		i = len(c.metrics)
		c.metrics = append(c.metrics, metricdata.Metrics{Name: m.name, Unit: m.unit, Description: m.description})
	}
	return &c.metrics[i]
}

func (c *collection) gauge(m metric, value float64, labels ...attribute.KeyValue) {
	entry := c.entry(m)
	data, _ := entry.Data.(metricdata.Gauge[float64])
	data.DataPoints = append(data.DataPoints, metricdata.DataPoint[float64]{
		Attributes: attribute.NewSet(labels...), Time: c.now, Value: value,
	})
	entry.Data = data
}

func (c *collection) count(m metric, value uint64, labels ...attribute.KeyValue) {
	entry := c.entry(m)
	data, _ := entry.Data.(metricdata.Sum[int64])
	data.Temporality, data.IsMonotonic = metricdata.CumulativeTemporality, true
	data.DataPoints = append(data.DataPoints, metricdata.DataPoint[int64]{
		Attributes: attribute.NewSet(labels...), StartTime: c.started, Time: c.now, Value: int64(value),
	})
	entry.Data = data
}

func (c *collection) histogram(m metric, point metricdata.HistogramDataPoint[float64]) {
	entry := c.entry(m)
	data, _ := entry.Data.(metricdata.Histogram[float64])
	data.Temporality = metricdata.CumulativeTemporality
	point.StartTime, point.Time = c.started, c.now
	data.DataPoints = append(data.DataPoints, point)
	entry.Data = data
}
