package gateway_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	cenats "github.com/cloudevents/sdk-go/protocol/nats/v2"
	cloudevents "github.com/cloudevents/sdk-go/v2"
	"github.com/cloudevents/sdk-go/v2/binding"
	cehttp "github.com/cloudevents/sdk-go/v2/protocol/http"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/testmesh"
)

func sdkEvent(t *testing.T, id string) cloudevents.Event {
	e := cloudevents.NewEvent()
	e.SetID(id)
	e.SetSource("https://plant.example/tank1")
	e.SetType("com.example.level")
	e.SetTime(time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC))
	e.SetExtension("priority", 9)
	must(t, e.SetData(cloudevents.ApplicationJSON, map[string]float64{"value": 17.5}))
	return e
}

func expectSDKEvent(t *testing.T, got *cloudevents.Event, id string) {
	t.Helper()
	if want := sdkEvent(t, id); got == nil || got.String() != want.String() {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTheGoSDKsClientsWorkAcrossTwoNodes(t *testing.T) {
	ctx, received := testmesh.Context(t), make(chan *cloudevents.Event, 8)
	protocol, err := cehttp.New()
	must(t, err)
	handler, err := cloudevents.NewHTTPReceiveHandler(ctx, protocol, func(e cloudevents.Event) { received <- &e })
	must(t, err)
	webhook := httptest.NewServer(handler)
	t.Cleanup(webhook.Close)
	to, from := pair(t, broker.Config{Adapters: []broker.Adapter{{Name: "sdk", Push: webhook.URL, Subject: "level.*", Timeout: testmesh.Patience}}})
	pushed := func(id string) {
		t.Helper()
		select {
		case e := <-received:
			expectSDKEvent(t, e, id)
		case <-ctx.Done():
			t.Fatalf("the event %s was not pushed", id)
		}
	}

	receiver, nc := cenats.NewReceiver(), to.nats()
	_, err = nc.Subscribe("level.structured", receiver.MsgHandler)
	must(t, err)
	to.spread(nc, "level.structured")
	consumed := func(id string) {
		t.Helper()
		m, err := receiver.Receive(ctx)
		must(t, err)
		e, err := binding.ToEvent(ctx, m)
		must(t, err)
		expectSDKEvent(t, e, id)
	}

	client, err := cloudevents.NewClientHTTP(cehttp.WithClient(*from.client))
	must(t, err)
	target := func(path string) string { return from.HTTPURL() + "/v1/" + path }
	acknowledged := func(result error) {
		t.Helper()
		if !cloudevents.IsACK(result) {
			t.Fatal(result)
		}
	}
	acknowledged(client.Send(cloudevents.ContextWithTarget(ctx, target("events/level.binary")), sdkEvent(t, "binary")))
	pushed("binary")
	acknowledged(client.Send(cloudevents.ContextWithTarget(cloudevents.WithEncodingStructured(ctx), target("events/level.structured")), sdkEvent(t, "structured")))
	pushed("structured")
	consumed("structured")

	batch, err := cehttp.NewHTTPRequestFromEvents(ctx, target("events/level.structured"), []cloudevents.Event{sdkEvent(t, "1"), sdkEvent(t, "2")})
	must(t, err)
	from.send(batch).is(http.StatusAccepted, `"events":2`)
	for _, id := range []string{"1", "2"} {
		pushed(id)
		consumed(id)
	}

	sender, err := cenats.NewSenderFromConn(from.nats(), "level.structured")
	must(t, err)
	overNATS, err := cloudevents.NewClient(sender)
	must(t, err)
	acknowledged(overNATS.Send(ctx, sdkEvent(t, "nats")))
	pushed("nats")
	consumed("nats")

	to.respond("echo", func(request *nats.Msg) *nats.Msg { return &nats.Msg{Header: request.Header, Data: request.Data} })
	reply, result := client.Request(cloudevents.ContextWithTarget(ctx, target("requests/echo?timeout=2m")), sdkEvent(t, "request"))
	acknowledged(result)
	expectSDKEvent(t, reply, "request")
}
