package mqtt_test

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/crypto/bcrypt"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/mqtt/mqtttest"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testtls"
)

var valve = options{ID: "valve", Persistent: true}

func TestASessionGetsWhatItMissedWithAlarmsFirstAndEachPriorityInOrder(t *testing.T) {
	t.Parallel()
	a, b, link := pair(t, broker.Config{Topics: []broker.Topic{{Subject: "cmd.stop", Priority: new(9)}}})
	device := b.dial(valve)
	device.Subscribe("cmd/+", 1, 1)
	device.Subscribe("news", 0, 0)
	device.Leave()
	a.publish(message{Topic: "cmd/set", Payload: "1", QoS: 1}, message{Topic: "cmd/set", Payload: "not kept"}, message{Topic: "news", QoS: 1})
	a.await("the first to cross", func(s api.Status) bool { return s.Store.Backlog == 0 })

	cut(link, a)
	b.restart()
	a.publish(message{Topic: "cmd/set", Payload: "2", QoS: 1}, message{Topic: "cmd/stop", QoS: 1})
	link.SetTarget(a.LinkAddr())
	awaitLink(a, b)
	a.publish(message{Topic: "cmd/set", Payload: "3", QoS: 2})
	a.await("the backlog to cross", func(s api.Status) bool { return s.Store.Backlog == 0 })

	if device = b.dial(valve); !device.Present {
		t.Error("the CONNACK says that there is no session")
	}
	device.Expect("cmd/stop= q1", "cmd/set=1 q1", "cmd/set=2 q1", "cmd/set=3 q1")
	device.Subscribe("other", 0, 0) // by now node a knows that it is back
	a.publish(message{Topic: "cmd/set", Payload: "live"})
	device.Expect("cmd/set=live q0")
	a.publish(message{Topic: "news", Payload: "live"})
	device.Expect("news=live q0")
}

func TestADeliveryGoesOnWhereItsConnectionEnded(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{})
	device := n.dial(valve)
	device.Subscribe("one", 1, 1)
	device.Subscribe("two", 2, 2)
	n.publish(message{Topic: "one", QoS: 1})
	one := device.Peek("one= q1")
	n.publish(message{Topic: "two", Payload: "received", QoS: 1}, message{Topic: "two", Payload: "sent", QoS: 1})
	received, sent := device.Peek("two=received q2"), device.Peek("two=sent q2")
	device.Ack(mqtttest.PubRec, received.ID)
	device.Await(mqtttest.PubRel, received.ID)

	next := n.dial(valve)
	device.AwaitHangUp()
	n.expectRefusal("valve", "same client id")
	next.Await(mqtttest.PubRel, received.ID)
	next.Ack(mqtttest.PubComp, received.ID)
	one.Dup, sent.Dup = true, true
	if got := []message{next.Next(), next.Next()}; !slices.Contains(got, one) || !slices.Contains(got, sent) {
		t.Errorf("got %#v, want %#v and %#v", got, one, sent)
	}
	n.await("an empty store", func(s api.Status) bool { return s.Store.Backlog == 0 })
}

func TestSessionsEnd(t *testing.T) {
	t.Parallel()
	for how, end := range map[string]func(*node){
		"by a clean one": func(n *node) { n.dial(options{ID: valve.ID}).Leave() },
		"by weir sub rm": func(n *node) {
			_, err := api.Call[api.RemoveReply](testmesh.Context(t), n.nats(), api.SubjectSubRemove, api.RemoveRequest{Name: "mqtt-valve"})
			must(t, err)
		},
		"by expiry": func(n *node) {
			n.config.Limits.DurableExpiry = time.Second
			n.restart()
			n.await("the expiry", func(s api.Status) bool { return len(s.Durable) == 0 })
		},
	} {
		n := start(t, broker.Config{})
		device := n.dial(valve)
		device.Subscribe("x", 1, 1)
		device.Leave()
		n.publish(message{Topic: "x", QoS: 1})
		end(n)
		n.restart()
		if n.dial(valve).Present || n.status().Store.Backlog != 0 {
			t.Errorf("a session that was ended %s is still there", how)
		}
	}
}

func TestUnsubscribingAndLeavingFreeTheMesh(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t, broker.Config{})
	before := a.status().Subscriptions.Remote
	device, clean := b.dial(valve), b.subscriber("y/#", 2)
	device.Subscribe("x/#", 0, 0)
	device.Subscribe("x/#", 2, 2)
	device.Subscribe("x/#", 1, 1)
	a.publish(message{Topic: "x", QoS: 2})
	device.Expect("x= q1")
	device.Unsubscribe("x/#")
	must(t, clean.Close())
	a.await("no subscriptions", func(s api.Status) bool { return s.Subscriptions.Remote == before && len(s.Durable) == 0 })
}

