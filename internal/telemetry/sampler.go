package telemetry

import (
	"strconv"
	"strings"
)

// Sampler says which events a node traces.
type Sampler struct {
	// Share, from 0 to 1, is the part of the events to sample.
	Share float64
	// ParentBased leaves the choice to an event's own trace context, if it has one.
	ParentBased bool
}

// SamplerFromEnv reads OTEL_TRACES_SAMPLER and OTEL_TRACES_SAMPLER_ARG. By
// default only events that bring a sampled trace context are traced.
func SamplerFromEnv() (Sampler, error) {
	const name, argName = "OTEL_TRACES_SAMPLER", "OTEL_TRACES_SAMPLER_ARG"
	value := getenv(name)
	if value == "" {
		return Sampler{ParentBased: true}, nil
	}
	kind, parentBased := strings.CutPrefix(strings.ToLower(value), "parentbased_")
	switch kind {
	case "always_off":
		return Sampler{0, parentBased}, nil
	case "always_on":
		return Sampler{1, parentBased}, nil
	case "traceidratio":
		arg := getenv(argName)
		if arg == "" {
			return Sampler{1, parentBased}, nil
		}
		if share, err := strconv.ParseFloat(arg, 64); err == nil && share >= 0 && share <= 1 {
			return Sampler{share, parentBased}, nil
		}
		return Sampler{}, badEnv(argName, arg, "give the share to sample, from 0 to 1")
	}
	return Sampler{}, badEnv(name, value, "give always_on, always_off or traceidratio, with or without parentbased_ before it")
}
