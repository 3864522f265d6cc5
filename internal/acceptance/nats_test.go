package acceptance

import (
	"bytes"
	"regexp"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/testmesh"
)

// The JSON is spelled out, as a client in another language would write it.
func TestPlainNATSClientAsksForQoS(t *testing.T) {
	m, ctx := startPair(t), testmesh.Context(t)
	control, field := m.Conn("control"), m.Conn("field")
	expect := func(msg *nats.Msg, err error) func(pattern string) {
		return func(pattern string) {
			t.Helper()
			must(t, err)
			if !regexp.MustCompile(pattern).Match(msg.Data) {
				t.Fatalf("got %s, want %s", msg.Data, pattern)
			}
		}
	}
	request := func(subject, body string) (*nats.Msg, error) {
		return control.RequestWithContext(ctx, subject, []byte(body))
	}
	events, err := control.SubscribeSync("_INBOX.events")
	must(t, err)
	advice, err := control.SubscribeSync("_INBOX.advice")
	must(t, err)

	const head = `{"subject":"x","deliver":"_INBOX.events",`
	for members, refusal := range map[string]string{
		`"require":{"where":"value > > 3"}}`: `column 9.*"code":"bad-request"`,
		`"require":{"max-latency":50}}`:      `max-latency.*"code":"bad-request"`,
		`"require":{"field":"level"}}`:       `deadband.*"code":"bad-request"`,
		`"require":{"sources":true}}`:        `"code":"bad-request"`,
		`"require":{"signed-by":"key"}}`:     `signed-by.*"code":"bad-request"`,
		`"require":{"colour":"red"}}`:        `colour.*"code":"unsupported"`,
		`"name":"two words"}`:                `name.*"code":"bad-request"`,
		`"advise":"_INBOX.*"}`:               `wildcard.*"code":"bad-request"`,
	} {
		expect(request("$WEIR.API.SUB", head+members))(refusal)
	}
	expect(request("$WEIR.API.SUB", head+`"name":"high","advise":"_INBOX.advice","require":{"where":"value > 3","min-quality":0.8}}`))(`"ok":true`)

	publish := func(body, quality string) {
		must(t, field.PublishMsg(&nats.Msg{Subject: "x", Data: []byte(body), Header: nats.Header{"ce-quality": {quality}}}))
	}
	publish("5", "0.5")
	for {
		msg, err := advice.NextMsgWithContext(ctx)
		if err != nil || !bytes.Contains(msg.Data, []byte("no-publisher")) {
			expect(msg, err)(`^\{"source":"//field/x","subject":"x","node":"field","state":"rejected","rule":"ps","cause":"min-quality","reason":".*0\.5.*0\.8.*","path":\["field","control"\]`)
			break
		}
	}
	publish("2", "0.9")
	publish("4", "0.9")
	expect(events.NextMsgWithContext(ctx))(`^4$`)
	expect(request("$WEIR.API.WHY", `{"name":"high"}`))(`^\{"name":"high","node":"control","subject":"x","require":\{"min-quality":"0.8",.*"verdicts":\[\{"source":"//field/x",.*"delivered":1\}\]\}$`)
	expect(request("$WEIR.API.WHY", `{"name":"low"}`))(`"code":"not-found"`)
}
