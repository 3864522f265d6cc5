//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
)

var (
	refineryScenario = goBenchmark("refinery", "BenchmarkRefinery", "A refinery: 35,000 subjects at 1 Hz, 1,000 filtered subscriptions, three nodes",
		limit{"lost", "Events lost", 0}, limit{"cores", "Cores in all", 1})
	tenTimesScenario = goBenchmark("ten-times", "BenchmarkTenTimes", "Ten times the load, as a multiple of the cost",
		limit{"subjects/time-ratio", "Subjects: time for each event", 1.5}, limit{"subjects/memory-ratio", "Subjects: memory", 10},
		limit{"subscriptions/time-ratio", "Subscriptions: time for each event", 1.5}, limit{"subscriptions/memory-ratio", "Subscriptions: memory", 10},
		limit{"backlog/time-ratio", "Backlog: time for each event", 1.5}, limit{"backlog/memory-ratio", "Backlog: memory", 10})
	idleNodeScenario = goBenchmark("idle-node", "BenchmarkIdleNode", "An idle node",
		limit{"resident-MB", "Resident MB", 40}, limit{"ready-ms", "Milliseconds until ready", 200})
)

// limit is the most that a benchmark may report for a metric.
type limit struct {
	key, title string
	most       figure
}

// goBenchmark runs one of package bench's, which measure weir alone.
func goBenchmark(name, benchmark, title string, limits ...limit) scenario {
	shown := table{name: name, title: title, judge: func(weir row, _ rows) (verdicts []verdict) {
		for _, l := range limits {
			verdicts = append(verdicts, atMost(l.title, weir.median(l.key), l.most, ""))
		}
		return verdicts
	}}
	for _, l := range limits {
		shown.columns = append(shown.columns, column{l.key, l.title})
	}
	return scenario{name: name, group: "scale", weight: 1, takes: system.isWeir, tables: []table{shown}, run: func(t *trial) ([]result, error) {
		cmd := exec.CommandContext(t.ctx, "go", "test", "github.com/weir-mesh/weir/internal/bench", "-run", "^$", "-bench", "^"+benchmark+"$", "-benchtime", "1x")
		cmd.Env = append(os.Environ(), "WEIR_TEST_BINARY="+t.tools.programs[weir])
		out, err := cmd.CombinedOutput()
		if err != nil {
			return nil, fmt.Errorf("%s: %w: %s", benchmark, err, ending(string(out)))
		}
		metrics := parseBenchmarks(string(out))
		for _, l := range limits {
			if _, ok := metrics[l.key]; !ok {
				return nil, fmt.Errorf("%s reported no %s", benchmark, l.key)
			}
		}
		return []result{{Figures: metrics}}, nil
	}}
}

// benchmarkLine finds the name of a sub-benchmark, and the metrics.
var benchmarkLine = regexp.MustCompile(`(?m)^Benchmark[^/\s]+(?:/(\S+?))?(?:-\d+)?[ \t]+\d+[ \t]+(.*)$`)

// parseBenchmarks keys each metric of `go test -bench` by UNIT, or by SUB-BENCHMARK/UNIT.
func parseBenchmarks(output string) figures {
	metrics := figures{}
	for _, match := range benchmarkLine.FindAllStringSubmatch(output, -1) {
		for fields := strings.Fields(match[2]); len(fields) >= 2; fields = fields[2:] {
			if value, err := strconv.ParseFloat(fields[0], 64); err == nil {
				metrics[strings.TrimPrefix(match[1]+"/"+fields[1], "/")] = figure(value)
			}
		}
	}
	return metrics
}
