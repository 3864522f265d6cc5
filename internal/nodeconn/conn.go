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

	mu        sync.Mutex // orders each publish before or after the start of a Flush
	unflushed backlog
}

// backlog stands for the events that no Flush has accounted for.
type backlog struct {
	exists     bool
	reconnects uint64 // the connection's count when the first was published
}

// Publish hands an event with no guarantee to the connection, which sends it without delay.
func (c *Conn) Publish(msg *nats.Msg) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	unflushed := c.unflushed
	if !unflushed.exists {
		unflushed = backlog{exists: true, reconnects: c.NATS.Stats().Reconnects}
	}
	if err := c.NATS.PublishMsg(msg); err != nil {
		return asLost(err)
	}
	c.unflushed = unflushed
	return nil
}

// Flush succeeds only if the node has taken every event since the last Flush
// that succeeded or returned ErrLost.
func (c *Conn) Flush(ctx context.Context, request api.FlushRequest) (api.FlushReply, error) {
	select {
	case c.flushing <- struct{}{}:
		defer func() { <-c.flushing }()
	case <-ctx.Done():
		return api.FlushReply{}, ctx.Err()
	}
	c.mu.Lock()
	covered := c.unflushed
	c.unflushed = backlog{}
	c.mu.Unlock()

	reply, err := Call[api.FlushReply](ctx, c, api.SubjectFlush, request)
	switch {
	case !covered.exists:
	case errors.Is(err, ErrLost), c.NATS.Stats().Reconnects != covered.reconnects:
		return api.FlushReply{}, fmt.Errorf("%w before it confirmed the latest events; publish them again", ErrLost)
	case err != nil:
		c.mu.Lock()
		c.unflushed = covered
		c.mu.Unlock()
	}
	return reply, err
}

// Call is api.Call, but ends with ErrLost as soon as the connection is lost.
func Call[Reply any](ctx context.Context, c *Conn, subject string, request any) (Reply, error) {
	return whileConnected(ctx, c, func(ctx context.Context) (Reply, error) {
		return api.Call[Reply](ctx, c.NATS, subject, request)
	})
}

// Request sends msg and waits for its reply, or until the connection is lost.
func (c *Conn) Request(ctx context.Context, msg *nats.Msg) (*nats.Msg, error) {
	return whileConnected(ctx, c, func(ctx context.Context) (*nats.Msg, error) {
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
