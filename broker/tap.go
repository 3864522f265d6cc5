package broker

import (
	"cmp"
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

// tap is our leaf connection to one account of the embedded server. Through it we
// see every message and subscription of that account's clients, and deliver to them.
type tap struct {
	conn net.Conn // nil while there is none
	out  []byte
	// pings await their PONG, in order.
	pings []func(error)
	// spare belongs to flushTaps.
	spare []byte
}

var errNoTap = errors.New("the node has lost its embedded NATS server")

func (c *core) startTapsOf(rooms []*room) error {
	for _, r := range rooms {
		conn, err := c.attachTap(r)
		if err != nil {
			return err
		}
		c.running.Go(func() { c.runTap(r, conn) })
	}
	return c.syncTapsOf(rooms)
}

func (c *core) attachTap(r *room) (net.Conn, error) {
	conn, err := c.server.dialTap(r.account)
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
	r.tap.conn = conn
	// The server lists its subscriptions before it answers.
	c.pingTap(r, func(err error) {
		if err == nil {
			c.endOrphans(r)
		}
	})
	return conn, nil
}

func (c *core) runTap(r *room, conn net.Conn) {
	for {
		err := c.readAll(leaf.NewReader(conn, api.MaxEventBytes+tapSlack), func(op *leaf.Op) (int, error) { return c.handleTap(r, op) })
		c.enter()
		for _, answered := range r.tap.pings {
			answered(errNoTap)
		}
		r.tap.conn, r.tap.out, r.tap.pings = nil, nil, nil
		c.forgetPlainInterest(r)
		c.leave()
		for _ = conn.Close(); err != nil; conn, err = c.attachTap(r) {
			if c.staysClosed(r) {
				return
			}
			select {
			case <-c.stop:
				return
			case <-time.After(100 * time.Millisecond):
				c.log.Error("events may have been missed", "error", fmt.Errorf("%w: %w", errNoTap, err))
			}
		}
	}
}

func (c *core) handleTap(r *room, op *leaf.Op) (events int, err error) {
	switch op.Kind {
	case leaf.Msg:
		c.take(r, op)
		return 1, nil
	case leaf.Sub:
		c.addInterest(r, interestKey{string(op.Subject), string(op.Queue)}, op.Members)
	case leaf.Unsub:
		c.removeInterest(r, interestKey{string(op.Subject), string(op.Queue)})
	case leaf.Ping:
		r.tap.out = append(c.outOf(r), leaf.PongLine...)
	case leaf.Pong:
		if len(r.tap.pings) > 0 {
			answered := r.tap.pings[0]
			r.tap.pings = r.tap.pings[1:]
			answered(nil)
		}
	case leaf.Err:
		return 0, fmt.Errorf("it says %s", op.Text)
	}
	return 0, nil
}

// outOf returns a tap's buffer for appending, and sees to it that it is written.
func (c *core) outOf(r *room) []byte {
	if len(r.tap.out) == 0 {
		c.unwritten = append(c.unwritten, &r.tap)
	}
	return r.tap.out
}

// pingTap calls answered in a later turn, when each side has read all that the other had written.
func (c *core) pingTap(r *room, answered func(error)) {
	if r.tap.conn == nil {
		answered(errNoTap)
		return
	}
	r.tap.pings = append(r.tap.pings, answered)
	r.tap.out = append(c.outOf(r), leaf.PingLine...)
}

func (c *core) syncTaps() error {
	c.enter()
	rooms := c.rooms
	c.leave()
	return c.syncTapsOf(rooms)
}

func (c *core) syncTapsOf(rooms []*room) (err error) {
	answers := make(chan error, len(rooms))
	c.enter()
	for _, r := range rooms {
		c.pingTap(r, func(err error) { answers <- err })
	}
	c.leave()
	timeout := time.After(tapTimeout)
	for range rooms {
		select {
		case answer := <-answers:
			err = cmp.Or(err, answer)
		case <-timeout:
			return errNoTap
		}
	}
	return err
}

// write hands a message to the server at the end of this turn.
func (c *core) write(r *room, m leaf.Message) drop.Reason {
	if r.user != nil {
		m.Header = withoutServerTrace(m.Header)
	}
	line := len(m.Subject) + len(m.Reply)
	for _, queue := range m.Queues {
		line += len(queue) + 1
	}
	switch {
	case len(m.Header)+len(m.Body) > api.MaxEventBytes || line > leaf.MaxLineBytes:
		return drop.Oversized // the server would hang up
	case r.tap.conn == nil:
		return drop.Shutdown
	case len(r.tap.out) > maxTapBytes:
		return drop.Shed
	}
	r.tap.out = leaf.AppendMsg(c.outOf(r), m)
	return drop.None
}

// flushTaps blocks while the server is busy. That holds up the reader of a
// link, whose acknowledgements then slow the sender.
func (c *core) flushTaps() {
	c.writing.Lock()
	defer c.writing.Unlock()
	var few [4]tapWrite
	writes := few[:0]
	c.mu.Lock()
	for _, t := range c.unwritten {
		if len(t.out) > 0 {
			writes = append(writes, tapWrite{t, t.conn, t.out})
			t.out, t.spare = t.spare[:0], nil
		}
	}
	c.unwritten = c.unwritten[:0]
	c.mu.Unlock()
	for _, w := range writes {
		if _, err := w.conn.Write(w.out); err != nil {
			_ = w.conn.Close() // its reader reports the loss
		}
		if cap(w.out) <= keepTapBytes {
			w.tap.spare = w.out
		}
	}
}

type tapWrite struct {
	tap  *tap
	conn net.Conn
	out  []byte
}