func TestANodeWithNoStoreGrantsQoS0(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{Store: "off"})
	device := n.dial(valve)
	device.Subscribe("x", 2, 0)
	n.expectRefusal("valve", "--store DIR")
	must(t, n.dial(options{Will: &message{Topic: "x", Payload: "gone", QoS: 1, Retain: true}}).Close())
	device.Expect("x=gone q0")
	n.subscriber("x", 0).Expect("x=gone q0 retained")
}

func TestAWillIsPublishedUnlessItsClientSaysGoodbye(t *testing.T) {
	t.Parallel()
	a, b, link := pair(t, broker.Config{})
	watcher := b.dial(valve)
	watcher.Subscribe("state/+", 1, 1)
	withWill := func(id string, keepAlive uint16) *mqtttest.Client {
		return a.dial(options{ID: id, KeepAlive: keepAlive, Will: &message{Topic: "state/" + id, Payload: "gone", QoS: 1, Retain: true}})
	}
	withWill("polite", 0).Leave()
	must(t, withWill("cut", 0).Close())
	watcher.Expect("state/cut=gone q1")
	withWill("silent", 1)
	watcher.Expect("state/silent=gone q1")
	a.expectRefusal("silent", "keep-alive")
	b.subscriber("state/cut", 2).Expect("state/cut=gone q1 retained")

	withWill("last", 0)
	a.restart()
	link.SetTarget(a.LinkAddr())
	watcher.Expect("state/last=gone q1")
}

func TestBadConnectsAreRefusedAndExplained(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{})
	for words, c := range map[string]struct{ send, want string }{
		"-V 311":           {"\x10\x13\x00\x04MQTT\x05\x02\x00\x3c\x03\x21\x00\x14\x00\x03new", "\x20\x03\x00\x84\x00"},
		"protocol level 9": {"\x10\x0c\x00\x04MQTT\x09\x02\x00\x3c\x00\x00", "\x20\x02\x00\x01"},
		"has no client id": {"\x10\x0c\x00\x04MQTT\x04\x00\x00\x3c\x00\x00", "\x20\x02\x00\x02"},
		"its will":         {"\x10\x11\x00\x04MQTT\x04\x06\x00\x3c\x00\x00\x00\x01#\x00\x00", "\x20\x02\x00\x05"},
		"begin with":       {"GET / HTTP/1.1\r\n\r\n", ""},
		"has no place":     {strings.Repeat("\x10\x0e\x00\x06MQIsdp\x03\x02\x00\x3c\x00\x00", 2), "\x20\x02\x00\x00"},
	} {
		conn := mqtttest.Open(t, n.MQTTURL(), nil)
		_, err := io.WriteString(conn, c.send)
		must(t, err)
		if got, _ := io.ReadAll(conn); string(got) != c.want {
			t.Errorf("%s: got %x, want %x", words, got, c.want)
		}
		must(t, conn.Close())
		n.expectRefusal("", words)
	}
	n.expectRefusal("new", "MQTT 5")
}

func TestLimitsHold(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{Limits: broker.Limits{Subscriptions: 2, Connections: 16, EventsPerSecond: 1}})
	device := n.dial(valve)
	device.Subscribe("x/#", 1, 1)
	device.Subscribe("y", 0, 0x80)
	n.expectRefusal("valve", "limits.subscriptions")
	for range 1000 {
		device.Start(message{Topic: "y"})
	}
	device.Leave()
	n.expectRefusal("valve", "limits.rate")
	for i := range 15 {
		n.dial(options{ID: fmt.Sprint(i), Persistent: true}).Leave()
	}
	if code := mqtttest.Try(t, n.MQTTURL(), options{}).Code; code != 3 {
		t.Errorf("a session too many got the code %d, want 3", code)
	}
}

func TestAnOpenListenerNeedsUsers(t *testing.T) {
	t.Parallel()
	_, err := broker.Start(t.Context(), broker.Config{Listen: "127.0.0.1:0", HTTP: "off", MQTT: ":0"})
	if err == nil || !strings.Contains(err.Error(), "mqtt :0 is open beyond this machine") {
		t.Errorf("got %v, want the listener refused", err)
	}
}

