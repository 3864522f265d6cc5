// Package client publishes and subscribes to CloudEvents through a weir node.
//
// An event asks for quality of service with extension attributes, such as
// priority and validity: see [github.com/weir-mesh/weir/qos.Offer]. A
// subscription says what it needs with [WithRequirement], and [Client.Why]
// explains whatever is held back.
package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// The errors that a caller may want to tell apart, with [errors.Is].
var (
	// ErrInvalidEvent means that an event or its subject was refused before it
	// was sent. The error also wraps qos.ErrMalformed or qos.ErrUnsupported, if
	// a QoS attribute was the cause.
	ErrInvalidEvent = natsevent.ErrInvalid
	// ErrConnectionLost means that the connection to the node is down, or went
	// down before the node had answered.
	ErrConnectionLost = nodeconn.ErrLost
	// ErrClosed means that the subscription, or its client, has been closed.
	ErrClosed = errors.New("the subscription is closed")
)

// Client is a connection to one node. It is safe for concurrent use.
type Client struct {
	conn *nodeconn.Conn
}

// Connect connects to the node at url, or at nats://127.0.0.1:4222 if url is
// empty. Unless the options say otherwise, the client reconnects for ever, and
// keeps no events meanwhile.
func Connect(url string, options ...nats.Option) (*Client, error) {
	conn, err := nodeconn.Dial(url, options...)
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn}, nil
}

// Publish sends e on subject, in binary mode, with the trace context of ctx
// unless e has a traceparent of its own. It does not wait for the node: use
// [Client.Flush] to learn that the node has taken the event.
func (c *Client) Publish(ctx context.Context, subject string, e event.Event) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	msg, err := natsevent.Encode(ctx, subject, e, nil)
	if err != nil {
		return err
	}
	return c.conn.Publish(msg)
}

// Flush returns nil once the node has taken every event published so far.
//
// If the connection was lost since one of them was published, it returns
// [ErrConnectionLost], once: any event since the last such error or success
// may be missing, and the next Flush accounts only for later ones.
func (c *Client) Flush(ctx context.Context) error {
	_, err := c.conn.Flush(ctx, api.FlushRequest{})
	return err
}

// Request publishes e and returns the first reply. The error wraps
// [nats.ErrNoResponders] if nobody in the mesh subscribes to subject.
func (c *Client) Request(ctx context.Context, subject string, e event.Event) (*Message, error) {
	msg, err := natsevent.Encode(ctx, subject, e, nil)
	if err != nil {
		return nil, err
	}
	reply, err := c.conn.Request(ctx, msg)
	if err != nil {
		return nil, fmt.Errorf("request on %s: %w", subject, err)
	}
	if len(reply.Header) == 0 {
		if refusal := api.Refusal(reply.Data); refusal != nil {
			return nil, fmt.Errorf("request on %s: %w", subject, refusal)
		}
	}
	return c.newMessage(reply), nil
}

// Close ends the connection and its subscriptions. It does not wait for the
// node to take events: call [Client.Flush] first.
func (c *Client) Close() error {
	c.conn.NATS.Close()
	return nil
}
