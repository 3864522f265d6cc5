//go:build linux

package crash

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/weir-mesh/weir/internal/mqtt/mqtttest"
	"github.com/weir-mesh/weir/internal/testproc"
)

func mqttPair(t *testing.T) (a, b *testproc.Node) {
	a, b, _ = pair(t)
	a.Config, b.Config = "mqtt: 127.0.0.1:0", "mqtt: 127.0.0.1:0"
	testproc.Start(a, b)
	return a, b
}

func device(t *testing.T, n *testproc.Node, id string) *mqtttest.Client {
	t.Helper()
	return mqtttest.Dial(t, n.Status().MQTT.Address, mqtttest.Options{ID: id, Persistent: true})
}

func crash(n *testproc.Node) {
	n.Kill()
	n.Start()
}

func TestAnMQTTAcknowledgementOutlastsAKillInMidStream(t *testing.T) {
	a, b := mqttPair(t)
	historian := device(t, b, "historian")
	historian.Subscribe("x", 1, 1)
	b.Kill()

	// Each round sends a burst at QoS 2, and kills the node after some of its PUBRECs. The same ids serve every round.
	const rounds, burst = 4, 200
	random := rand.New(rand.NewPCG(1, 2))
	reading := func(round, i int) mqtttest.Message {
		return mqtttest.Message{Topic: "x", Payload: strconv.Itoa(round*burst + i), QoS: 2, ID: uint16(i + 1)}
	}
	for round := range rounds {
		pump, received := device(t, a, "pump"), 1+random.IntN(burst/2)
		for i := range burst {
			pump.Start(reading(round, i))
		}
		for i := range received {
			pump.Await(mqtttest.PubRec, uint16(i+1))
		}
		crash(a)
		pump = device(t, a, "pump")
		for i := received; i < burst; i++ {
			pump.Start(reading(round, i))
		}
		for i := range burst {
			pump.Ack(mqtttest.PubRel, uint16(i+1))
		}
		for i := received; i < burst; i++ {
			pump.Await(mqtttest.PubRec, uint16(i+1))
		}
		for i := range burst {
			pump.Await(mqtttest.PubComp, uint16(i+1))
		}
	}
	crash(a)
	pump := device(t, a, "pump")
	pump.Publish(reading(rounds-1, burst-1)) // the same again is new, since it was released
	pump.Publish(mqtttest.Message{Topic: "x", Payload: "last", QoS: 1, Retain: true})
	crash(a)

	b.Start()
	historian = device(t, b, "historian")
	for i := range rounds * burst {
		historian.Expect("x=" + strconv.Itoa(i) + " q1")
	}
	historian.Expect("x="+strconv.Itoa(rounds*burst-1)+" q1", "x=last q1")
	panel := device(t, a, "panel")
	panel.Subscribe("x", 0, 0)
	panel.Expect("x=last q0 retained")
}

func TestAnMQTTDeliveryAtQoS2GoesOnAfterAKillAtEachStep(t *testing.T) {
	a, b := mqttPair(t)
	valve, panel := device(t, b, "valve"), device(t, a, "panel")
	valve.Subscribe("x", 2, 2)
	panel.Publish(mqtttest.Message{Topic: "x", Payload: "close", QoS: 2})
	id := valve.Peek("x=close q2").ID

	crash(b)
	valve = device(t, b, "valve")
	if again := valve.Peek("x=close q2 dup").ID; again != id {
		t.Fatalf("it came again with the id %d, want %d", again, id)
	}
	valve.Ack(mqtttest.PubRec, id)
	valve.Await(mqtttest.PubRel, id)

	crash(b)
	valve = device(t, b, "valve")
	valve.Await(mqtttest.PubRel, id)
	valve.Ack(mqtttest.PubComp, id)
	panel.Publish(mqtttest.Message{Topic: "x", Payload: "open", QoS: 2})
	valve.Expect("x=open q2")
}

func TestAKilledNodePublishesItsWillsAndDropsItsCleanSessions(t *testing.T) {
	a, b := mqttPair(t)
	watcher := device(t, b, "watcher")
	watcher.Subscribe("state", 1, 1)
	will := &mqtttest.Message{Topic: "state", Payload: "offline", QoS: 1}
	mqtttest.Dial(t, a.Status().MQTT.Address, mqtttest.Options{ID: "pump", Will: will}).Subscribe("x", 1, 1)

	crash(a)
	if left := a.Durable("mqtt-pump"); left.Name != "" {
		t.Errorf("a clean session has left %+v", left)
	}
	device(t, a, "pump").Publish(mqtttest.Message{Topic: "state", Payload: "online", QoS: 1})
	watcher.Expect("state=offline q1", "state=online q1")
}