func TestUsersHaveTheirOwnRightsAndSessions(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testtls.Write(t, dir, "node", "pump-7")
	file := func(name string) string { return filepath.Join(dir, name) }
	hash, err := bcrypt.GenerateFromPassword([]byte("secret"), bcrypt.MinCost)
	must(t, err)
	plant := broker.Subjects{Allow: []string{"plant.>"}}
	n := start(t, broker.Config{
		TLS: broker.TLS{Cert: file("node.pem"), Key: file("node.key"), CA: file("ca.pem")},
		Users: []broker.User{
			{Name: "panel", PasswordHash: string(hash), Subscribe: broker.Subjects{Allow: plant.Allow, Deny: []string{"plant.recipe"}}},
			{Name: "pump", Certificate: "pump-7", Publish: plant},
			{Name: "script", TokenHash: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte("token"))), Subscribe: plant},
		},
	}, nats.UserInfo("panel", "secret"), nats.RootCAs(file("ca.pem")))
	authority, err := os.ReadFile(file("ca.pem"))
	must(t, err)
	certificate, err := tls.LoadX509KeyPair(file("pump-7.pem"), file("pump-7.key"))
	must(t, err)
	secure := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	secure.RootCAs.AppendCertsFromPEM(authority)
	certified := secure.Clone()
	certified.Certificates = []tls.Certificate{certificate}

	for _, o := range []options{{TLS: secure}, {TLS: secure, Username: "panel"}, {TLS: certified, Username: "panel", Password: "wrong"}} {
		if code := mqtttest.Try(t, n.MQTTURL(), o).Code; code != 4 {
			t.Errorf("%+v got the code %d, want 4", o, code)
		}
	}
	asPanel := options{ID: "same", Persistent: true, TLS: secure, Username: "panel", Password: "secret"}
	panel, pump := n.dial(asPanel), n.dial(options{ID: "same", TLS: certified})
	panel.Subscribe("#", 0, 0x80)
	pump.Subscribe("plant/flow", 0, 0x80)
	for _, topic := range []string{"plant/recipe", "plant/flow"} {
		pump.Publish(message{Topic: topic, Payload: "old", QoS: 1, Retain: true})
	}
	panel.Subscribe("plant/#", 1, 1)
	panel.Expect("plant/flow=old q1 retained")
	for qos := range byte(2) {
		pump.Publish(message{Topic: "plant/recipe", QoS: qos})
		pump.Publish(message{Topic: "plant/flow", QoS: qos})
		panel.Expect(fmt.Sprintf("plant/flow= q%d", qos))
	}
	n.expectDropped("forbidden", 2)
	if m := n.status().MQTT; m.Connected != 2 || len(m.Clients) != 1 || m.Clients[0].User != "panel" || len(m.Refusals) != 1 {
		t.Errorf("the panel is shown %+v, want the count of all, and its own client and refusal", m)
	}

	script := n.dial(options{ID: "same", Persistent: true, TLS: secure, Username: "any", Password: "token"})
	if script.Subscribe("plant/recipe", 0, 0); script.Present {
		t.Error("a user got another's session")
	}
	script.Expect("plant/recipe=old q0 retained")
	panel.Start(message{Topic: "plant/flow", QoS: 1})
	panel.AwaitHangUp()
	n.expectRefusal("same", "may not publish")
	asPanel.Will = &message{Topic: "plant/flow"}
	if code := mqtttest.Try(t, n.MQTTURL(), asPanel).Code; code != 5 {
		t.Errorf("a will beyond its user's rights got the code %d, want 5", code)
	}
}

func TestADamagedRecordIsReported(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{})
	n.publish(message{Topic: "x/1", Payload: "doomed", QoS: 1, Retain: true}, message{Topic: "x/2", Payload: "sound", QoS: 1, Retain: true})
	must(t, n.Close())
	path := filepath.Join(n.config.Store, "mqtt.db")
	content, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, bytes.ReplaceAll(content, []byte("doomed"), []byte("dooned")), 0o600))
	n.restart()
	n.subscriber("x/+", 0).Expect("x/2=sound q0 retained")
	if problems := n.status().Problems; len(problems) != 1 || !strings.Contains(problems[0], "mqtt.db") {
		t.Errorf("got the problems %q, want one of mqtt.db", problems)
	}
}

func TestWhatCannotBeSavedIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	n := start(t, broker.Config{})
	inTheWay := filepath.Join(n.config.Store, "mqtt.db")
	must(t, os.Mkdir(inTheWay, 0o700))
	pump := n.dial(options{})
	pump.Start(retain("x", "1", 1))
	pump.AwaitHangUp()
	for range 2 {
		device := n.dial(valve)
		device.Send(0x82, []byte("\x00\x01\x00\x01y\x01"))
		device.AwaitHangUp()
	}
	n.expectRefusal("valve", "mqtt.db")

	must(t, os.Remove(inTheWay))
	n.await("the next write", func(s api.Status) bool { return len(s.Problems) == 0 })
	n.restart()
	if !n.dial(valve).Present {
		t.Error("the session was not saved once it could be")
	}
}
