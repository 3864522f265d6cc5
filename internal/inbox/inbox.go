// Package inbox is a client's end of a subscription that is made through its
// node's API. It subscribes again after a reconnect, and sees to a durable one's acknowledgements.
package inbox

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
)

const (
	resubscribePause = 250 * time.Millisecond
	// DefaultBufferBytes is for Options.BufferBytes.
	DefaultBufferBytes = 64 << 20
	// maxBufferEvents bounds the memory of small events, which is mostly not their bytes.
	maxBufferEvents = 1 << 18
)

// The errors that package client exports.
var (
	ErrClosed   = errors.New("the subscription is closed")
	ErrNotFound = errors.New("no such subscription")
)

// Options say what to subscribe to. Open fills in the inboxes of the Request. The functions may be nil.
type Options struct {
	Request api.SubRequest
	Durable bool
	// BufferBytes bounds what waits for Next, unless it is Durable.
	BufferBytes  int
	Resubscribed func()
	Advised      func(api.Verdict)
}

// Subscription is safe for concurrent use.
type Subscription struct {
	conn    *nodeconn.Conn
	options Options
	inbox   *nats.Subscription // holds the buffer
	advice  *nats.Subscription // nil without Advised
	next    chan Delivery
	dropped atomic.Uint64 // the last count of inbox, which forgets it on closing

	durable  *attachment // nil unless it is; it then takes the place of next
	detached func() error

	life context.Context // its cause is the error of Next
	end  context.CancelCauseFunc
}

// Open returns once every reachable node knows the subscription; ctx bounds only that wait.
func Open(ctx context.Context, conn *nodeconn.Conn, options Options) (*Subscription, error) {
	nc := conn.NATS
	options.Request.Deliver = nc.NewInbox()
	s := &Subscription{conn: conn, next: make(chan Delivery), options: options}
	s.life, s.end = context.WithCancelCause(context.Background())
	if options.Durable {
		s.durable = newAttachment(conn, s.end)
		s.durable.ledger.adopt(options.Request.Processed)
	}

	// Listen first, so that no reconnect falls between the request and the watcher.
	changes := nc.StatusChanged(nats.CONNECTED, nats.CLOSED)
	if err := s.open(ctx); err != nil {
		nc.RemoveStatusListener(changes)
		_ = s.close(err) // nothing has been acknowledged
		return nil, fmt.Errorf("subscribe to %s: %w", options.Request.Subject, err)
	}
	if s.durable != nil {
		s.durable.startAcks()
		s.detached = sync.OnceValue(func() error { return s.durable.detach(s.inbox, context.Cause(s.life)) })
	}
	go func() {
		defer nc.RemoveStatusListener(changes)
		_ = s.close(s.watch(changes)) // Close returns the same
	}()
	return s, nil
}

func (s *Subscription) open(ctx context.Context) (err error) {
	receive, events, bytes := s.receive, maxBufferEvents, s.options.BufferBytes
	if s.durable != nil {
		receive, events, bytes = s.durable.receive, -1, -1 // the node's window bounds it
	}
	if s.inbox, err = s.conn.NATS.Subscribe(s.options.Request.Deliver, receive); err != nil {
		return err
	}
	if err := s.inbox.SetPendingLimits(events, bytes); err != nil {
		return err
	}
	if s.options.Advised != nil {
		nc := s.conn.NATS
		s.options.Request.Advise = nc.NewInbox()
		if s.advice, err = nc.Subscribe(s.options.Request.Advise, s.advise); err != nil {
			return err
		}
	}
	return s.request(ctx)
}

func (s *Subscription) receive(msg *nats.Msg) {
	select {
	case s.next <- Delivery{Msg: msg, Reply: msg.Reply, Expires: expiryOf(msg)}:
	case <-s.life.Done():
	}
}

func (s *Subscription) advise(msg *nats.Msg) {
	var v api.Verdict
	if json.Unmarshal(msg.Data, &v) == nil {
		s.options.Advised(v)
	}
}

func (s *Subscription) request(ctx context.Context) error {
	if s.durable != nil {
		return s.durable.attach(ctx, s.options.Request)
	}
	_, err := nodeconn.Call[api.SubReply](ctx, s.conn, api.SubjectSub, s.options.Request)
	return err
}

// watch subscribes again after each reconnect, and returns why the subscription ends.
func (s *Subscription) watch(changes <-chan nats.Status) error {
	var retry <-chan time.Time
	for !s.conn.NATS.IsClosed() {
		select {
		case <-s.life.Done():
			return ErrClosed
		case <-changes:
		case <-retry:
		}
		switch err := s.request(s.life); {
		case err == nil:
			retry = nil
			if s.options.Resubscribed != nil {
				s.options.Resubscribed()
			}
		case isFinal(err):
			return fmt.Errorf("%w: the node refused it after a reconnect: %w", ErrClosed, err)
		default:
			retry = time.After(resubscribePause)
		}
	}
	if err := s.conn.NATS.LastError(); errors.Is(err, nats.ErrNoServers) || errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("%w: %w: %w", ErrClosed, nodeconn.ErrLost, err)
	}
	return ErrClosed
}

// isFinal reports whether the node would refuse the same request again.
func isFinal(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return ok && refusal.Code != api.CodeUnavailable && refusal.Code != api.CodeLimit && refusal.Code != api.CodeFull
}

// Deliver is the inbox, by which the node knows the subscription.
func (s *Subscription) Deliver() string { return s.options.Request.Deliver }

// Next waits for the next event. Its error is that of ctx, or wraps ErrClosed.
func (s *Subscription) Next(ctx context.Context) (Delivery, error) {
	if err := cmp.Or(context.Cause(s.life), ctx.Err()); err != nil {
		return Delivery{}, err
	}
	if s.durable != nil {
		return s.durable.next(ctx, s.life)
	}
	select {
	case d := <-s.next:
		return d, nil
	case <-s.life.Done():
		return Delivery{}, context.Cause(s.life)
	case <-ctx.Done():
		return Delivery{}, ctx.Err()
	}
}

// Drain closes a subscription that is not durable, once Next has yielded all that has arrived by now.
func (s *Subscription) Drain() {
	if end := func() { s.end(ErrClosed) }; s.conn.NATS.Barrier(end) != nil {
		end()
	}
}

// WhenClosed calls f, on a goroutine of its own, once the subscription has ended and its acknowledgements are settled.
func (s *Subscription) WhenClosed(f func()) {
	context.AfterFunc(s.life, func() {
		_ = s.Close() // whoever closed it has the error
		f()
	})
}

// Flush returns once every acknowledgement so far is on the node's disk. It waits out a lost connection.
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

// Close discards the buffer, and waits up to ten seconds for the node to confirm the acknowledgements.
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

// notFound keeps the node's words, and matches ErrNotFound.
type notFound struct{ error }

func (e notFound) Unwrap() []error { return []error{e.error, ErrNotFound} }

// MarkNotFound makes a node's not-found refusal match ErrNotFound.
func MarkNotFound(err error) error {
	if refusal, ok := errors.AsType[*api.Error](err); ok && refusal.Code == api.CodeNotFound {
		return notFound{err}
	}
	return err
}
