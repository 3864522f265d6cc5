package telemetry

import (
	"cmp"
	"log/slog"
)

// CheckEnv finds fault with the OTEL_* variables as a node's start would, and dials nothing.
func CheckEnv(log *slog.Logger) error {
	_, ofSampler := SamplerFromEnv()
	_, _, ofTraces := traces.destination(log)
	_, _, ofMetrics := metrics.destination(log)
	return cmp.Or(ofSampler, ofTraces, ofMetrics)
}
