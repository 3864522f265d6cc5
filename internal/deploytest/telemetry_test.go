//go:build linux

package deploytest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

	"github.com/weir-mesh/weir/internal/telemetry/otlptest"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// patiently is testmesh.Eventually for what is costly to ask.
func patiently(t *testing.T, what string, done func() bool) {
	t.Helper()
	testmesh.Eventually(t, what, func() bool {
		if done() {
			return true
		}
		time.Sleep(200 * time.Millisecond)
		return false
	})
}

func get(address string) (string, error) {
	response, err := (&http.Client{Timeout: testmesh.Patience}).Get(address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		err = errors.New(response.Status)
	}
	return string(body), err
}

func exportingTo(endpoint string) []string {
	return []string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + endpoint, "OTEL_BSP_SCHEDULE_DELAY=100", "OTEL_METRIC_EXPORT_INTERVAL=1000"}
}

// leak keeps a tank alarming and leaking until the test ends, which leaves something in every metric.
func (p plant) leak(t *testing.T) {
	p.control.client("work", "plant.*.image", "--", "/bin/cat").Await("ready")
	p.control.client("sub", "plant.*.alarm", "--name", "historian", "--delivery", "at-least-once").Await("ready")
	p.field.client("sub", "plant.*.valve").Await("ready")
	// With its sink in the control room, the command has to cross the relay. It must not expire on a slow machine.
	query := adapt(t, inRepository(t, "examples/leak.yaml"), t.TempDir(), "with: level", "node: control", "validity: 10s", "validity: 10m",
		"every: 30s", "every: 1s")
	p.control.client("query", "submit", query).Exits(0)

	const unsampled = "traceparent:00-11111111111111111111111111111111-1111111111111111-00"
	p.field.client("pub", "plant.tank1.alarm", "97", "--rate", "2")
	p.field.client("pub", "plant.tank1.pressure", "1.1", "--rate", "2", "-H", unsampled)
	p.field.client("pub", "plant.tank1.level", "12", "--rate", "2", "--delivery", "at-least-once")
}

// ways maps each span's ancestry, from the root of its trace, to the traces that have it.
func ways(spans []otlptest.Span) map[string][]string {
	byID, found := map[string]otlptest.Span{}, map[string][]string{}
	for _, s := range spans {
		byID[s.TraceID+s.SpanID] = s
	}
	for _, last := range spans {
		way := ""
		for s, ok := last, true; ok; s, ok = byID[s.TraceID+s.ParentID] {
			step := "/" + s.Name
			if s.Attributes["weir.operator"] == "" { // operators place themselves
				step += " at " + cmp.Or(s.Resource["weir.node"], s.Resource["service.name"])
			}
			if way = step + way; s.ParentID == "" {
				found[way] = append(found[way], last.TraceID)
			}
		}
	}
	return found
}

// awaitTraces wants an alarm's and a leak's. A subscriber's span is a child of the one that made its event.
func awaitTraces(t *testing.T, backEnd *otlptest.Collector) {
	t.Helper()
	const alarm = "/send plant.tank1.alarm at weir-pub"
	const command = "/send plant.tank1.level at weir-pub" +
		"/operator leak/level/operator leak/low-level/operator leak/both/operator leak/close/operator leak/out"
	for throughNodes, toSubscriber := range map[string]string{
		alarm + "/send plant.tank1.alarm at field/relay plant.tank1.alarm at relay/deliver plant.tank1.alarm at control":   alarm + "/process plant.tank1.alarm at weir-sub",
		command + "/send plant.tank1.valve at control/relay plant.tank1.valve at relay/deliver plant.tank1.valve at field": command + "/process plant.tank1.valve at weir-sub",
	} {
		patiently(t, "one trace with "+throughNodes+" and "+toSubscriber, func() bool {
			found := ways(backEnd.Spans())
			return slices.ContainsFunc(found[throughNodes], func(trace string) bool { return slices.Contains(found[toSubscriber], trace) })
		})
	}
}

