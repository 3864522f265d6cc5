package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/internal/wasm/wasmtest"
)

func buildSpectrum(b *testing.B) []byte { return wasmtest.Build(b, "../../examples/spectrum") }

// startModulePair starts field and control, and alarms from the first to the second.
func startModulePair(b *testing.B, link topology.Link, alarmsPerSecond float64) (*lab.Lab, *load.Flow) {
	link.A, link.B = "field", "control"
	mesh := startLab(b, topology.Topology{Nodes: []string{"control", "field"}, Links: []topology.Link{link}}, lab.Options{})
	b.ReportMetric(0, "ns/op")
	return mesh, openFlow(b, mesh.Node("field").URL(), mesh.Node("control").URL(), load.Alarms("plant.tank.alarm", alarmsPerSecond))
}

func reportAlarms(b *testing.B, alarms *load.Flow, run load.Period, name string) {
	report := alarms.Settled(b.Context(), run, setupWait)
	reportMS(b, report.Percentile(50), name+"-p50")
	reportMS(b, report.Percentile(99), name+"-p99")
}

// BenchmarkModuleFetch has the spectrum example cross a thin link beside alarms.
func BenchmarkModuleFetch(b *testing.B) {
	code := buildSpectrum(b)
	for b.Loop() {
		mesh, alarms := startModulePair(b, topology.Link{Delay: 300 * time.Millisecond, BitsPerSecond: 64e3}, 1)
		testmesh.AddType(b, mesh.Conn("field"), "spectrum", code, "")
		reportAlarms(b, alarms, publish(b, 10*time.Second, alarms), "idle")
		nc, began := mesh.Conn("control"), time.Now()
		testmesh.Submit(b, nc, testmesh.Through("pump", "type: spectrum, node: control"))
		for copied := false; !copied; {
			if err := nc.Publish("pump.in", []byte("1")); err != nil {
				b.Fatal(err)
			}
			publish(b, 2500*time.Millisecond, alarms)
			list, err := api.Call[api.OperatorList](b.Context(), nc, api.SubjectOperatorsList, nil)
			if err != nil {
				b.Fatal(err)
			}
			copied = slices.Contains(list.Types[0].CopiedTo, "control")
			b.ReportMetric(float64(list.Bytes)/1024, "KiB")
		}
		run := load.Since(began)
		b.ReportMetric(run.Seconds(), "fetch-s")
		reportAlarms(b, alarms, run, "fetching")
	}
}

// BenchmarkModuleEvents leads single samples through the spectrum example on one node, from client to client.
func BenchmarkModuleEvents(b *testing.B) {
	const window, windows, ahead = 1024, 100, 4
	nc := startLab(b, topology.Topology{Nodes: []string{"field"}}, lab.Options{}).Conn("field")
	testmesh.AddType(b, nc, "spectrum", buildSpectrum(b), "parameters: {sample-rate: {kind: number}, window: {kind: count}, field: {kind: text}}")
	testmesh.Submit(b, nc, testmesh.Through("pump", "type: spectrum, sample-rate: 1024, window: 1024, field: value, limits: {cpu: 1}"))
	spectra, err := nc.SubscribeSync("pump.out")
	for b.Loop() {
		for i := 0; i < windows+ahead && err == nil; i++ {
			for n := 0; i < windows && n < window && err == nil; n++ {
				err = nc.Publish("pump.in", []byte("0.731"))
			}
			if i >= ahead && err == nil {
				_, err = spectra.NextMsg(setupWait)
			}
		}
	}
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(b.N*window*windows)/b.Elapsed().Seconds(), "events/s")
}

// BenchmarkAlarmBesideEndlessModules has four modules loop on the alarms' own node.
func BenchmarkAlarmBesideEndlessModules(b *testing.B) {
	for b.Loop() {
		mesh, alarms := startModulePair(b, topology.Link{}, 200)
		nc := mesh.Conn("field")
		testmesh.AddType(b, nc, "endless", wasmtest.Tally(wasmtest.Forever()).Bytes(), "limits: {timeout: 1m}")
		reportAlarms(b, alarms, publish(b, 10*time.Second, alarms), "idle")
		for _, name := range []string{"a", "b", "c", "d"} {
			testmesh.Submit(b, nc, testmesh.Through(name, "type: endless, node: field"))
			if err := nc.Publish(name+".in", []byte(wasmtest.Poison)); err != nil {
				b.Fatal(err)
			}
		}
		reportAlarms(b, alarms, publish(b, 10*time.Second, alarms), "looping")
	}
}
