package wasm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/wasm/wasmtest"
)

func BenchmarkModule(b *testing.B) {
	code := wasmtest.Build(b, "../../examples/spectrum")
	spectrum, empty := newRig(b, code), newRig(b, wasmtest.Module{}.Bytes())
	spectrum.call.Params = []byte(`{"sample-rate":1024,"window":1024,"field":"value"}`)
	b.Run("compile", func(b *testing.B) {
		for b.Loop() {
			p, err := compile(spectrum.config, code)
			if err != nil {
				b.Fatal(err)
			}
			p.close()
		}
	})
	spectrum.run(spectrum.NewTask(), "")
	b.Run("start", func(b *testing.B) {
		for b.Loop() {
			task := spectrum.NewTask()
			spectrum.run(task, "")
			task.Close()
		}
	})
	one, window := `{"value":0.731}`, `{"value":[`+strings.Repeat("0.731,-1.5,0.25,", 341)+`1]}`
	for _, c := range []struct {
		name string
		*rig
		data string
	}{{"empty", empty, one}, {"sample", spectrum, one}, {"window", spectrum, window}} {
		for _, batch := range []int{1, 64} {
			b.Run(fmt.Sprintf("%s/batch=%d", c.name, batch), func(b *testing.B) {
				task, events := c.NewTask(), slices.Repeat([]module.Event{{Subject: "pump.vibration", Data: []byte(c.data)}}, batch)
				var reply module.Reply
				for b.Loop() {
					if reply = c.run(task, string(reply.State), events...); reply.Failure != "" {
						b.Fatal(reply.Failure)
					}
				}
				b.ReportMetric(float64(b.N*batch)/b.Elapsed().Seconds(), "events/s")
			})
		}
	}
}
