package telemetry

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
)

// ErrEnv is wrapped by the error for an OTEL_* variable that cannot be used.
var ErrEnv = errors.New("bad OpenTelemetry setting")

// signal is a kind of telemetry, as the names of variables spell it.
type signal string

const (
	traces  signal = "TRACES"
	metrics signal = "METRICS"
)

// destination says how to export a signal. The exporters read the endpoint,
// headers, certificates, compression and timeout from the environment themselves.
type destination struct {
	grpc bool
	// plainLocal is set when nothing names an endpoint: the specification's
	// default is http://localhost, where the Go exporters would use TLS.
	plainLocal bool
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

func badEnv(name, value, remedy string) error {
	return fmt.Errorf("%w: %s is %.80q; %s", ErrEnv, name, value, remedy)
}

// setting returns the signal's own OTLP variable if it is set, else the shared one.
func (s signal) setting(suffix string) (name, value string) {
	name = "OTEL_EXPORTER_OTLP_" + string(s) + "_" + suffix
	if getenv(name) == "" {
		name = "OTEL_EXPORTER_OTLP_" + suffix
	}
	return name, getenv(name)
}

// destination reports false if the signal is not to be exported.
func (s signal) destination(log *slog.Logger) (destination, bool, error) {
	var d destination
	name, endpoint := s.setting("ENDPOINT")
	if strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") || !s.wantsOTLP(endpoint != "", log) {
		return d, false, nil
	}
	if endpoint == "" {
		_, certificate := s.setting("CERTIFICATE")
		d.plainLocal = certificate == ""
	} else if !isEndpoint(endpoint) {
		// The exporters would fall back to localhost. The value may hold a password.
		return d, false, fmt.Errorf("%w: %s is not a URL; give one with its scheme, such as http://collector:4318", ErrEnv, name)
	}
	name, protocol := s.setting("PROTOCOL")
	switch strings.ToLower(cmp.Or(protocol, "http/protobuf")) {
	case "http/protobuf":
	case "grpc":
		d.grpc = true
	default:
		return d, false, badEnv(name, protocol, "give http/protobuf or grpc")
	}
	return d, true, nil
}

func isEndpoint(s string) bool {
	u, err := url.Parse(s)
	return err == nil && ((u.Scheme == "http" || u.Scheme == "https") && u.Host != "" || u.Scheme == "unix")
}

// wantsOTLP only warns of other exporters, as the specification asks: the
// variable is often set for a whole fleet of unlike programs.
func (s signal) wantsOTLP(hasEndpoint bool, log *slog.Logger) bool {
	name := "OTEL_" + string(s) + "_EXPORTER"
	if getenv(name) == "" {
		return hasEndpoint
	}
	wanted := false
	for exporter := range strings.SplitSeq(strings.ToLower(getenv(name)), ",") {
		switch exporter = strings.TrimSpace(exporter); {
		case exporter == "otlp":
			wanted = true
		case exporter == "none", exporter == "prometheus" && s == metrics:
		default:
			log.Warn("ignoring an exporter that weir does not have; give otlp or none", "variable", name, "exporter", exporter)
		}
	}
	return wanted
}
