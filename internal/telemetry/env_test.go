package telemetry

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
)

func setVariables(t *testing.T, variables string) {
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func TestDestination(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=https://collector.example "
	for variables, want := range map[string]struct {
		destination
		wanted bool
		err    error
	}{
		"":                                      {},
		"EXPORTER_OTLP_PROTOCOL=grpc":           {},
		endpoint:                                {wanted: true},
		endpoint + "SDK_DISABLED=TRUE":          {},
		endpoint + "TRACES_EXPORTER=none":       {},
		endpoint + "TRACES_EXPORTER=zipkin":     {},
		endpoint + "METRICS_EXPORTER=none":      {wanted: true},
		"TRACES_EXPORTER=console,otlp":          {destination{plainLocal: true}, true, nil},
		"EXPORTER_OTLP_ENDPOINT=example:4317":   {err: ErrEnv},
		endpoint + "EXPORTER_OTLP_PROTOCOL=udp": {err: ErrEnv},
		endpoint + "EXPORTER_OTLP_PROTOCOL=udp EXPORTER_OTLP_TRACES_PROTOCOL=grpc": {destination{grpc: true}, true, nil},
	} {
		t.Run(variables, func(t *testing.T) {
			setVariables(t, variables)
			got, wanted, err := traces.destination(slog.New(slog.DiscardHandler))
			if got != want.destination || wanted != want.wanted || !errors.Is(err, want.err) {
				t.Errorf("got %+v, %v, %v; want %+v", got, wanted, err, want)
			}
		})
	}
}

func TestSamplerFromEnv(t *testing.T) {
	for variables, want := range map[string]struct {
		Sampler
		err error
	}{
		"":                                     {Sampler{0, true}, nil},
		"TRACES_SAMPLER=always_on":             {Sampler{1, false}, nil},
		"TRACES_SAMPLER=always_off":            {Sampler{0, false}, nil},
		"TRACES_SAMPLER=ParentBased_Always_On": {Sampler{1, true}, nil},
		"TRACES_SAMPLER=traceidratio":          {Sampler{1, false}, nil},
		"TRACES_SAMPLER=sometimes":             {err: ErrEnv},
		"TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0.25": {Sampler{0.25, true}, nil},
		"TRACES_SAMPLER=traceidratio TRACES_SAMPLER_ARG=NaN":              {err: ErrEnv},
	} {
		t.Run(variables, func(t *testing.T) {
			setVariables(t, variables)
			if got, err := SamplerFromEnv(); got != want.Sampler || !errors.Is(err, want.err) {
				t.Errorf("got %+v, %v; want %+v", got, err, want)
			}
		})
	}
}
