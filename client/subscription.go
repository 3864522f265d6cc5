package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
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
	for _, option := range options {
		if err := option(&s.options); err != nil {
			return nil, err
		}
	}
	s.life, s.end = context.WithCancelCause(context.Background())

	// Listen first, so that no reconnect falls between the request and the watcher.
	changes := nc.StatusChanged(nats.CONNECTED, nats.CLOSED)
	if err := s.open(ctx); err != nil {
		nc.RemoveStatusListener(changes)
		s.close(err)
		return nil, fmt.Errorf("subscribe to %s: %w", pattern, err)
	}
	go func() {
		defer nc.RemoveStatusListener(changes)
		s.close(s.watch(changes))
	}()
	return s, nil
}

func (s *Subscription) open(ctx context.Context) (err error) {
	s.inbox, err = s.client.conn.NATS.Subscribe(s.options.request.Deliver, func(msg *nats.Msg) {
		select {
		case s.next <- msg:
		case <-s.life.Done():
		}
	})
	if err != nil {
		return err
	}
	if err := s.inbox.SetPendingLimits(maxBufferEvents, s.options.bufferBytes); err != nil {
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

func (s *Subscription) advise(msg *nats.Msg) {
	var v api.Verdict
	if json.Unmarshal(msg.Data, &v) == nil {
		s.options.advised(newVerdict(v))
	}
}

func (s *Subscription) request(ctx context.Context) error {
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
		var refusal *api.Error
		switch err := s.request(s.life); {
		case err == nil:
			retry = nil
			if s.options.resubscribed != nil {
				s.options.resubscribed()
			}
		case errors.As(err, &refusal) && refusal.Code != api.CodeUnavailable && refusal.Code != api.CodeLimit:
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

// Next waits for the next event. Its error is that of ctx, or wraps [ErrClosed].
func (s *Subscription) Next(ctx context.Context) (*Message, error) {
	if err := cmp.Or(context.Cause(s.life), ctx.Err()); err != nil {
		return nil, err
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

// Dropped counts the events that arrived while the buffer was full.
func (s *Subscription) Dropped() uint64 {
	if n, err := s.inbox.Dropped(); err == nil {
		s.dropped.Store(uint64(n))
	}
	return s.dropped.Load()
}

// Close ends the subscription, and discards the events in its buffer.
func (s *Subscription) Close() error {
	s.close(ErrClosed)
	return nil
}

func (s *Subscription) close(cause error) {
	if s.inbox != nil {
		s.Dropped()
		_ = s.inbox.Unsubscribe() // fails only if it has ended already
	}
	if s.advice != nil {
		_ = s.advice.Unsubscribe()
	}
	s.end(cause)
}
