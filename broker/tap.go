package broker

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/leaf"
)

const (
	// maxTapBytes bounds what one round of turns may write to the tap. Only a
	// large event for a great many subscriptions gets there: whoever adds to
	// the buffer waits for it to be written before taking another turn.
	maxTapBytes = 64 << 20
	// keepTapBytes is the buffer that is kept between writes.
	keepTapBytes = 1 << 20
	// tapSlack allows for the headers that the server itself may add.
	tapSlack = 64 << 10
)

// tap is our leaf connection to the embedded server. Through it we see every
// message and subscription of the node's clients, and deliver to them.
type tap struct {
	conn net.Conn // nil while there is none
	out  []byte
	// pings await their PONG, in order.
	pings []func(error)
}

var errNoTap = errors.New("the node has lost its embedded NATS server")

func (c *core) attachTap() (net.Conn, error) {
	conn, err := c.server.dialTap()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoTap, err)
	}
	c.enter()
	defer c.leave()
	select {
	case <-c.stop:
		return nil, errors.Join(errNoTap, conn.Close())
	default:
	}
	c.tap.conn = conn
	// The server lists its subscriptions before it answers.
	c.pingTap(func(err error) {
		if err == nil {
			c.endOrphans()
		}
	})
	return conn, nil
}

func (c *core) runTap(conn net.Conn) {
	for {
		err := c.readAll(leaf.NewReader(conn, api.MaxEventBytes+tapSlack), c.handleTap)
		c.enter()
		for _, answered := range c.tap.pings {
			answered(errNoTap)
		}
		c.tap = tap{}
		c.forgetPlainInterest()
		c.leave()
		for _ = conn.Close(); err != nil; conn, err = c.attachTap() {
			select {
			case <-c.stop:
				return
			case <-time.After(100 * time.Millisecond):
				c.log.Error("events may have been missed", "error", fmt.Errorf("%w: %w", errNoTap, err))
			}
		}
	}
}

func (c *core) handleTap(op *leaf.Op) (events int, err error) {
	switch op.Kind {
	case leaf.Msg:
		c.take(op)
		return 1, nil
	case leaf.Sub:
		c.addInterest(interestKey{string(op.Subject), string(op.Queue)}, op.Members)
	case leaf.Unsub:
		c.removeInterest(interestKey{string(op.Subject), string(op.Queue)})
	case leaf.Ping:
		c.tap.out = append(c.tap.out, leaf.PongLine...)
	case leaf.Pong:
		if len(c.tap.pings) > 0 {
			answered := c.tap.pings[0]
			c.tap.pings = c.tap.pings[1:]
			answered(nil)
		}
	case leaf.Err:
		return 0, fmt.Errorf("it says %s", op.Text)
	}
	return 0, nil
}

// pingTap calls answered in a later turn, when each side has read all that the other had written.
func (c *core) pingTap(answered func(error)) {
	if c.tap.conn == nil {
		answered(errNoTap)
		return
	}
	c.tap.pings = append(c.tap.pings, answered)
	c.tap.out = append(c.tap.out, leaf.PingLine...)
}

func (c *core) syncTap() error {
	answer := make(chan error, 1)
	c.enter()
	c.pingTap(func(err error) { answer <- err })
	c.leave()
	select {
	case err := <-answer:
		return err
	case <-time.After(tapTimeout):
		return errNoTap
	}
}

// write hands a message to the server at the end of this turn.
func (c *core) write(m leaf.Message) drop.Reason {
	line := len(m.Subject) + len(m.Reply)
	for _, queue := range m.Queues {
		line += len(queue) + 1
	}
	switch {
	case len(m.Header)+len(m.Body) > api.MaxEventBytes || line > leaf.MaxLineBytes:
		return drop.Oversized // the server would hang up
	case c.tap.conn == nil:
		return drop.Shutdown
	case len(c.tap.out) > maxTapBytes:
		return drop.Shed
	}
	c.tap.out = leaf.AppendMsg(c.tap.out, m)
	return drop.None
}

// flushTap blocks while the server is busy. That holds up the reader of a
// link, whose acknowledgements then slow the sender.
func (c *core) flushTap() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	conn, out := c.tap.conn, c.tap.out
	c.tap.out, c.spare = c.spare[:0], nil
	c.mu.Unlock()
	if conn != nil && len(out) > 0 {
		if _, err := conn.Write(out); err != nil {
			_ = conn.Close() // its reader reports the loss
		}
	}
	if cap(out) <= keepTapBytes {
		c.spare = out
	}
}
