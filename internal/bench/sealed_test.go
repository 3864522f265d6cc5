//go:build linux

package bench

import (
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/testmesh"
)

const (
	sealedBodyBytes = 1 << 10
	// sealedBodies outweigh a compressor's memory.
	sealedBodies = 4096
	// sealedWindow events are in flight at most, so that no queue sheds. They are awaited by the batch.
	sealedWindow, sealedBatch = 4096, 256
)

// BenchmarkSealing sends 1 KiB events from a member through an outsider to a
// member, over TLS, in rounds that alternate between open and sealed. The target
// is a median cost of 25% at most. A link compresses only while it is the
// bottleneck, as the thin ones are. It does so by the batch, and sealing by the event.
func BenchmarkSealing(b *testing.B) {
	for _, data := range []struct {
		name           string
		body           func() []byte
		bitsPerSecond  int64
		rounds, events int
	}{
		{"random", randomBody, 0, 15, 64 * sealedBatch},
		{"json", readingsBody, 0, 15, 64 * sealedBatch},
		{"random-20Mbit", randomBody, 20e6, 3, 16 * sealedBatch},
		{"json-20Mbit", readingsBody, 20e6, 3, 16 * sealedBatch},
	} {
		b.Run(data.name, func(b *testing.B) {
			bodies := make([][]byte, sealedBodies)
			for i := range bodies {
				bodies[i] = data.body()
			}
			field, carrier, control := carriedLine(b, data.bitsPerSecond)
			batches, arrived := make(chan struct{}, sealedWindow/sealedBatch), 0
			from := connectPair(b, field.URL(), control.URL(), func(to *nats.Conn) {
				_, err := to.Subscribe("reading.*", func(*nats.Msg) {
					if arrived++; arrived%sealedBatch == 0 {
						batches <- struct{}{}
					}
				})
				check(b, err)
			})
			carried := func() (bytes uint64) {
				for _, l := range testmesh.Status(b, carrier).Links {
					bytes += l.SentBytes
				}
				return bytes
			}
			rates, sizes, costs := map[string][]float64{}, map[string][]float64{}, []float64{}
			for b.Loop() {
				for range data.rounds {
					for _, kind := range []string{"open", "sealed"} {
						before := carried()
						rates[kind] = append(rates[kind], sendRound(b, from, "reading."+kind, data.events, bodies, batches))
						sizes[kind] = append(sizes[kind], float64(carried()-before)/float64(data.events))
					}
					costs = append(costs, 100*(1-rates["sealed"][len(costs)]/rates["open"][len(costs)]))
				}
			}
			middle := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(middle(costs), "cost-%")
			for kind := range rates {
				b.ReportMetric(middle(rates[kind]), kind+"-events/s")
				b.ReportMetric(middle(sizes[kind]), kind+"-link-B/event")
			}
		})
	}
}

// carriedLine emulates the last link, unless its rate is zero.
func carriedLine(b *testing.B, bitsPerSecond int64) (field, carrier, control *broker.Node) {
	dir := b.TempDir()
	_, err := pki.Init(dir, time.Now())
	check(b, err)
	start := func(name, group string, peers ...string) *broker.Node {
		issued, err := pki.Issue(dir, pki.Request{Name: name, Groups: []string{group}, Validity: pki.DefaultValidity}, time.Now())
		check(b, err)
		return testmesh.StartWith(b, broker.Config{Creds: issued.Path, Peers: peers, Topics: []broker.Topic{{Subject: "reading.sealed", Confidentiality: "plant"}}})
	}
	carrier = start("carrier", "telco")
	last := carrier.LinkAddr()
	if bitsPerSecond > 0 {
		last = testmesh.Proxy(b, last, netem.Shape{BitsPerSecond: bitsPerSecond, Delay: 5 * time.Millisecond}).Addr()
	}
	field, control = start("field", "plant", carrier.LinkAddr()), start("control", "plant", last)
	testmesh.AwaitRoutes(b, field, carrier, control)
	return field, carrier, control
}

// sendRound returns the events a second, once all have arrived.
func sendRound(b *testing.B, from *nats.Conn, subject string, events int, bodies [][]byte, batches <-chan struct{}) float64 {
	msg := &nats.Msg{Subject: subject, Header: nats.Header{"ce-specversion": {"1.0"}, "ce-source": {"/gauge"}, "ce-type": {"reading"}}}
	began, deadline := time.Now(), time.After(setupWait)
	for n := range events + sealedWindow {
		if n >= sealedWindow && n%sealedBatch == 0 {
			select {
			case <-batches:
			case <-deadline:
				b.Fatalf("events on %s were lost", subject)
			}
		}
		if n < events {
			msg.Header.Set("ce-id", strconv.Itoa(n))
			msg.Data = bodies[n%len(bodies)]
			check(b, from.PublishMsg(msg))
		}
	}
	return float64(events) / time.Since(began).Seconds()
}

func randomBody() []byte {
	body := make([]byte, sealedBodyBytes)
	_, _ = rand.Read(body) // never fails
	return body
}

func readingsBody() []byte {
	body := []byte(`{"readings":[`)
	for i := 0; len(body) < sealedBodyBytes-64; i++ {
		body = fmt.Appendf(body, `{"tag":"PT-%03d","value":%.3f,"unit":"bar","quality":"good"},`, i, 3+mathrand.Float64())
	}
	return fmt.Appendf(nil, "%-*s", sealedBodyBytes, append(body[:len(body)-1], "]}"...))
}
