package mqtt_test

import (
	"fmt"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func finish(t testing.TB, token paho.Token) {
	t.Helper()
	if !token.WaitTimeout(testmesh.Patience) {
		t.Fatal("gave up waiting for Paho")
	}
	must(t, token.Error())
}

func (n *node) paho(o *paho.ClientOptions) paho.Client {
	n.t.Helper()
	c := paho.NewClient(o.AddBroker(n.MQTTURL()).SetAutoReconnect(false).SetKeepAlive(0).SetConnectTimeout(testmesh.Patience))
	finish(n.t, c.Connect())
	n.t.Cleanup(func() { c.Disconnect(uint(testmesh.Patience.Milliseconds())) })
	return c
}

func TestPahoAcrossTwoNodes(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t, broker.Config{})
	ctx := testmesh.Context(t)
	for _, version := range []uint{3, 4} {
		topic, got := fmt.Sprint("plant/", version), make(chan paho.Message, 8)
		persistent := func() *paho.ClientOptions {
			return paho.NewClientOptions().SetProtocolVersion(version).SetClientID(topic).SetCleanSession(false).
				SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { got <- m })
		}
		expect := func(payload string, qos byte) {
			t.Helper()
			select {
			case m := <-got:
				if m.Topic() != topic || string(m.Payload()) != payload || m.Qos() != qos {
					t.Fatalf("got %s=%s at QoS %d, want %s at QoS %d", m.Topic(), m.Payload(), m.Qos(), payload, qos)
				}
			case <-ctx.Done():
				t.Fatalf("gave up waiting for %s", payload)
			}
		}
		publisher, subscriber := a.paho(paho.NewClientOptions().SetProtocolVersion(version)), b.paho(persistent())
		finish(t, subscriber.Subscribe(topic+"/#", 2, nil))
		subscriber.Disconnect(uint(testmesh.Patience.Milliseconds()))
		b.await("the subscriber to leave", func(s api.Status) bool { return s.MQTT.Away > 0 })
		finish(t, publisher.Publish(topic, 1, false, "meanwhile"))

		subscriber = b.paho(persistent())
		expect("meanwhile", 2)
		finish(t, subscriber.Subscribe(topic+"/#", 2, nil))
		for qos := range byte(3) {
			finish(t, publisher.Publish(topic, qos, false, structured(fmt.Sprint(qos), "")))
			expect(structured(fmt.Sprint(qos), ""), 2*min(qos, 1))
		}
	}
}

func TestMosquittoAcrossTwoNodes(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("mosquitto_sub"); err != nil {
		t.Skip("mosquitto_pub and mosquitto_sub are not installed; Debian has them in mosquitto-clients")
	}
	a, b, _ := pair(t, broker.Config{})
	run := func(n *node, line string) (string, error) {
		address, err := url.Parse(n.MQTTURL())
		must(t, err)
		words := strings.Fields(line)
		out, err := exec.CommandContext(testmesh.Context(t), words[0], append(words[1:], "-h", address.Hostname(), "-p", address.Port())...).CombinedOutput()
		return string(out), err
	}
	for _, step := range []struct {
		at         *node
		line, want string
	}{
		{b, "mosquitto_sub -t plant/+/level -q 2 -c -i historian -E", ""},
		{a, "mosquitto_pub -t plant/t1/level -q 1 -m 17.2", ""},
		{a, "mosquitto_pub -t plant/t2/level -q 2 -m 3.5 -V 31", ""},
		{b, "mosquitto_sub -t plant/+/level -q 2 -c -i historian -C 2 -F %t=%p,q%q", "plant/t1/level=17.2,q2\nplant/t2/level=3.5,q2\n"},
		{a, "mosquitto_pub -t plant/mode -q 1 -r -m auto", ""},
		{b, "mosquitto_sub -t plant/# -C 1 -F %t=%p,r%r", "plant/mode=auto,r1\n"},
	} {
		if got, err := run(step.at, step.line); got != step.want || err != nil {
			t.Fatalf("%s: got %q and %v, want %q", step.line, got, err, step.want)
		}
	}
	if got, err := run(a, "mosquitto_pub -V 5 -t x -m y"); err == nil || !strings.Contains(got, "Unsupported Protocol Version") {
		t.Errorf("with MQTT 5: got %q and %v, want a refusal of the version", got, err)
	}
}
