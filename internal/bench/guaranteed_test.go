//go:build linux

package bench

import (
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/testproc"
)

// BenchmarkGuaranteed has 256 publishes in flight. Through weir an event counts
// once a durable subscriber on a second node has acknowledged it, and through
// JetStream once one server has synced it. The ratio should be 10 at least.
func BenchmarkGuaranteed(b *testing.B) {
	const count = 300_000
	for _, window := range []struct {
		name    string
		options []client.SubscribeOption
	}{{"default-window", nil}, {"window-4096", []client.SubscribeOption{client.WithWindow(4096)}}} {
		b.Run(window.name, func(b *testing.B) {
			for b.Loop() {
				from, to := testproc.NewNode(b, "a"), testproc.NewNode(b, "b")
				to.Start()
				testproc.JoinDirectly(from, to)
				from.Start()
				testproc.AwaitRoutes(from, to)
				plain := jetStreamRate(b, count/20)
				weir := endToEnd(b, from, attachDurable(b, to, "reading", window.options...), "reading", 0, count)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(weir, "weir-events/s")
				b.ReportMetric(plain, "jetstream-msgs/s")
				b.ReportMetric(weir/plain, "ratio")
			}
		})
	}
}

func jetStreamRate(b *testing.B, count int) float64 {
	s, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true, JetStream: true, StoreDir: b.TempDir(), SyncAlways: true,
	})
	check(b, err)
	s.Start()
	defer s.Shutdown()
	if !s.ReadyForConnections(setupWait) {
		b.Fatal("the NATS server did not start")
	}
	nc, err := nats.Connect(s.ClientURL())
	check(b, err)
	defer nc.Close()
	js, err := jetstream.New(nc)
	check(b, err)
	_, err = js.CreateStream(b.Context(), jetstream.StreamConfig{Name: "READINGS", Subjects: []string{"reading"}})
	check(b, err)

	began := time.Now()
	_, err = testproc.Publish(nc, 0, count, inFlight, readings("reading"))
	check(b, err)
	return perSecond(count, began)
}
