//go:build linux

package bench

import (
	"slices"
	"strconv"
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

// BenchmarkThroughput sends 128-byte messages between plain NATS clients as fast as the publisher can, over a
// link that is no bottleneck. Processor time and allocations are those of both nodes and both clients.
func BenchmarkThroughput(b *testing.B) {
	for _, form := range []struct {
		name    string
		count   int
		message func() func(n int) *nats.Msg
	}{{"bare", 2_000_000, bareMessages}, {"cloudevents", 1_000_000, cloudEvents}} {
		for _, pair := range directPairs {
			b.Run(form.name+"/"+pair.name, func(b *testing.B) {
				from, to := pair.start(b)
				throughput(b, from, to, form.count, form.message())
			})
		}
	}
}

func bareMessages() func(int) *nats.Msg {
	m := &nats.Msg{Subject: "reading", Data: make([]byte, 128)}
	return func(int) *nats.Msg { return m }
}

func cloudEvents() func(int) *nats.Msg {
	m := bareMessages()(0)
	m.Header = nats.Header{"ce-specversion": {"1.0"}, "ce-type": {"sensor.reading"}, "ce-source": {"/plant/meter"}, "ce-id": {""}, "ce-time": {""}}
	return func(n int) *nats.Msg {
		m.Header["ce-id"][0], m.Header["ce-time"][0] = strconv.Itoa(n), time.Now().UTC().Format(time.RFC3339Nano)
		return m
	}
}

func throughput(b *testing.B, fromURL, toURL string, count int, message func(int) *nats.Msg) {
	var arrived, lastAt atomic.Int64
	from := connectPair(b, fromURL, toURL, func(to *nats.Conn) {
		sub, err := to.Subscribe("reading", func(*nats.Msg) {
			if arrived.Add(1)%1000 == 0 {
				lastAt.Store(time.Now().UnixNano())
			}
		})
		check(b, err)
		check(b, sub.SetPendingLimits(-1, -1))
	})
	for b.Loop() {
		arrived.Store(0)
		before, began := usedSoFar(b), time.Now()
		for n := range count {
			if err := from.PublishMsg(message(n)); err != nil {
				b.Fatal(err)
			}
		}
		for seen := int64(-1); seen < arrived.Load(); time.Sleep(time.Second) {
			seen = arrived.Load()
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(float64(arrived.Load())/time.Unix(0, lastAt.Load()).Sub(began).Seconds(), "msgs/s")
		b.ReportMetric(float64(int64(count)-arrived.Load()), "lost")
		before.report(b, count, "msg")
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
				before := usedSoFar(b)
				for i := range times {
					began := time.Now()
					_, err := from.Request("echo", nil, setupWait)
					check(b, err)
					times[i] = time.Since(began)
				}
				before.report(b, len(times), "request")
			}
			slices.Sort(times)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "median-µs")
		})
	}
}
