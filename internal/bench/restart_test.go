//go:build linux

package bench

import (
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testproc"
)

// BenchmarkRestart kills a node that has a million events waiting. It should take
// a new one within 5 s, stay under 150 MB, and drain at its link's rate.
func BenchmarkRestart(b *testing.B) {
	const count = 1_000_000
	thin := netem.Shape{BitsPerSecond: 10e6, Delay: 20 * time.Millisecond}
	reportMB := func(n *testproc.Node, name string) { b.ReportMetric(float64(n.PeakRSS())/1e6, name+"-MB") }
	for b.Loop() {
		origin, receiver := testproc.NewNode(b, "a"), testproc.NewNode(b, "b")
		link := testproc.Join(origin, receiver, thin)
		testproc.Start(origin, receiver)
		sub := attachDurable(b, receiver, "reading")
		receiver.Kill()
		_, err := testproc.Publish(origin.NATS(), 0, count, 4*inFlight, readings("reading"))
		check(b, err)
		reportMB(origin, "filling")

		origin.Kill()
		began := time.Now()
		origin.Start()
		_, err = testproc.Publish(origin.NATS(), count, count+1, 1, readings("reading"))
		check(b, err)
		b.ReportMetric(time.Since(began).Seconds(), "first-ack-s")
		if got := origin.Status().Store.Backlog; got != count+1 {
			b.Fatalf("the backlog is %d, want %d", got, count+1)
		}
		time.Sleep(3 * time.Second)
		reportMB(origin, "restarted")

		const rampUp, measured = 10_000, 80_000
		receiver.Start()
		consume(b, sub, rampUp)
		before, _ := link.Bytes()
		began = time.Now()
		consume(b, sub, measured)
		after, _ := link.Bytes()
		b.ReportMetric(perSecond(measured, began), "thin-events/s")
		b.ReportMetric(100*perSecond(8*int(after-before), began)/float64(thin.BitsPerSecond), "thin-link-%")
		b.ReportMetric(100*perSecond(8*measured*dataBytes, began)/float64(thin.BitsPerSecond), "thin-data-%")

		const rest = count + 1 - rampUp - measured
		link.SetShape(netem.Shape{})
		began = time.Now()
		consume(b, sub, rest)
		b.ReportMetric(perSecond(rest, began), "unshaped-events/s")
		reportMB(origin, "draining")
		reportMB(receiver, "receiver")
		b.ReportMetric(0, "ns/op")
	}
}
