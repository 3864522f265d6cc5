package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/stream/streamtest"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestQueryRunAgreesWithAnIndependentComputation(t *testing.T) {
	const query = `name: check
operators:
  rows:  {type: source, subject: log}
  all:   {type: map, in: rows, set: {value: 'data[%q]'}}
  high:  {type: filter, in: all, where: value > %v}
  mean:  {type: aggregate, in: all, fn: avg, window: %v, step: %v}
  pair:  {type: join, in: [all, high], within: %v, set: {value: left.value - right.value}}
  trend: {type: regression, in: all, window: %[3]v}
  slope: {type: map, in: trend, set: {value: slope}}
  o1: {type: sink, in: high, subject: filter}
  o2: {type: sink, in: mean, subject: aggregate}
  o3: {type: sink, in: pair, subject: join}
  o4: {type: sink, in: slope, subject: regression}`
	for _, c := range []struct {
		file, column string
		least        float64
		gap          time.Duration
	}{
		{"skab-leak.csv", "Volume Flow RateRMS", 76, time.Second},
		{"skab-valve1.csv", "Pressure", 0.3, time.Second},
		{"uci-occupancy.csv", "CO2", 900, time.Minute},
		{"uci-air-quality.csv", "T", 30, time.Hour},
	} {
		t.Run(c.file, func(t *testing.T) {
			path, window, step, within := testenv.Shared(t, "sensors/"+c.file), 60*c.gap, 25*c.gap, 2*c.gap
			var out, errs bytes.Buffer
			root := newRootCommand()
			root.SetArgs([]string{"query", "run", "-", "--json", "--input", "log=" + path})
			root.SetIn(strings.NewReader(fmt.Sprintf(query, c.column, c.least, window, step, within)))
			root.SetOut(&out)
			root.SetErr(&errs)
			if code := execute(t.Context(), root); code != exitOK {
				t.Fatalf("exit %d: %s", code, &errs)
			}
			got := map[string][]streamtest.Reading{}
			for line := range bytes.Lines(out.Bytes()) {
				var e struct {
					Subject string
					Time    time.Time
					Data    struct {
						Value float64
						Start time.Time
					}
				}
				if err := json.Unmarshal(line, &e); err != nil {
					t.Fatal(err)
				}
				if e.Subject == "aggregate" {
					e.Time = e.Data.Start
				}
				got[e.Subject] = append(got[e.Subject], streamtest.Reading{Time: e.Time, Value: e.Data.Value})
			}
			all := streamtest.Column(t, path, c.column)
			high := streamtest.Above(all, c.least)
			streamtest.Same(t, "filter", got["filter"], high)
			streamtest.Same(t, "aggregate", got["aggregate"], streamtest.Averages(all, window, step))
			streamtest.Same(t, "join", got["join"], streamtest.Differences(all, high, within))
			streamtest.Same(t, "regression", got["regression"], streamtest.Slopes(all, window))
		})
	}
}
