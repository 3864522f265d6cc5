package client

import (
	"context"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/subject"
)

// Subscription yields the events on a subject. It is safe for concurrent use.
type Subscription struct {
	client *Client
	inbox  *inbox.Subscription
}

// Subscribe subscribes to pattern, which may hold the wildcards * and >. It
// returns once every reachable node knows the subscription; ctx bounds only
// that wait. After a lost connection the client subscribes again by itself.
func (c *Client) Subscribe(ctx context.Context, pattern string, options ...SubscribeOption) (*Subscription, error) {
	if err := subject.CheckPattern(pattern); err != nil {
		return nil, err
	}
	o := subscribeOptions{Options: inbox.Options{Request: api.SubRequest{Subject: pattern}, BufferBytes: inbox.DefaultBufferBytes}}
	if err := o.apply(options); err != nil {
		return nil, err
	}
	opened, err := inbox.Open(ctx, c.conn, o.Options)
	if err != nil {
		return nil, err
	}
	s := &Subscription{client: c, inbox: opened}
	if o.Durable {
		c.hold(s)
		opened.WhenClosed(func() { c.release(s) })
	}
	return s, nil
}

// Next waits for the next event. Its error is that of ctx, or wraps [ErrClosed].
//
// A durable subscription yields no event twice, even across a reconnect, and none
// whose validity has run out. If it is removed, the error also wraps [ErrNotFound].
func (s *Subscription) Next(ctx context.Context) (*Message, error) {
	d, err := s.inbox.Next(ctx)
	if err != nil {
		return nil, err
	}
	return s.client.newMessage(d), nil
}

// Flush returns once every acknowledgement so far is on the node's disk, also
// those of [WithProcessed]. It waits out a lost connection.
func (s *Subscription) Flush(ctx context.Context) error { return s.inbox.Flush(ctx) }

// Backlog counts the events that were known to wait for a durable subscription
// when it last became ready.
func (s *Subscription) Backlog() uint64 { return s.inbox.Backlog() }

// Dropped counts the events that arrived while the buffer was full.
func (s *Subscription) Dropped() uint64 { return s.inbox.Dropped() }

// Close ends the subscription, and discards the events in its buffer.
//
// A durable one stays on its node, with the events that were not acknowledged.
// Close waits up to ten seconds for the node to confirm those that were, and
// fails if it does not.
func (s *Subscription) Close() error {
	defer s.client.release(s)
	return s.inbox.Close()
}
