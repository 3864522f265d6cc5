//go:build linux

package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/testproc"
	"github.com/weir-mesh/weir/qos"
)

const (
	inFlight  = 256
	dataBytes = 128
)

func TestMain(m *testing.M) { testproc.Main(m) }

// readings makes guaranteed events whose data does not compress.
func readings(subject string) func(int) *nats.Msg {
	random := rand.NewChaCha8([32]byte{})
	m := testproc.Guaranteed(subject, "/plant/meter", 0, make([]byte, dataBytes))
	return func(id int) *nats.Msg {
		_, _ = random.Read(m.Data) // it never fails
		m.Header["ce-id"][0] = fmt.Sprint(id)
		return m
	}
}

// attachDurable takes up the durable subscription that is named after its subject.
func attachDurable(b *testing.B, n *testproc.Node, subject string) *client.Subscription {
	sub, err := n.Client().Subscribe(b.Context(), subject,
		client.WithName(subject), client.WithRequirement(qos.Requirement{Delivery: qos.ExactlyOnce}))
	check(b, err)
	return sub
}

// consume returns once so many events are acknowledged on the node's disk.
func consume(b *testing.B, sub *client.Subscription, count int) {
	ctx, cancel := context.WithTimeout(b.Context(), 10*time.Minute)
	defer cancel()
	for range count {
		m, err := sub.Next(ctx)
		check(b, err)
		m.AckAsync()
	}
	check(b, sub.Flush(ctx))
}

// endToEnd is the rate at which the events from first up to end are published and consumed.
func endToEnd(b *testing.B, from *testproc.Node, sub *client.Subscription, subject string, first, end int) float64 {
	nc, began := from.NATS(), time.Now()
	go func() {
		if _, err := testproc.Publish(nc, first, end, inFlight, readings(subject)); err != nil {
			b.Error(err)
			sub.Close()
		}
	}()
	consume(b, sub, end-first)
	return perSecond(end-first, began)
}

func perSecond(count int, since time.Time) float64 {
	return float64(count) / time.Since(since).Seconds()
}
