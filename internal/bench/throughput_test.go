package bench

import (
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/testmesh"
)

// directPairs each start two nodes on a loopback link with no emulator, and return their URLs.
var directPairs = []struct {
	name  string
	start func(b *testing.B) (from, to string)
}{{"weir", weirPair}, {"leaf", leafPair}}

func weirPair(b *testing.B) (from, to string) {
	nodes := testmesh.Line(b, "a", "b")
	return nodes[0].URL(), nodes[1].URL()
}

func leafPair(b *testing.B) (from, to string) {
	to, hub := startLeafServer(b, "hub", "")
	from, _ = startLeafServer(b, "spoke", hub)
	return from, to
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// connectPair returns once a request from the first client reaches the second.
func connectPair(b *testing.B, fromURL, toURL string, subscribe func(to *nats.Conn)) (from *nats.Conn) {
	from, err := nats.Connect(fromURL)
	check(b, err)
	b.Cleanup(from.Close)
	to, err := nats.Connect(toURL)
	check(b, err)
	b.Cleanup(to.Close)
	subscribe(to)
	_, err = to.Subscribe("echo", func(m *nats.Msg) { _ = m.Respond(nil) })
	check(b, err)
	for deadline := time.Now().Add(setupWait); ; time.Sleep(10 * time.Millisecond) {
		if _, err = from.Request("echo", nil, time.Second); err == nil || time.Now().After(deadline) {
			check(b, err)
			return from
		}
	}
}

// BenchmarkThroughput sends 128-byte messages between plain NATS clients as
// fast as the publisher can, over a link that is no bottleneck.
func BenchmarkThroughput(b *testing.B) {
	const count = 2_000_000
	for _, pair := range directPairs {
		b.Run(pair.name, func(b *testing.B) {
			var arrived, lastAt atomic.Int64
			fromURL, toURL := pair.start(b)
			from := connectPair(b, fromURL, toURL, func(to *nats.Conn) {
				sub, err := to.Subscribe("reading", func(*nats.Msg) {
					if arrived.Add(1)%1000 == 0 {
						lastAt.Store(time.Now().UnixNano())
					}
				})
				check(b, err)
				check(b, sub.SetPendingLimits(-1, -1))
			})
			body := make([]byte, 128)
			for b.Loop() {
				arrived.Store(0)
				began := time.Now()
				for range count {
					check(b, from.Publish("reading", body))
				}
				for seen := int64(-1); seen < arrived.Load(); time.Sleep(time.Second) {
					seen = arrived.Load()
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(float64(arrived.Load())/time.Unix(0, lastAt.Load()).Sub(began).Seconds(), "msgs/s")
				b.ReportMetric(float64(count-arrived.Load()), "lost")
			}
		})
	}
}

// BenchmarkRoundTrip times a request and its reply over an idle link.
func BenchmarkRoundTrip(b *testing.B) {
	for _, pair := range directPairs {
		b.Run(pair.name, func(b *testing.B) {
			fromURL, toURL := pair.start(b)
			from := connectPair(b, fromURL, toURL, func(*nats.Conn) {})
			times := make([]time.Duration, 5000)
			for b.Loop() {
				for i := range times {
					began := time.Now()
					_, err := from.Request("echo", nil, setupWait)
					check(b, err)
					times[i] = time.Since(began)
				}
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
		})
	}
}
