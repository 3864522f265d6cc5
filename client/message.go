package client

import (
	"context"
	"fmt"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/inbox"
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
	// Receipt is empty unless the subscription is durable. It is the same each
	// time that this event is handed to that subscription, and never comes with
	// another: see [WithProcessed].
	Receipt string

	client   *Client
	delivery inbox.Delivery
}

func (c *Client) newMessage(d inbox.Delivery) *Message {
	r := natsevent.Decode(d.Msg, time.Now())
	return &Message{Subject: r.Subject, Node: r.Node, Event: r.Event, Malformed: r.Malformed, Receipt: d.Receipt, client: c, delivery: d}
}

// Ack ends the node's duty to keep the event, and returns once that is on the
// node's disk. It waits out a lost connection. If ctx ends first, the
// acknowledgement is still sent. Without a durable subscription Ack does nothing.
func (m *Message) Ack(ctx context.Context) error { return m.delivery.Ack(ctx) }

// AckAsync is [Message.Ack] without the wait, which [Subscription.Flush] and
// [Subscription.Close] make up for. Acknowledgements are sent in batches.
func (m *Message) AckAsync() { m.delivery.AckAsync() }

// Respond publishes e as the reply to a request. The error wraps
// [nats.ErrMsgNoReply] if the publisher waits for none. A reply to an inbox
// cannot be guaranteed, and one that asks for it is [ErrInvalidEvent].
func (m *Message) Respond(ctx context.Context, e event.Event) error {
	if m.delivery.Reply == "" {
		return fmt.Errorf("the event on %s is no request: %w", m.Subject, nats.ErrMsgNoReply)
	}
	return m.client.Publish(ctx, m.delivery.Reply, e)
}
