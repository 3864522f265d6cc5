package bench

import (
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/load"
	"github.com/weir-mesh/weir/internal/netem"
)

const (
	overloadFor = 15 * time.Second
	learningFor = 2 * time.Second
	// backlogWait lets a plain leaf link deliver the alarms that it has queued.
	backlogWait = 40 * time.Second
)

type uplink struct {
	name            string
	shape           netem.Shape // its buffer is the default 256 KiB
	alarmsPerSecond float64
}

var uplinks = []uplink{
	{"10Mbit-20ms", netem.Shape{BitsPerSecond: 10e6, Delay: 20 * time.Millisecond}, 20},
	{"10Mbit-20ms-jitter4ms", netem.Shape{BitsPerSecond: 10e6, Delay: 20 * time.Millisecond, Jitter: 4 * time.Millisecond}, 20},
	{"1Mbit-150ms", netem.Shape{BitsPerSecond: 1e6, Delay: 150 * time.Millisecond}, 20},
	{"100Mbit-5ms", netem.Shape{BitsPerSecond: 100e6, Delay: 5 * time.Millisecond}, 20},
	{"64kbit-300ms", netem.Shape{BitsPerSecond: 64e3, Delay: 300 * time.Millisecond}, 1},
}

// BenchmarkAlarmUnderOverload sends alarms from a field node through a relay to
// a control room, while the last link is offered twice its capacity in bulk
// events. Nobody is told the link's rate. Times run from client to client, so
// the count past validity includes both clients' own delays.
func BenchmarkAlarmUnderOverload(b *testing.B) {
	for _, transport := range []struct {
		name  string
		start line
	}{{"weir", weirLine}, {"leaf", leafLine}} {
		b.Run(transport.name, func(b *testing.B) {
			for _, link := range uplinks {
				b.Run(link.name, func(b *testing.B) {
					for b.Loop() {
						overload(b, transport.start, link)
					}
				})
			}
		})
	}
}

func overload(b *testing.B, start line, link uplink) {
	field, control := start(b, link.shape)
	capacity := float64(link.shape.BitsPerSecond)
	bulkStream := load.Bulk("plant.pump.vibration", 2*link.shape.BitsPerSecond)
	alarms := openFlow(b, field, control, load.Alarms("plant.tank.alarm", link.alarmsPerSecond))
	bulk := openFlow(b, field, control, bulkStream)

	run := publish(b, overloadFor, alarms, bulk)
	allAlarms := alarms.Settled(b.Context(), run, backlogWait)
	allBulk := bulk.Settled(b.Context(), run, bulkStream.Validity+time.Second)
	firstAlarms := alarms.Report(load.Period{From: run.From, To: run.From.Add(learningFor)})

	b.ReportMetric(0, "ns/op")
	reportMS(b, allAlarms.Percentile(50), "alarm-p50")
	reportMS(b, allAlarms.Percentile(99), "alarm-p99")
	reportMS(b, firstAlarms.Percentile(100), "alarm-max-first-2s")
	b.ReportMetric(float64(allAlarms.Missing), "alarms-missing")
	b.ReportMetric(100*bulk.Offered(run)/capacity, "bulk-offered-%")
	b.ReportMetric(100*bulk.Goodput(run)/capacity, "bulk-payload-%")
	reportMS(b, allBulk.Percentile(100), "bulk-max")
	b.ReportMetric(float64(allBulk.SlowerThan(bulkStream.Validity)), "bulk-past-validity")
}
