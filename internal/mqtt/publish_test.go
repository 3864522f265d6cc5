package mqtt_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mqtt/mqtttest"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func structured(id, more string) string {
	return `{"specversion":"1.0","type":"reading","source":"/pump","id":"` + id + `"` + more + `,"data":{"value":1}}`
}

func TestEachQoSReachesEachQoSOnBothNodes(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t, broker.Config{})
	var subscribers []*mqtttest.Client
	for i := range byte(6) {
		subscribers = append(subscribers, []*node{a, b}[i/3].subscriber("plant/+/level", i%3))
	}
	const body = "\x00\xff\r\n not text"
	for published := range byte(3) {
		a.publish(message{Topic: "plant/t1/level", Payload: body, QoS: published})
		for i, c := range subscribers {
			c.Expect(fmt.Sprintf("plant/t1/level=%s q%d", body, i%3*int(min(published, 1))))
		}
	}
}

func TestFiltersMatchAsInMQTT(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{})
	topics := []string{"a", "a/b", "a/b/c", "a/", "/a", "a.b", "a b/*", "$own/a", "ab"}
	for filter, want := range map[string]string{
		"a/#": "a|a/b|a/b/c|a/", "a/+": "a/b|a/", "+": "a|a.b|ab", "+/a": "/a", "a b/*": "a b/*", "$own/#": "$own/a",
		"#": "a|a/b|a/b/c|a/|/a|a.b|a b/*|ab",
	} {
		for level := range byte(2) {
			c := n.subscriber(filter, level)
			c.Subscribe("$end", level, level)
			for _, topic := range append(topics, "$end") {
				n.publish(message{Topic: topic, QoS: level})
			}
			var got []string
			for m := c.Next(); m.Topic != "$end"; m = c.Next() {
				got = append(got, m.Topic)
			}
			if c.Leave(); strings.Join(got, "|") != want {
				t.Errorf("%s at QoS %d: got %q, want %s", filter, level, got, want)
			}
		}
	}
	for _, filter := range []string{"a/#/b", "a+", "", "$JS/#", "$MQTT/retained", "$WEIR/API/#", "_INBOX/#", "$share/g/a"} {
		n.dial(options{}).Subscribe(filter, 1, 0x80)
	}
}

func TestNATSAndMQTTShareSubjects(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t, broker.Config{Topics: []broker.Topic{{Subject: "valve.*", Delivery: qos.ExactlyOnce}}})
	ctx, nc := testmesh.Context(t), a.nats()
	plain, err := nc.SubscribeSync("pump.flow")
	must(t, err)
	must(t, nc.Flush())
	strict, err := b.client().Subscribe(ctx, "pump.flow", client.WithRequirement(qos.Requirement{Delivery: qos.ExactlyOnce}))
	must(t, err)

	// The second is a retry, and only QoS 2 or an attribute offers exactly-once.
	a.publish(message{Topic: "pump/flow", Payload: structured("1", ""), QoS: 1}, message{Topic: "pump/flow", Payload: structured("1", ""), QoS: 1},
		message{Topic: "pump/flow", Payload: structured("2", `,"delivery":"at-most-once"`), QoS: 2},
		message{Topic: "pump/flow", Payload: structured("3", `,"delivery":"exactly-once"`)})
	for _, id := range []string{"1", "2", "3"} {
		m, err := plain.NextMsgWithContext(ctx)
		if must(t, err); !strings.Contains(string(m.Data), `"id":"`+id+`"`) || len(m.Header) > 0 {
			t.Errorf("NATS got %s with %v, want event %s as it was sent", m.Data, m.Header, id)
		}
	}
	for _, id := range []string{"2", "3"} {
		m, err := strict.Next(ctx)
		if must(t, err); m.Event.ID() != id || m.Event.Source() != "/pump" {
			t.Errorf("got %v, want event %s of /pump", m.Event, id)
		}
	}

	device := b.subscriber("valve/7", 2)
	_, err = nc.RequestMsgWithContext(ctx, &nats.Msg{Subject: "valve.7", Data: []byte("close")})
	must(t, err)
	device.Expect("valve/7=close q2")
	a.publish(message{Topic: "valve/7", Payload: "open"})
	device.Expect("valve/7=open q2")

	asker, name := a.client(), b.status().MQTT.Clients[0].Subscriptions[0].Names[0]
	testmesh.Eventually(t, "a verdict that node a is delivering", func() bool {
		verdicts, err := asker.Why(ctx, name)
		return err == nil && len(verdicts) == 1 && verdicts[0].Node == "a" && verdicts[0].State == qos.Delivering
	})
}

