//go:build linux

package bench

import (
	"testing"
	"time"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testproc"
)

// BenchmarkStuckFlow gives the rates of a guaranteed flow and of one with no
// guarantee over a 20 Mbit/s link, before and after another flow gets stuck behind it.
func BenchmarkStuckFlow(b *testing.B) {
	const count, backlog = 40_000, 60_000
	for _, stuck := range []string{"node-away", "no-acks", "store-full"} {
		b.Run(stuck, func(b *testing.B) {
			for b.Loop() {
				origin, relay, far := testproc.NewNode(b, "a"), testproc.NewNode(b, "b"), testproc.NewNode(b, "c")
				link := testproc.Join(origin, relay, netem.Shape{})
				testproc.Join(relay, far, netem.Shape{})
				others := far
				if stuck == "store-full" {
					far.Config = "limits: {store: 16MiB}"
				}
				testproc.Start(origin, relay, far)
				attachDurable(b, far, "stuck")
				if stuck == "node-away" {
					others = relay
					far.Kill()
				}
				guaranteed := attachDurable(b, others, "guaranteed")
				plain, err := others.Client().Subscribe(b.Context(), "plain")
				check(b, err)
				measure := func(when string, first int) {
					link.SetShape(netem.Shape{BitsPerSecond: 20e6, Delay: 5 * time.Millisecond})
					b.ReportMetric(endToEnd(b, origin, guaranteed, "guaranteed", first, first+count), "guaranteed-"+when+"/s")
					b.ReportMetric(plainRate(b, origin, plain, count), "plain-"+when+"/s")
					link.SetShape(netem.Shape{})
				}

				measure("alone", 0)
				_, err = testproc.Publish(origin.NATS(), 0, backlog, inFlight, readings("stuck"))
				check(b, err)
				time.Sleep(3 * time.Second) // for as much of it to move as can
				measure("beside", count)
				b.ReportMetric(0, "ns/op")
			}
		})
	}
}

// plainRate sends a burst that fits the link's queue.
func plainRate(b *testing.B, from *testproc.Node, sub *client.Subscription, count int) float64 {
	nc, reading, began := from.NATS(), readings("plain"), time.Now()
	for id := range count {
		check(b, nc.Publish("plain", reading(id).Data))
	}
	consume(b, sub, count)
	return perSecond(count, began)
}
