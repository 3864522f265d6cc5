// Package client publishes and subscribes to CloudEvents through a weir node.
//
// An event asks for quality of service with extension attributes, such as
// priority and validity: see [github.com/weir-mesh/weir/qos.Offer]. A
// subscription says what it needs with [WithRequirement], and [Client.Why]
// explains whatever is held back.
//
// An event is guaranteed if its delivery attribute, or else its topic on the
// node, is at-least-once or exactly-once. The node stores it, and keeps it for
// each durable subscription: one with [WithName] that requires such a delivery.
// Its consumer acknowledges every event with [Message.Ack].
//
// An event whose confidentiality attribute, or else whose topic, names a group
// can be read only on that group's nodes. [Client.SignWith] signs events, for
// subscriptions that require it.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/signing"
)

// The errors that a caller may want to tell apart, with [errors.Is].
var (
	// ErrInvalidEvent means that an event or its subject was refused before it
	// was sent. The error also wraps qos.ErrMalformed or qos.ErrUnsupported, if
	// a QoS attribute could not be read or enforced. An event is also refused if
	// the node is not in its group, or the user may not publish on its subject.
	ErrInvalidEvent = natsevent.ErrInvalid
	// ErrConnectionLost means that the connection to the node is down, or went
	// down before the node had answered.
	ErrConnectionLost = nodeconn.ErrLost
	// ErrClosed means that the subscription, or its client, has been closed.
	ErrClosed = inbox.ErrClosed
	// ErrStoreFull means that the node refused a guaranteed event, as its store
	// or its disk is full.
	ErrStoreFull = nodeconn.ErrFull
	// ErrNotFound means that no subscription has the name, or that a durable one
	// has been removed or has expired.
	ErrNotFound = inbox.ErrNotFound
)

// Client is a connection to one node. It is safe for concurrent use.
type Client struct {
	conn     *nodeconn.Conn
	failures failures
	key      atomic.Pointer[signing.PrivateKey]

	mu       sync.Mutex
	durables map[*Subscription]struct{}
}

// Connect connects to the node at url, or at nats://127.0.0.1:4222 if url is
// empty. Unless the options say otherwise, the client reconnects for ever, and
// keeps no events meanwhile.
func Connect(url string, options ...nats.Option) (*Client, error) {
	conn, err := nodeconn.Dial(url, options...)
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, durables: map[*Subscription]struct{}{}}, nil
}

// SignWith has the client sign every event from now on, also its requests and
// replies, with the private key in a file that `weir keys publisher` wrote. A
// subscription checks it with [github.com/weir-mesh/weir/qos.Requirement.SignedBy].
//
// A signature ends with the event's validity or expirytime. With neither, it ends
// after 10 minutes, or 30 days if the event is guaranteed.
func (c *Client) SignWith(keyFile string) error {
	key, err := signing.LoadPrivateKey(keyFile)
	if err == nil {
		c.key.Store(key)
	}
	return err
}

// Publish sends e on subject, in binary mode, with the trace context of ctx
// unless e has a traceparent of its own. It does not wait for the node's answer:
// use [Client.Flush] to learn that the node has taken the event, or stored it if
// it is guaranteed.
//
// The first call on a connection asks the node which topics it guarantees. A
// guaranteed event waits while 1,024 others, or 4 MiB, are not yet stored.
func (c *Client) Publish(ctx context.Context, subject string, e event.Event) error {
	msg, session, err := c.prepare(ctx, subject, e)
	if err != nil {
		return err
	}
	guaranteed := session.Guarantees(msg)
	if err := nodeconn.Sign(c.key.Load(), msg, guaranteed); err != nil {
		return err
	}
	if guaranteed {
		return c.conn.Store(ctx, session, msg, c.failures.note)
	}
	return c.conn.Publish(session, msg)
}

func (c *Client) prepare(ctx context.Context, subject string, e event.Event) (*nats.Msg, *nodeconn.Session, error) {
	if err := ctx.Err(); err != nil {
		return nil, nil, err
	}
	msg, err := natsevent.Encode(ctx, subject, e, nil)
	if err != nil {
		return nil, nil, err
	}
	session, err := c.conn.Session(ctx)
	if err != nil {
		return nil, nil, err
	}
	if err := session.Admit(msg); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrInvalidEvent, err)
	}
	return msg, session, nil
}

// Flush returns nil once the node has taken every event published so far, and
// stored the guaranteed ones. If it refused some of those, the error counts them
// and wraps the first refusal, such as [ErrStoreFull]; later ones may be stored.
// If it refused others, the error has the reason for one of them.
//
// If the connection was lost since one of them was published, it returns
// [ErrConnectionLost]. Each failure is reported once: any event since the last
// such error or success may be missing, and the next Flush accounts only for
// later ones. To learn the fate of each event, use [Client.Store].
func (c *Client) Flush(ctx context.Context) error {
	_, err := c.conn.Flush(ctx, api.FlushRequest{})
	if err != nil && !errors.Is(err, ErrConnectionLost) && !errors.Is(err, nodeconn.ErrRefused) {
		return err
	}
	if settleErr := c.conn.Settle(ctx); settleErr != nil {
		return cmp.Or(err, settleErr)
	}
	if failed := c.failures.report(); failed != nil {
		return errors.Join(failed, err)
	}
	if err == nil {
		_, _ = c.conn.Session(ctx) // spares the next Publish the wait, and else that one asks again
	}
	return err
}

// Close ends the connection and its subscriptions, as [Subscription.Close]
// does. It does not wait for the node to take events: call [Client.Flush] first.
func (c *Client) Close() error {
	c.mu.Lock()
	durables := slices.Collect(maps.Keys(c.durables))
	c.mu.Unlock()
	errs := make([]error, len(durables))
	var closing sync.WaitGroup
	for i, s := range durables {
		closing.Go(func() { errs[i] = s.Close() })
	}
	closing.Wait()
	c.conn.NATS.Close()
	return errors.Join(errs...)
}

// hold makes Close wait for a durable subscription, until release is called.
func (c *Client) hold(s *Subscription) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.durables[s] = struct{}{}
}

func (c *Client) release(s *Subscription) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.durables, s)
}
