package client_test

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

func eventWith(id, name, value string) event.Event {
	e := newEvent(id)
	if value != "" {
		e.SetExtension(name, value)
	}
	return e
}

// overhear is a plain NATS subscription, which gets an event before the node can refuse it.
func overhear(t *testing.T, url, pattern string) (*nats.Conn, func() *nats.Msg) {
	t.Helper()
	nc, err := nats.Connect(url)
	must(t, err)
	t.Cleanup(nc.Close)
	sub, err := nc.SubscribeSync(pattern)
	must(t, err)
	must(t, nc.Flush())
	return nc, func() *nats.Msg {
		t.Helper()
		msg, err := sub.NextMsg(testmesh.Patience)
		must(t, err)
		return msg
	}
}

func TestAConfidentialEventIsNotSentWhereItCannotBeKept(t *testing.T) {
	member := testmesh.StartWith(t, broker.Config{Name: "a", Groups: []string{"plant/north", "ops"}, Topics: []broker.Topic{
		{Subject: "x.north", Confidentiality: "plant/north"},
	}}).URL()
	older := testmesh.PlainNATS(t, "", "")
	nc, _ := overhear(t, older, "unused")
	_, err := nc.Subscribe(api.SubjectTopics, func(m *nats.Msg) { _ = m.Respond([]byte(`{"topics":[]}`)) })
	must(t, errors.Join(err, nc.Flush()))

	for _, c := range []struct{ url, subject, group, says string }{
		{member, "x.any", "finance", "the node is only in"},
		{member, "x.any", "plant/north/pumps", "the node is only in"},
		{member, "x.north", "plant", "keeps it within group plant/north"},
		{member, "x.north", "ops", "keeps it within group plant/north"},
		{older, "x.any", "plant", "runs a release that cannot seal it"},
		{testmesh.PlainNATS(t, "", ""), "x.any", "plant", "is no weir node"},
	} {
		_, heard := overhear(t, c.url, "x.*")
		publisher, e, ctx := connect(t, c.url), eventWith("secret", "confidentiality", c.group), testmesh.Context(t)
		_, requestErr := publisher.Request(ctx, c.subject, e)
		_, storeErr := publisher.Store(ctx, c.subject, e)
		for _, err := range []error{publisher.Publish(ctx, c.subject, e), requestErr, storeErr} {
			if !errors.Is(err, client.ErrInvalidEvent) || !strings.Contains(err.Error(), c.says) {
				t.Errorf("%+v: got %v", c, err)
			}
		}
		must(t, publisher.Publish(ctx, "x.any", newEvent("open")))
		if id := heard().Header.Get("ce-id"); id != "open" {
			t.Errorf("%+v: a plain subscriber got the event %s", c, id)
		}
	}

	publisher := connect(t, member)
	sub := subscribe(t, publisher, "x.*", client.WithRequirement(qos.Requirement{Confidential: "plant"}))
	must(t, publisher.Publish(t.Context(), "x.any", eventWith("named", "confidentiality", "plant")))
	must(t, publisher.Publish(t.Context(), "x.north", newEvent("by-topic")))
	if first, second := next(t, sub).Event.ID(), next(t, sub).Event.ID(); first != "named" || second != "by-topic" {
		t.Errorf("got %s and %s", first, second)
	}
}

func signingClient(t *testing.T, url string) (*client.Client, signing.PublicKey) {
	t.Helper()
	dir, c := t.TempDir(), connect(t, url)
	public, err := signing.CreateKey(dir, "ops")
	must(t, err)
	if err := c.SignWith(filepath.Join(dir, "ops.pub")); err == nil {
		t.Fatal("it signs with a public key")
	}
	must(t, c.SignWith(filepath.Join(dir, "ops.key")))
	return c, public
}

func TestASignatureLastsAsLongAsItsEvent(t *testing.T) {
	node := testmesh.StartWith(t, broker.Config{Name: "a", Store: t.TempDir(), Topics: []broker.Topic{{Subject: "x.kept", Delivery: qos.AtLeastOnce}}})
	c, public := signingClient(t, node.URL())
	_, heard := overhear(t, node.URL(), "x.*")
	const month = 30 * 24 * time.Hour
	for _, want := range []struct {
		subject, name, value string
		lifetime             time.Duration
	}{
		{"x.any", "", "", 10 * time.Minute},
		{"x.any", "validity", "1h", time.Hour},
		{"x.any", "delivery", "exactly-once", month},
		{"x.kept", "", "", month},
		{"x.kept", "validity", "1h", time.Hour},
		{"x.kept", "delivery", "at-most-once", 10 * time.Minute},
	} {
		must(t, c.Publish(t.Context(), want.subject, eventWith("1", want.name, want.value)))
		msg := heard()
		got, err := signing.Verify(msg.Subject, signing.HeaderBlock(msg.Header), msg.Data, []signing.PublicKey{public}, time.Now())
		if lifetime := got.Expires.Sub(got.SignedAt); err != nil || lifetime != want.lifetime {
			t.Errorf("%+v: got %v, %v", want, lifetime, err)
		}
	}
	if err := c.Publish(t.Context(), "x.any", eventWith("1", "expirytime", "2001-01-01T00:00:00Z")); !errors.Is(err, client.ErrInvalidEvent) {
		t.Errorf("an expired event: got %v", err)
	}
}

func TestRequestsAndRepliesAreSigned(t *testing.T) {
	nodes, ctx := testmesh.Line(t, "a", "b"), testmesh.Context(t)
	asker, public := signingClient(t, nodes[0].URL())
	responder, _ := signingClient(t, nodes[1].URL())
	sub := subscribe(t, responder, "x", client.WithRequirement(qos.Requirement{SignedBy: public.String()}))
	for _, delivery := range []string{"at-most-once", "exactly-once"} {
		responded := make(chan error, 1)
		go func() {
			request, err := sub.Next(ctx)
			if err == nil {
				err = request.Respond(ctx, newEvent("answer"))
			}
			responded <- err
		}()
		reply, err := asker.Request(ctx, "x", eventWith(delivery, "delivery", delivery))
		must(t, errors.Join(err, <-responded))
		if reply.Event.Extensions()[signing.Attribute] == nil {
			t.Errorf("%s: the reply has no signature: %v", delivery, reply.Event)
		}
	}
}
