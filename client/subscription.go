package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/subject"
)

const resubscribePause = 250 * time.Millisecond

// Subscription yields the events on a subject. It is safe for concurrent use.
type Subscription struct {
	client  *Client
	options subscribeOptions
	inbox   *nats.Subscription // holds the buffer
	advice  *nats.Subscription // nil without WithVerdicts
	next    chan *nats.Msg
	dropped atomic.Uint64 // the last count of inbox, which forgets it on closing

	durable  *attachment // nil unless it is; it then takes the place of next
	detached func() error

	life context.Context // its cause is the error of Next
	end  context.CancelCauseFunc
}

// Subscribe subscribes to pattern, which may hold the wildcards * and >. It
// returns once every reachable node knows the subscription; ctx bounds only
// that wait. After a lost connection the client subscribes again by itself.
func (c *Client) Subscribe(ctx context.Context, pattern string, options ...SubscribeOption) (*Subscription, error) {
	if err := subject.CheckPattern(pattern); err != nil {
		return nil, err
	}
	nc := c.conn.NATS
	s := &Subscription{client: c, next: make(chan *nats.Msg), options: subscribeOptions{
		request:     api.SubRequest{Subject: pattern, Deliver: nc.NewInbox()},
		bufferBytes: defaultBufferBytes,
	}}
	if err := s.options.apply(options); err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	if s.options.isDurable() {
		s.durable = newAttachment(c.conn, s.end)
		s.durable.ledger.adopt(s.options.request.Processed)
	}

	// Listen first, so that no reconnect falls between the request and the watcher.
	changes := nc.StatusChanged(nats.CONNECTED, nats.CLOSED)
	if err := s.open(ctx); err != nil {
		nc.RemoveStatusListener(changes)
		_ = s.close(err) // nothing has been acknowledged
		return nil, fmt.Errorf("subscribe to %s: %w", pattern, err)
	}
	if s.durable != nil {
		s.durable.startAcks()
		s.detached = sync.OnceValue(func() error {
			defer c.release(s)
			return s.durable.detach(s.inbox, context.Cause(s.life))
		})
		c.hold(s)
	}
	go func() {
		defer nc.RemoveStatusListener(changes)
		_ = s.close(s.watch(changes)) // Close returns the same
	}()
	return s, nil
}

func (s *Subscription) open(ctx context.Context) (err error) {
	receive, events, bytes := s.receive, maxBufferEvents, s.options.bufferBytes
	if s.durable != nil {
		receive, events, bytes = s.durable.receive, -1, -1 // the node's window bounds it
	}
	if s.inbox, err = s.client.conn.NATS.Subscribe(s.options.request.Deliver, receive); err != nil {
		return err
	}
	if err := s.inbox.SetPendingLimits(events, bytes); err != nil {
		return err
	}
	if s.options.advised != nil {
		nc := s.client.conn.NATS
		s.options.request.Advise = nc.NewInbox()
		if s.advice, err = nc.Subscribe(s.options.request.Advise, s.advise); err != nil {
			return err
		}
	}
	return s.request(ctx)
}

func (s *Subscription) receive(msg *nats.Msg) {
	select {
	case s.next <- msg:
	case <-s.life.Done():
	}
}

func (s *Subscription) advise(msg *nats.Msg) {
	var v api.Verdict
	if json.Unmarshal(msg.Data, &v) == nil {
		s.options.advised(newVerdict(v))
	}
}

func (s *Subscription) request(ctx context.Context) error {
	if s.durable != nil {
		return s.durable.attach(ctx, s.options.request)
	}
	_, err := nodeconn.Call[api.SubReply](ctx, s.client.conn, api.SubjectSub, s.options.request)
	return err
}

// watch subscribes again after each reconnect, and returns why the subscription ends.
func (s *Subscription) watch(changes <-chan nats.Status) error {
	var retry <-chan time.Time
	for !s.client.conn.NATS.IsClosed() {
		select {
		case <-s.life.Done():
			return ErrClosed
		case <-changes:
		case <-retry:
		}
		switch err := s.request(s.life); {
		case err == nil:
			retry = nil
			if s.options.resubscribed != nil {
				s.options.resubscribed()
			}
		case isFinal(err):
			return fmt.Errorf("%w: the node refused it after a reconnect: %w", ErrClosed, err)
		default:
			retry = time.After(resubscribePause)
		}
	}
	if err := s.client.conn.NATS.LastError(); errors.Is(err, nats.ErrNoServers) || errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("%w: %w: %w", ErrClosed, ErrConnectionLost, err)
	}
	return ErrClosed
}

// isFinal reports whether the node would refuse the same request again.
func isFinal(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code != api.CodeUnavailable && refusal.Code != api.CodeLimit && refusal.Code != api.CodeFull
}

// Next waits for the next event. Its error is that of ctx, or wraps [ErrClosed].
//
// A durable subscription yields no event twice, even across a reconnect, and none
// whose validity has run out. If it is removed, the error also wraps [ErrNotFound].
func (s *Subscription) Next(ctx context.Context) (*Message, error) {
	if err := cmp.Or(context.Cause(s.life), ctx.Err()); err != nil {
		return nil, err
	}
	if s.durable != nil {
		d, err := s.durable.next(ctx, s.life)
		if err != nil {
			return nil, err
		}
		return s.client.newDurableMessage(d, s.durable.ledger), nil
	}
	select {
	case msg := <-s.next:
		return s.client.newMessage(msg), nil
	case <-s.life.Done():
		return nil, context.Cause(s.life)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Flush returns once every acknowledgement so far is on the node's disk, also
// those of [WithProcessed]. It waits out a lost connection.
func (s *Subscription) Flush(ctx context.Context) error {
	if s.durable == nil {
		return nil
	}
	return s.durable.ledger.await(ctx, s.durable.ledger.lastAck())
}

// Backlog counts the events that were known to wait for a durable subscription
// when it last became ready.
func (s *Subscription) Backlog() uint64 {
	if s.durable == nil {
		return 0
	}
	s.durable.mu.Lock()
	defer s.durable.mu.Unlock()
	return s.durable.backlog
}

// Dropped counts the events that arrived while the buffer was full.
func (s *Subscription) Dropped() uint64 {
	if n, err := s.inbox.Dropped(); err == nil {
		s.dropped.Store(uint64(n))
	}
	return s.dropped.Load()
}

// Close ends the subscription, and discards the events in its buffer.
//
// A durable one stays on its node, with the events that were not acknowledged.
// Close waits up to ten seconds for the node to confirm those that were, and
// fails if it does not.
func (s *Subscription) Close() error { return s.close(ErrClosed) }

func (s *Subscription) close(cause error) error {
	if s.advice != nil {
		_ = s.advice.Unsubscribe() // fails only if it has ended already
	}
	if s.detached != nil {
		s.end(cause)
		return s.detached()
	}
	if s.inbox != nil {
		s.Dropped()
		_ = s.inbox.Unsubscribe()
	}
	s.end(cause)
	return nil
}
