package mqtt_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/mqtt/mqtttest"
	"github.com/weir-mesh/weir/internal/testmesh"
)

// BenchmarkMQTT sends 100-byte messages from a client of one node to a client of
// another, both with persistent sessions. A message counts once the subscriber has it.
func BenchmarkMQTT(b *testing.B) {
	for qos := range byte(3) {
		for _, inFlight := range []int{1, 1000} {
			b.Run(fmt.Sprintf("qos=%d/in-flight=%d", qos, inFlight), func(b *testing.B) {
				from := start(b, broker.Config{Name: "a"})
				to := start(b, broker.Config{Name: "b", Peers: []string{from.LinkAddr()}})
				awaitLink(from, to)
				publisher, subscriber := from.dial(options{ID: "pump", Persistent: true}), to.dial(valve)
				subscriber.Subscribe("plant/flow", qos, qos)
				m, out := message{Topic: "plant/flow", Payload: strings.Repeat("x", 100), QoS: qos}, make(chan struct{}, inFlight)
				completed, ctx := make(chan struct{}, inFlight), testmesh.Context(b)
				go answer(subscriber, out, nil)
				go answer(publisher, nil, completed)
				put := func(window chan<- struct{}) {
					select {
					case window <- struct{}{}:
					case <-ctx.Done():
						b.Fatal("gave up waiting for a message")
					}
				}
				b.ResetTimer()
				for range b.N {
					if put(out); qos > 0 {
						put(completed)
					}
					publisher.Start(m)
				}
				for range inFlight {
					put(out)
				}
				b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "messages/s")
			})
		}
	}
}

// answer plays a client's part until its connection ends. It takes from a window for each message that has arrived or is complete.
func answer(c *mqtttest.Client, arrived, completed <-chan struct{}) {
	for first, body, err := c.Packet(); err == nil; first, body, err = c.Packet() {
		m, isMessage := mqtttest.Parse(first, body)
		switch {
		case isMessage:
			if <-arrived; m.QoS > 0 {
				c.Ack([]byte{1: mqtttest.PubAck, 2: mqtttest.PubRec}[m.QoS], m.ID)
			}
		case first == mqtttest.PubRec:
			c.Send(mqtttest.PubRel, body)
		case first == mqtttest.PubRel:
			c.Send(mqtttest.PubComp, body)
		default:
			<-completed
		}
	}
}
