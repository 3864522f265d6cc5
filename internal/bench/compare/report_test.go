//go:build linux

package main

import (
	"encoding/json"
	"encoding/xml"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func save(t *testing.T, results ...result) string {
	t.Helper()
	var text strings.Builder
	for _, r := range results {
		must(t, json.NewEncoder(&text).Encode(line{Result: &r}))
	}
	return saveText(t, text.String())
}

func saveText(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "saved.json")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("found no %q in:\n%s", part, text)
		}
	}
}

func full(system string, p99, payload figure) result {
	return result{Table: "10mbit", System: system, Figures: figures{"alarm_p99_ms": p99, "payload_pct": payload}}
}

func TestSavedResultsAreMergedAndJudged(t *testing.T) {
	earlier := save(t, full("weir", 900, 10), full("nats-default", never, 97), result{Table: "10mbit", System: "zenoh-tuned", Skipped: "absent"})
	later := save(t, full("weir", 30, 92), full("weir", 31, 92), full("weir", 40, 92))
	var out strings.Builder
	must(t, run(t.Context(), []string{"--from", earlier, "--from", later}, &out, io.Discard))
	expectText(t, out.String(), "| weir |  | 31 (30–40) |", "| nats-default |  | ∞ |", "| zenoh-tuned (skipped: absent) |",
		"| Alarm p99 at most 36.2 ms | 31 ms | met |", "nats-default has 97%, with an alarm p99 of ∞ ms | **missed** |", "met 2 of the 3")
}

func TestVerdicts(t *testing.T) {
	const met, missed = targetMet, targetMissed
	settled := func(back, used, payload figure) figures {
		return figures{"alarms_back_s": back, "link_used_s": used, "payload_pct": payload}
	}
	for _, c := range []struct {
		table string
		rows  map[string]figures
		want  []outcome
	}{
		{"1mbit", map[string]figures{"weir": {"alarm_p99_ms": 242, "payload_pct": 84.9}}, []outcome{met, missed, unjudged}},
		{"64kbit", map[string]figures{"weir": {"alarm_p99_ms": 643, "payload_pct": 70}, "zenoh-tuned": {"payload_pct": 69}}, []outcome{missed, met, met}},
		{"100mbit", map[string]figures{"weir": {"alarm_p99_ms": never}}, []outcome{missed, missed, unjudged}},
		{"drop", map[string]figures{"weir": settled(3, 0, 80), "nats-tuned": settled(never, 0, 90), "nats-general": settled(0, 0, 99)}, []outcome{met, met, met}},
		{"drop", map[string]figures{"weir": settled(never, 0, 95), "nats-tuned": settled(never, 0, 90)}, []outcome{missed, met, missed}},
		{"recover", map[string]figures{"weir": settled(0, 2, 95), "nats-tuned": settled(4, 0, 90), "zenoh-tuned": settled(1, 0, 80)}, []outcome{met, met, missed}},
		{"jitter", map[string]figures{"weir": settled(0, 0, 92), "nats-tuned": settled(0, 0, 90)}, []outcome{met, met, met}},
		{"bare", map[string]figures{"weir": {"per_second": 590}, "nats-default": {"per_second": 900}, "nats-tuned": {"per_second": 1000}, "mosquitto-tuned": {"per_second": 100}}, []outcome{missed, met}},
		{"json", map[string]figures{"weir": {"per_second": 9}, "zenoh-tuned": {"per_second": 9}}, []outcome{missed}},
		{"idle", map[string]figures{"weir": {"p50_us": 201}, "nats-default": {"p50_us": 150}, "nats-tuned": {"p50_us": 100}}, []outcome{missed}},
		{"sensors", map[string]figures{"weir": {"bytes_per_event": 50, "lost": 0}, "nats-uncompressed": {"bytes_per_event": 250}, "nats-tuned": {"bytes_per_event": 49}}, []outcome{met, missed}},
		{"sensors", map[string]figures{"weir": {"bytes_per_event": 5, "lost": 1}, "nats-uncompressed": {"bytes_per_event": 250}}, []outcome{missed, unjudged}},
		{"refinery", map[string]figures{"weir": {"lost": 1, "cores": 0.9}}, []outcome{missed, met}},
	} {
		var saved record
		for system, f := range c.rows {
			saved.add(line{Result: &result{Table: c.table, System: system, Figures: f}})
		}
		var got []outcome
		for _, v := range tableNamed(c.table).verdicts(saved.rows(c.table)) {
			got = append(got, v.outcome)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s with %v: got %v, want %v", c.table, c.rows, got, c.want)
		}
	}
}

func TestChartIsWellFormed(t *testing.T) {
	trace := func(table string, from, to figure) result {
		return result{Table: table, System: "weir", Figures: figures{"from_s": from, "to_s": to}, Alarms: []alarm{{At: from}, {At: to, MS: never}}}
	}
	path := filepath.Join(t.TempDir(), "chart.svg")
	saved := save(t, full("weir", 31, 92), full("mosquitto-default", never, 81), trace("drop", 4, 12), trace("recover", 12, 20))
	must(t, run(t.Context(), []string{"--from", saved, "--chart", path}, io.Discard, io.Discard))
	svg, err := os.ReadFile(path)
	must(t, err)
	must(t, xml.Unmarshal(svg, new(struct{})))
	expectText(t, string(svg), ">31 ms<", ">92%<", ">Mosquitto, defaults<", "<polyline")
	if strings.Contains(string(svg), "NaN") || strings.Contains(string(svg), "Inf") {
		t.Errorf("the chart has a coordinate that is no number:\n%s", svg)
	}
}

func TestBadUsageNamesItsCause(t *testing.T) {
	for want, args := range map[string][]string{
		`--scenarios has no "slow"`: {"--scenarios", "slow"},
		`--systems has no "kafka"`:  {"--systems", "weir,kafka"},
		"takes part":                {"--scenarios", "refinery", "--systems", "zenoh"},
		"above zero":                {"--repeats", "0"},
		"is no flag":                {"overload"},
		"no such file":              {"--from", filepath.Join(t.TempDir(), "absent")},
		"holds no result":           {"--from", saveText(t, "")},
		"value 1: invalid":          {"--from", saveText(t, "## A full link")},
		"neither":                   {"--from", saveText(t, `{"p99":3}`)},
		`unknown table "5mbit"`:     {"--from", save(t, result{Table: "5mbit", System: "weir"})},
		`unknown system "nats"`:     {"--from", save(t, result{Table: "10mbit", System: "nats"})},
	} {
		if err := run(t.Context(), args, io.Discard, io.Discard); !errors.Is(err, errUsage) || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want bad usage with %q", args, err, want)
		}
	}
}

func TestParseBenchmarks(t *testing.T) {
	got := parseBenchmarks("cpu: any\nBenchmarkIdleNode-2   \t       1\t  31.5 resident-MB\t 90 ready-ms\nBenchmarkTenTimes/backlog-2 \t1\t1.2 time-ratio\nPASS\n")
	expectFigures(t, got, figures{"resident-MB": 31.5, "ready-ms": 90, "backlog/time-ratio": 1.2})
}
