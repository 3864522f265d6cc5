package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/telemetry/otlptest"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/testmesh"
)

// weirOutput runs weir, which must succeed, and returns its stdout.
func weirOutput(t *testing.T, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(testmesh.Context(t), "weir", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("weir %v: %v\n%s", args, err, &stderr)
	}
	return string(out)
}

// startSub returns once `weir sub --json` is ready. wait returns its count events.
func startSub(t *testing.T, url, pattern string, count int) (wait func() string) {
	t.Helper()
	var stdout bytes.Buffer
	cmd := exec.CommandContext(testmesh.Context(t), "weir", "sub", pattern, "-s", url, "--json", "--count", strconv.Itoa(count))
	cmd.Stdout = &stdout
	pipe, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	stderr := bufio.NewReader(pipe)
	if line, err := stderr.ReadString('\n'); !strings.HasPrefix(line, "ready") {
		t.Fatalf("weir sub said %q (%v), want ready", line, err)
	}
	return func() string {
		t.Helper()
		warnings, _ := io.ReadAll(stderr)
		if err := cmd.Wait(); err != nil || len(warnings) > 0 {
			t.Fatalf("weir sub: %v after %d of %d events\n%s", err, bytes.Count(stdout.Bytes(), []byte("\n")), count, warnings)
		}
		return stdout.String()
	}
}

func checkSameLines(t *testing.T, got, want string) {
	t.Helper()
	gotLines, wantLines := strings.Split(got, "\n"), strings.Split(want, "\n")
	if len(gotLines) != len(wantLines) {
		t.Fatalf("got %d lines, want %d", len(gotLines), len(wantLines))
	}
	for i := range wantLines {
		if gotLines[i] != wantLines[i] {
			t.Fatalf("line %d:\ngot  %s\nwant %s", i+1, gotLines[i], wantLines[i])
		}
	}
}

func TestSensorLogsArriveTwoHopsAway(t *testing.T) {
	type spot struct {
		row                 int
		time, column, value string
	}
	const hoboTemp = "Temp, °F (LGR S/N: 10173910, SEN S/N: 10173910)"
	// The last spot of each file is its last row.
	files := map[string][]spot{
		"campbell-toa5.dat":           {{1, "2014-11-02T00:00:00Z", "PAR_Tot_Tot", "0.5512738"}, {1272, "2018-04-26T00:00:00Z", "PAR_Den_Avg", "null"}},
		"hobo-u23.csv":                {{1, "2017-01-13T09:00:00Z", hoboTemp, "31.440"}, {1000, "2017-02-24T00:00:00Z", hoboTemp, "32.193"}},
		"nab-machine-temperature.csv": {{2, "2013-12-02T21:20:00Z", "value", "74.93588199999998"}, {18000, "2014-02-03T08:10:00Z", "value", "50.81262286"}},
		"skab-leak.csv":               {{2, "2020-03-01T15:44:07Z", "Pressure", "-0.273216"}, {745, "2020-03-01T15:57:06Z", "Volume Flow RateRMS", "74.0"}},
		"skab-valve1.csv":             {{1, "2020-03-09T10:14:33Z", "Accelerometer1RMS", "0.0265878"}, {1147, "2020-03-09T10:34:32Z", "changepoint", "0.0"}},
		"uci-air-quality.csv":         {{1, "2004-03-10T18:00:00Z", "AH", "0.7578"}, {7000, "2004-12-27T09:00:00Z", "NMHC(GT)", "-200"}},
		"uci-occupancy.csv":           {{1, "2015-02-02T14:19:00Z", "HumidityRatio", "0.00476416302416414"}, {2665, "2015-02-04T10:43:00Z", "CO2", "1124"}},
	}
	dir := testenv.Shared(t, "sensors")
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) != len(files) {
		t.Fatalf("%s has %d files (%v), want %d", dir, len(entries), err, len(files))
	}
	nodes := testmesh.Line(t, "field", "relay", "control")

	for name, spots := range files {
		t.Run(name, func(t *testing.T) {
			pub := []string{"pub", "log." + name, "--csv", filepath.Join(dir, name)}
			wait := startSub(t, nodes[2].URL(), "log."+name, spots[len(spots)-1].row)
			weirOutput(t, append(pub, "-s", nodes[0].URL())...)
			got := wait()
			checkSameLines(t, got, weirOutput(t, append(pub, "--dry-run")...))

			lines := strings.Split(got, "\n")
			for _, s := range spots {
				var e struct {
					Time string
					Data map[string]json.RawMessage
				}
				if err := json.Unmarshal([]byte(lines[s.row-1]), &e); err != nil || e.Time != s.time || string(e.Data[s.column]) != s.value {
					t.Errorf("got %s (%v), want %+v", lines[s.row-1], err, s)
				}
			}
		})
	}

	t.Run("split", func(t *testing.T) {
		pub := []string{"pub", "pump", "--split", "--csv", filepath.Join(dir, "skab-leak.csv")}
		wait := startSub(t, nodes[2].URL(), "pump.*", 745*10)
		weirOutput(t, append(pub, "-s", nodes[0].URL())...)
		checkSameLines(t, wait(), weirOutput(t, append(pub, "--dry-run")...))
	})
}

func TestRateSpacesEvents(t *testing.T) {
	url, start := testmesh.Start(t, "a").URL(), time.Now()
	weirOutput(t, "pub", "x", "1", "-s", url, "--count", "11", "--rate", "20")
	if took := time.Since(start); took < 500*time.Millisecond {
		t.Errorf("11 events at 20 a second took %v, want 500ms at least", took)
	}
}

func TestPubAndSubShareATrace(t *testing.T) {
	nodes, collector := testmesh.Line(t, "a", "b"), otlptest.Start(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL())
	wait := startSub(t, nodes[1].URL(), "x", 2)
	weirOutput(t, "pub", "x", "1", "-s", nodes[0].URL(), "--id", "sampled")
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off")
	weirOutput(t, "pub", "x", "2", "-s", nodes[0].URL(), "--id", "unsampled")
	if got := strings.Count(wait(), "traceparent"); got != 1 {
		t.Errorf("%d events have a traceparent, want 1", got)
	}

	collector.Await(t, func() bool { return len(collector.Spans()) >= 2 })
	spans := collector.Spans()
	if len(spans) != 2 {
		t.Fatalf("got %+v, want two spans", spans)
	}
	for i, want := range []string{"send x producer weir-pub", "process x consumer weir-sub"} {
		s := spans[i]
		if got := s.Name + " " + s.Kind + " " + s.Resource["service.name"]; got != want || s.TraceID != spans[0].TraceID ||
			s.Attributes["cloudevents.event_id"] != "sampled" || s.Attributes["messaging.destination.name"] != "x" {
			t.Errorf("got %+v, want %s in the trace %s", s, want, spans[0].TraceID)
		}
	}
}
