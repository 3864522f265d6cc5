package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// Request publishes e and returns the first reply. The error wraps
// [nats.ErrNoResponders] if nobody in the mesh subscribes to subject.
//
// A guaranteed event is stored first, with an inbox as its replyto attribute.
// Its responder may be away, so only ctx or a lost connection ends the wait. The
// reply itself has no guarantee.
func (c *Client) Request(ctx context.Context, subject string, e event.Event) (*Message, error) {
	msg, session, err := c.prepare(ctx, subject, e)
	if err != nil {
		return nil, err
	}
	var reply *nats.Msg
	if session.Guarantees(msg) {
		reply, err = c.requestStored(ctx, session, msg)
	} else if err = nodeconn.Sign(c.key.Load(), msg, false); err == nil {
		reply, err = c.conn.Request(ctx, session, msg)
	}
	if err != nil {
		return nil, fmt.Errorf("request on %s: %w", subject, err)
	}
	if len(reply.Header) == 0 {
		if refusal := api.Refusal(reply.Data); refusal != nil {
			return nil, fmt.Errorf("request on %s: %w", subject, refusal)
		}
	}
	return c.newMessage(inbox.Delivery{Msg: reply, Reply: reply.Reply}), nil
}

func (c *Client) requestStored(ctx context.Context, session *nodeconn.Session, msg *nats.Msg) (*nats.Msg, error) {
	return c.conn.AwaitReply(ctx, func(ctx context.Context, replyTo string) error {
		natsevent.ReplaceAttribute(msg, "replyto", replyTo)
		stored, err := c.signAndStore(ctx, session, msg)
		if stored.Duplicate {
			return errors.New("the node has stored this source and id before, and any answer goes to that request; give a new request a new id")
		}
		return err
	})
}
