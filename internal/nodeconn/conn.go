package nodeconn

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
)

// ErrLost is wrapped by the error of whatever a lost connection cut short.
var ErrLost = errors.New("the connection to the node was lost")

// Conn is safe for concurrent use.
type Conn struct {
	NATS *nats.Conn

	flushing chan struct{} // held by the one Flush that runs

	session atomic.Pointer[Session]
	asking  chan struct{} // held while the node is asked for the next session
	flights flights

	// refusals is the node's latest count of this user's.
	refusals atomic.Uint64

	mu        sync.Mutex // orders each publish before or after the start of a Flush
	unflushed *backlog   // nil if there is none
}

// Publish hands an event with no guarantee to the connection of s and no later
// one, which sends it without delay.
func (c *Conn) Publish(s *Session, msg *nats.Msg) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	unflushed := c.unflushed
	if unflushed == nil {
		unflushed = &backlog{epoch: s.epoch, refusals: c.refusals.Load(), lastError: c.NATS.LastError(), streams: map[stream]struct{}{}}
	}
	if err := c.send(s, msg); err != nil {
		return err
	}
	unflushed.add(streamOf(msg))
	c.unflushed = unflushed
	return nil
}

func (c *Conn) send(s *Session, msg *nats.Msg) error {
	if c.Epoch() != s.epoch {
		return ErrLost
	}
	err := c.NATS.PublishMsg(msg)
	if errors.Is(err, nats.ErrMaxPayload) {
		return fmt.Errorf("%w: it is too large: this node takes %d bytes of data and headers; send it in parts, or raise the node's limit",
			ErrRefused, c.NATS.MaxPayload())
	}
	return asLost(err)
}

// Flush succeeds only if the node has taken every event since the last Flush
// that succeeded, or returned ErrLost or ErrRefused.
func (c *Conn) Flush(ctx context.Context, request api.FlushRequest) (api.FlushReply, error) {
	select {
	case c.flushing <- struct{}{}:
		defer func() { <-c.flushing }()
	case <-ctx.Done():
		return api.FlushReply{}, ctx.Err()
	}
	c.mu.Lock()
	covered := c.unflushed
	c.unflushed = nil
	c.mu.Unlock()

	reply, err := Call[api.FlushReply](ctx, c, api.SubjectFlush, request)
	if err == nil {
		if c.refusals.Store(reply.Refusals); covered != nil {
			err = c.refusalOf(ctx, covered, reply.Refusals)
		}
	}
	switch {
	case covered == nil:
	case errors.Is(err, ErrLost), c.Epoch() != covered.epoch:
		return api.FlushReply{}, fmt.Errorf("%w before it confirmed the latest events; publish them again", ErrLost)
	case err != nil && !errors.Is(err, ErrRefused):
		c.restore(covered)
	}
	return reply, err
}

// restore leaves to the next Flush what one could not account for.
func (c *Conn) restore(earlier *backlog) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unflushed != nil {
		for s := range c.unflushed.streams {
			earlier.add(s)
		}
	}
	c.unflushed = earlier
}

// Call is api.Call, but ends with ErrLost as soon as the connection is lost.
func Call[Reply any](ctx context.Context, c *Conn, subject string, request any) (Reply, error) {
	return whileConnected(ctx, c, func(ctx context.Context) (Reply, error) {
		return api.Call[Reply](ctx, c.NATS, subject, request)
	})
}

// Request sends msg on the connection of s and waits for its reply, or until that connection is lost.
func (c *Conn) Request(ctx context.Context, s *Session, msg *nats.Msg) (*nats.Msg, error) {
	return whileConnected(ctx, c, func(ctx context.Context) (*nats.Msg, error) {
		if c.Epoch() != s.epoch {
			return nil, ErrLost
		}
		return c.NATS.RequestMsgWithContext(ctx, msg)
	})
}

// AwaitReply has send name an inbox, and waits for a message on it, or until the connection is lost.
func (c *Conn) AwaitReply(ctx context.Context, send func(ctx context.Context, inbox string) error) (*nats.Msg, error) {
	return whileConnected(ctx, c, func(ctx context.Context) (*nats.Msg, error) {
		inbox, err := c.NATS.SubscribeSync(c.NATS.NewInbox())
		if err != nil {
			return nil, err
		}
		defer func() { _ = inbox.Unsubscribe() }() // fails only if the connection is closed
		if err := send(ctx, inbox.Subject); err != nil {
			return nil, err
		}
		return inbox.NextMsgWithContext(ctx)
	})
}

func whileConnected[T any](ctx context.Context, c *Conn, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	down := c.NATS.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED, nats.CLOSED)
	defer c.NATS.RemoveStatusListener(down)
	go func() {
		if _, ok := <-down; ok {
			cancel(ErrLost)
		}
	}()

	result, err := call(ctx)
	if err != nil && errors.Is(context.Cause(ctx), ErrLost) {
		return result, ErrLost
	}
	return result, asLost(err)
}

// asLost gives one name to nats.go's ways of saying that there is no connection.
func asLost(err error) error {
	var broken *net.OpError
	if errors.Is(err, nats.ErrReconnectBufExceeded) || errors.Is(err, nats.ErrDisconnected) || errors.As(err, &broken) {
		return ErrLost
	}
	if errors.Is(err, nats.ErrConnectionClosed) {
		return fmt.Errorf("%w: %w", ErrLost, nats.ErrConnectionClosed)
	}
	return err
}
