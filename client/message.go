package client

import (
	"context"
	"fmt"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/natsevent"
)

// Message is an event as it was received.
type Message struct {
	// Subject is the NATS subject that it was published on.
	Subject string
	// Node is the name of the publisher's node. A reply may lack it.
	Node string
	// Event is always valid and has a time. A message that is no CloudEvent has
	// the source //NODE/SUBJECT, the type weir.message, and its body as data.
	// Trace context is in the extensions traceparent and tracestate.
	Event event.Event
	// Malformed is nil unless the message claims to be a CloudEvent and breaks
	// its rules. Event then has the whole body as data, and of the attributes in
	// headers those that could be read.
	Malformed error

	client *Client
	reply  string
}

func (c *Client) newMessage(msg *nats.Msg) *Message {
	r := natsevent.Decode(msg, time.Now())
	return &Message{Subject: r.Subject, Node: r.Node, Event: r.Event, Malformed: r.Malformed, client: c, reply: msg.Reply}
}

// Respond publishes e as the reply to a request. The error wraps
// [nats.ErrMsgNoReply] if the publisher waits for none.
func (m *Message) Respond(ctx context.Context, e event.Event) error {
	if m.reply == "" {
		return fmt.Errorf("the event on %s is no request: %w", m.Subject, nats.ErrMsgNoReply)
	}
	return m.client.Publish(ctx, m.reply, e)
}
