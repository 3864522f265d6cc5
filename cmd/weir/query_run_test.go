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
  mean:  {type: aggregate, in: all, fn: avg, window: %v, step: %v, lateness: %[6]v}
  pair:  {type: join, in: [all, high], within: %[5]v, lateness: %[6]v, set: {value: left.value - right.value}}
  trend: {type: regression, in: all, window: %[3]v}
  slope: {type: map, in: trend, set: {value: slope}}
  o1: {type: sink, in: high, subject: filter}
  o2: {type: sink, in: mean, subject: aggregate}
  o3: {type: sink, in: pair, subject: join}
  o4: {type: sink, in: slope, subject: regression}`
	for _, c := range streamtest.Logs {
		t.Run(c.File, func(t *testing.T) {
			path, window, step, within := testenv.Shared(t, "sensors/"+c.File), 60*c.Gap, 25*c.Gap, 2*c.Gap
			var out, errs bytes.Buffer
			root := newRootCommand()
			root.SetArgs([]string{"query", "run", "-", "--json", "--input", "log=" + path})
			root.SetIn(strings.NewReader(fmt.Sprintf(query, c.Column, c.Least, window, step, within, c.Lateness)))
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
			all := streamtest.Column(t, path, c.Column)
			high := streamtest.Above(all, c.Least)
			streamtest.Same(t, "filter", got["filter"], high)
			streamtest.Same(t, "aggregate", got["aggregate"], streamtest.Averages(all, window, step))
			streamtest.Same(t, "join", got["join"], streamtest.Differences(all, high, within))
			streamtest.Same(t, "regression", got["regression"], streamtest.Slopes(all, window))
		})
	}
}
