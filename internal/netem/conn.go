package netem

import (
	"context"
	"net"
	"time"
)

// conn is one proxied connection. Its methods other than run and dial need link.mu.
type conn struct {
	link                 *Link
	ctx                  context.Context // ends when it carries nothing more
	cancel               context.CancelFunc
	client, target       *net.TCPConn // target is nil until it has been dialled
	toTarget, fromTarget *flow
}

func newConn(l *Link, client *net.TCPConn) *conn {
	c := &conn{link: l, client: client}
	c.ctx, c.cancel = context.WithCancel(l.ctx)
	c.toTarget, c.fromTarget = newFlow(c, l.toTarget), newFlow(c, l.fromTarget)
	l.conns[c] = struct{}{}
	return c
}

func (c *conn) run() {
	target, err := c.dial()
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	switch {
	case c.ctx.Err() != nil:
		if err == nil {
			resetSocket(target)
		}
	case err != nil:
		c.reset()
	default:
		c.target = target
		c.toTarget.start(c.client, target)
		c.fromTarget.start(target, c.client)
	}
}

// dial waits out any stall, so that the target hears nothing during one.
func (c *conn) dial() (*net.TCPConn, error) {
	for {
		c.link.mu.Lock()
		stalled, address := c.link.stalled, c.link.target
		c.link.mu.Unlock()
		if !stalled {
			target, err := new(net.Dialer).DialContext(c.ctx, "tcp", address)
			if err != nil {
				return nil, err
			}
			return target.(*net.TCPConn), nil
		}
		if !c.toTarget.deliverable.wait(c.ctx, time.Time{}) {
			return nil, c.ctx.Err()
		}
	}
}

// silence drops what the connection holds and stops it, leaving its sockets open.
func (c *conn) silence() {
	c.cancel()
	for _, f := range []*flow{c.toTarget, c.fromTarget} {
		f.lane.discard(f)
		f.travelling = nil
	}
}

func (c *conn) close() {
	c.silence()
	delete(c.link.conns, c)
	_ = c.client.Close()
	_ = c.target.Close()
}

func (c *conn) reset() {
	c.silence()
	delete(c.link.conns, c)
	resetSocket(c.client)
	if c.target != nil {
		resetSocket(c.target)
	}
}

func resetSocket(socket *net.TCPConn) {
	_ = socket.SetLinger(0)
	_ = socket.Close()
}