func TestWhatIsRefusedIsNeverAcknowledged(t *testing.T) {
	t.Parallel()
	for words, c := range map[string]struct {
		config  broker.Config
		message message
		reason  string
	}{
		"--store DIR":        {broker.Config{Store: "off"}, message{Topic: "x"}, "unsupported"},
		"limits.event-size":  {broker.Config{Limits: broker.Limits{EventBytes: 100}}, message{Topic: "x", Payload: strings.Repeat("x", 101)}, "oversized"},
		"in parts":           {broker.Config{}, message{Topic: "x", Payload: strings.Repeat("x", 2<<20)}, "oversized"},
		"without retain":     {broker.Config{}, message{Topic: "x", Payload: strings.Repeat("x", 129<<10), Retain: true}, "oversized"},
		"priority":           {broker.Config{}, message{Topic: "x", Payload: structured("1", `,"priority":12`)}, "malformed"},
		"only subscribers":   {broker.Config{}, message{Topic: "x/+"}, "malformed"},
		"the node's own":     {broker.Config{}, message{Topic: "$JS/API/INFO"}, "forbidden"},
		"only nodes publish": {broker.Config{}, message{Topic: "$WEIR/EVENT/LINK/UP/a"}, "forbidden"},
		"not in that group":  {broker.Config{}, message{Topic: "x", Payload: structured("1", `,"confidentiality":"ops"`)}, "malformed"},
	} {
		n := start(t, c.config)
		var devices []*mqtttest.Client
		for c.message.QoS = 1; c.message.QoS <= 2; c.message.QoS++ {
			devices = append(devices, n.dial(options{ID: fmt.Sprint("pump", c.message.QoS)}))
			devices[len(devices)-1].Start(c.message)
		}
		defer func() { // so that the cases wait together
			for _, device := range devices {
				device.AwaitHangUp()
			}
			n.expectRefusal("pump", words)
			n.expectDropped(c.reason, 2)
		}()
	}
}

func TestARefusalAtQoS0AndAnExpiredEventKeepTheConnection(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{})
	c := n.subscriber("#", 1)
	c.Publish(message{Topic: "x", Payload: structured("1", `,"priority":12`)})
	c.Publish(message{Topic: "x", Payload: structured("2", `,"expirytime":"2001-01-01T00:00:00Z"`), QoS: 2})
	c.Publish(message{Topic: "x", Payload: "sound", QoS: 1})
	c.Expect("x=sound q1")
	n.expectDropped("malformed", 1)
	n.expectDropped("expired", 1)
}

func TestAFullStoreAcknowledgesWhatItKeepsAndNoMore(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{Limits: broker.Limits{StoreBytes: 1 << 20}, Topics: []broker.Topic{{Subject: "alarm", Priority: new(9)}}})
	historian := options{ID: "historian", Persistent: true}
	away := n.dial(historian)
	away.Subscribe("x", 1, 1)
	away.Leave()
	panel := n.subscriber("alarm", 1)

	pump, padding := n.dial(options{ID: "pump"}), strings.Repeat(" ", 32<<10)
	for i := range 64 {
		pump.Start(message{Topic: "x", Payload: fmt.Sprint(i, padding), QoS: 1})
	}
	acknowledged := 0
	for first, _, err := pump.Packet(); err == nil && first == mqtttest.PubAck; first, _, err = pump.Packet() {
		acknowledged++
	}
	backlog := int(n.status().Store.Backlog)
	if acknowledged == 0 || backlog < acknowledged || backlog == 64 {
		t.Fatalf("%d of 64 are acknowledged and %d kept, want all of those kept, and some refused", acknowledged, backlog)
	}
	n.expectRefusal("pump", "full")

	// In one write, so that they come together. The small reading would fit, but must not overtake.
	pump = n.dial(options{ID: "pump"})
	pump.StartAll(message{Topic: "x", Payload: padding + padding, QoS: 1}, message{Topic: "x", QoS: 1}, message{Topic: "alarm", QoS: 1})
	pump.Await(mqtttest.PubAck, 3)
	panel.Expect("alarm= q1")
	back := n.dial(historian)
	for i := range backlog {
		back.Expect(fmt.Sprint("x=", i, padding, " q1"))
	}
	n.await("an empty store", func(s api.Status) bool { return s.Store.Backlog == 0 })
}

func TestQoS2TakesARetryOnceAndANewMessageUnderAnOldID(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{})
	watcher, pump := n.subscriber("x", 1), options{ID: "pump", Persistent: true}
	for _, payload := range []string{"first", "first", "after its reset"} {
		c := n.dial(pump)
		c.Await(mqtttest.PubRec, c.Start(message{Topic: "x", Payload: payload, QoS: 2, ID: 7}))
	}
	for range 2 { // the first is the retry, whose PUBREL frees the id
		n.dial(pump).Publish(message{Topic: "x", Payload: "after its reset", QoS: 2, ID: 7})
	}
	n.publish(message{Topic: "x", Payload: "end", QoS: 1})
	watcher.Expect("x=first q1", "x=after its reset q1", "x=after its reset q1", "x=end q1")
}

func TestAFloodIsAcknowledgedInOrder(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{})
	const count = 3000
	watcher, pump := n.subscriber("x", 1), n.dial(options{})
	for i := range count {
		pump.Start(message{Topic: "x", Payload: fmt.Sprint(i), QoS: 1, Retain: i%100 == 0})
	}
	for i := range count {
		pump.Await(mqtttest.PubAck, uint16(i+1))
		watcher.Expect(fmt.Sprintf("x=%d q1", i))
	}
}

func TestAClientThatDoesNotReadLosesReadingsButNotAlarms(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{Topics: []broker.Topic{{Subject: "alarm", Priority: new(9)}}})
	stalled, pump := n.subscriber("#", 0), n.dial(options{})
	n.await("events to be shed", func(s api.Status) bool {
		for range 8 {
			pump.Publish(message{Topic: "reading", Payload: strings.Repeat("x", 1<<20)})
		}
		return s.Dropped["shed"] > 0
	})
	pump.Publish(message{Topic: "alarm"})
	for m := stalled.Next(); m.Topic != "alarm"; {
		m = stalled.Next()
	}
}