// panelQueries are the dashboard's, with Grafana's variables filled in.
func panelQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testproc.Must(t, json.Unmarshal([]byte(read(t, deployed(t, "compose/grafana/dashboards/weir.json"))), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, strings.NewReplacer("$node", ".+", "$__rate_interval", "1m").Replace(target.Expr))
		}
	}
	return queries
}

func alertQueries(t *testing.T) (queries []string) {
	var file struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	testproc.Must(t, yaml.Unmarshal([]byte(read(t, deployed(t, "compose/prometheus/alerts.yml"))), &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Expr)
		}
	}
	return queries
}

// matches lists the distinct matches of a pattern in the dashboard's and the alerts' queries.
func matches(t *testing.T, pattern string) []string {
	t.Helper()
	panels, alerts := panelQueries(t), alertQueries(t)
	if len(panels) == 0 || len(alerts) == 0 {
		t.Fatalf("found %d queries in the dashboard and %d in the alerts", len(panels), len(alerts))
	}
	found := regexp.MustCompile(pattern).FindAllString(strings.Join(append(panels, alerts...), "\n"), -1)
	slices.Sort(found)
	return slices.Compact(found)
}

func TestTheSitesExportConnectedTracesAndTheDashboardsMetrics(t *testing.T) {
	backEnd := otlptest.Start(t)
	p := startPlant(t, exportingTo(backEnd.URL())...)
	p.leak(t)
	awaitTraces(t, backEnd)
	for _, name := range matches(t, `weir_\w+`) {
		patiently(t, name+" at /metrics", func() bool {
			page, err := get(p.control.http + "/metrics")
			testproc.Must(t, err)
			return strings.Contains(page, "\n"+name+" ") || strings.Contains(page, "\n"+name+"{")
		})
	}
}

func TestTheCollectorAndPrometheusGetThemToo(t *testing.T) {
	need(t, "otelcol", "prometheus")
	jaeger, dir := otlptest.Start(t), t.TempDir()
	otlp, scraped, web := freeAddress(t), freeAddress(t), freeAddress(t)

	config := adapt(t, deployed(t, "compose/collector.yaml"), dir, "0.0.0.0:4318", otlp, "0.0.0.0:8889", scraped, "http://jaeger:4318", jaeger.URL())
	// The stand-in for Jaeger reads no gzip, and the collector's own metrics would take a fixed port.
	testproc.Exec(t, exec.Command("otelcol", "--config", config,
		"--set", "exporters.otlp_http/jaeger.compression=none", "--set", "service.telemetry.metrics.level=none")).Await("Everything is ready")
	adapt(t, deployed(t, "compose/prometheus/alerts.yml"), dir)
	config = adapt(t, deployed(t, "compose/prometheus/prometheus.yml"), dir, "collector:8889", scraped, "10s", "1s")
	testproc.Exec(t, exec.Command("prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", web)).Await("Server is ready")

	startPlant(t, exportingTo("http://"+otlp)...).leak(t)
	awaitTraces(t, jaeger)
	// An alert that does not fire has no result, so its series are asked for instead.
	for _, query := range slices.Concat(panelQueries(t), matches(t, `weir_\w+(\{.*?\})?`), []string{`weir_link_up{instance="field", peer="relay"} == 1`}) {
		patiently(t, "a result of "+query, func() bool { return hasResult(t, web, query) })
	}
}

func hasResult(t *testing.T, prometheus, query string) bool {
	t.Helper()
	body, err := get(fmt.Sprintf("http://%s/api/v1/query?query=%s", prometheus, url.QueryEscape(query)))
	if err != nil {
		t.Fatalf("%s: %v: %s", query, err, body)
	}
	var answer struct {
		Data struct{ Result []json.RawMessage }
	}
	testproc.Must(t, json.Unmarshal([]byte(body), &answer))
	return len(answer.Data.Result) > 0
}
