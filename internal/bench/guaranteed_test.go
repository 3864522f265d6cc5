//go:build linux

package bench

import (
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-mesh/weir/internal/testproc"
)

// BenchmarkGuaranteed has 256 publishes in flight. Through weir an event counts
// once a durable subscriber on a second node has acknowledged it, and through
// JetStream once one server has synced it. The ratio should be 10 at least.
// Both get the same clients: the Go ones, or bare ones.
func BenchmarkGuaranteed(b *testing.B) {
	const count = 400_000
	for _, clients := range []struct {
		name      string
		weir      func(b *testing.B, from, to *testproc.Node) float64
		jetStream func(b *testing.B, nc *nats.Conn) error
	}{{
		"go-clients",
		func(b *testing.B, from, to *testproc.Node) float64 {
			return endToEnd(b, from, attachDurable(b, to, "reading"), "reading", 0, count)
		},
		func(_ *testing.B, nc *nats.Conn) error {
			_, err := testproc.Publish(nc, 0, jetStreamCount, inFlight, readings("reading"))
			return err
		},
	}, {
		"bare-clients",
		func(b *testing.B, from, to *testproc.Node) float64 {
			sub, pub, published := attachBare(b, to.URL(), "reading"), dialBare(b, from.URL(), "_INBOX.acks"), make(chan error, 1)
			began := time.Now()
			go func() { published <- pub.publish("reading", "_INBOX.acks", count) }()
			check(b, errors.Join(sub.consume(count), <-published))
			return perSecond(count, began)
		},
		func(b *testing.B, nc *nats.Conn) error {
			return dialBare(b, nc.ConnectedUrl(), "_INBOX.acks").publish("reading", "_INBOX.acks", jetStreamCount)
		},
	}} {
		b.Run(clients.name, func(b *testing.B) {
			for b.Loop() {
				from, to := testproc.NewNode(b, "a"), testproc.NewNode(b, "b")
				to.Start()
				testproc.JoinDirectly(from, to)
				from.Start()
				testproc.AwaitRoutes(from, to)
				plain, weir := jetStreamRate(b, clients.jetStream), clients.weir(b, from, to)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(weir, "weir-events/s")
				b.ReportMetric(plain, "jetstream-msgs/s")
				b.ReportMetric(weir/plain, "ratio")
			}
		})
	}
}

const jetStreamCount = 20_000

func jetStreamRate(b *testing.B, publish func(*testing.B, *nats.Conn) error) float64 {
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
	check(b, publish(b, nc))
	return perSecond(jetStreamCount, began)
}
