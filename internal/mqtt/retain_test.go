package mqtt_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func retain(topic, payload string, qos byte) message {
	return message{Topic: topic, Payload: payload, QoS: qos, Retain: true}
}

// retained lists what a new subscriber is sent at once.
func (n *node) retained(filter string) (got []string) {
	n.t.Helper()
	c := n.subscriber(filter, 0)
	defer c.Leave()
	c.Subscribe("$end", 0, 0)
	c.Publish(message{Topic: "$end"})
	for m := c.Next(); m.Topic != "$end"; m = c.Next() {
		if m.Retain {
			got = append(got, m.Topic+"="+m.Payload)
		}
	}
	slices.Sort(got)
	return got
}

// awaitRetained asks until it gets what is wanted, since a subscriber does not wait long for a slow node.
func (n *node) awaitRetained(filter string, want ...string) {
	n.t.Helper()
	testmesh.Eventually(n.t, fmt.Sprintf("%.200q at node %s", want, n.Name()), func() bool { return slices.Equal(n.retained(filter), want) })
}

func TestRetainedMessagesAreSetReplacedAndClearedFromEitherNode(t *testing.T) {
	t.Parallel()
	a, b, link := pair(t, broker.Config{})
	a.publish(retain("set/1", "a", 0), retain("set/2", "a", 1), retain("set/3", "a", 2), retain("other", "a", 0))
	b.awaitRetained("set/#", "set/1=a", "set/2=a", "set/3=a")
	b.subscriber("set/3", 2).Expect("set/3=a q2 retained")
	b.publish(retain("set/1", "b", 1), retain("set/2", "", 0))
	for _, n := range []*node{a, b} {
		n.awaitRetained("set/#", "set/1=b", "set/3=a")
	}
	a.restart()
	link.SetTarget(a.LinkAddr())
	b.restart()
	awaitLink(a, b)
	for _, n := range []*node{a, b} {
		n.awaitRetained("#", "other=a", "set/1=b", "set/3=a")
	}
}

func TestANodeThatWasCutOffCatchesUp(t *testing.T) {
	t.Parallel()
	a, b, link := pair(t, broker.Config{})
	a.publish(retain("set/1", "old", 0), retain("set/2", "old", 0))
	before := b.subscriber("set/+", 0)
	before.Expect("set/1=old q0 retained", "set/2=old q0 retained")
	a.publish(retain("set/1", "live", 0))
	before.Expect("set/1=live q0")

	cut(link, b)
	a.restart() // so that nothing waits in its queue for node b
	a.publish(retain("set/1", "new", 0), retain("set/2", "", 0))
	during := b.subscriber("set/1", 0)
	during.Expect("set/1=live q0 retained")
	link.SetTarget(a.LinkAddr())
	during.Expect("set/1=new q0 retained")
	before.Expect("set/1=new q0 retained", "set/2= q0")
	b.awaitRetained("set/+", "set/1=new")
}

func TestRetainedMessagesKeepTheirConfidentialityAndValidity(t *testing.T) {
	t.Parallel()
	ops := []string{"ops"}
	a, outsider, _ := pair(t, broker.Config{Groups: ops, Topics: []broker.Topic{
		{Subject: "x.secret", Confidentiality: "ops"}, {Subject: "x.brief", Validity: 50 * time.Millisecond},
	}})
	member := start(t, broker.Config{Name: "member", Groups: ops, Peers: []string{outsider.LinkAddr()}})
	a.publish(retain("x/secret", "1", 1), retain("x/brief", "2", 1), retain("x/open", "3", 1))
	member.awaitRetained("x/#", "x/open=3", "x/secret=1")
	outsider.awaitRetained("x/#", "x/open=3")
	a.restart()
	a.awaitRetained("x/#", "x/open=3", "x/secret=1")
}

func TestRetainedMessagesAndSessionsReachBeyondTheHorizon(t *testing.T) {
	t.Parallel()
	line := []*node{start(t, broker.Config{Name: "n0", Horizon: new(0)})}
	for i := range 4 {
		line = append(line, start(t, broker.Config{Name: fmt.Sprint("n", i+1), Horizon: new(0), Peers: []string{line[i].LinkAddr()}}))
	}
	first, last := line[0], line[4]
	first.publish(retain("x", "old", 1))
	device := last.subscriber("x", 1)
	device.Expect("x=old q1 retained")
	first.await("the subscription", func(s api.Status) bool { return len(s.Durable) > 0 })
	first.publish(message{Topic: "x", Payload: "new", QoS: 1})
	device.Expect("x=new q1")
}

func TestANATSClientCannotRetain(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t, broker.Config{})
	c := b.subscriber("x", 0)
	must(t, a.nats().PublishMsg(&nats.Msg{Subject: "x", Data: []byte("1"), Header: nats.Header{"Weir-Retained": {"0zzzz"}}}))
	c.Expect("x=1 q0")
	if copies := b.status().MQTT.Copies; copies != 0 {
		t.Errorf("node b has %d copies, want none", copies)
	}
}

func TestRetainedMessagesCrossALinkOnceAndOnlyIfWanted(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t, broker.Config{NoCompression: true})
	const count, size = 400, 2048
	pump, payload := a.dial(options{}), ""
	for len(payload) < size {
		payload += rand.Text()
	}
	for i := range count {
		pump.Start(retain(fmt.Sprint("x/", i), payload, 0))
	}
	pump.Ping()
	if m := b.status().MQTT; m.Copies != 0 {
		t.Errorf("with no subscriber node b has %d copies", m.Copies)
	}
	fetch := func() uint64 {
		c := b.subscriber("x/+", 1)
		for i := range count {
			c.Expect(fmt.Sprint("x/", i, "=", payload, " q0 retained"))
		}
		return b.status().Links[0].RecvBytes
	}
	if first, second := fetch(), fetch(); first < count*size || second-first > count*size/4 {
		t.Errorf("%d bytes crossed for the first subscriber and %d for the second, want %d for the first only", first, second-first, count*size)
	}
	b.await("every copy", func(s api.Status) bool { return s.MQTT.Copies == count })
}
