package netem

import (
	"bytes"
	"errors"
	"io"
	"net"
	"time"
)

const readBytes = 32 << 10

// flow is one direction of a conn: a reader feeds the lane, and a writer
// delivers what has passed its bottleneck, each packet when it is due.
type flow struct {
	conn        *conn
	lane        *lane
	readable    signal
	deliverable signal
	travelling  []segment
	heldBytes   int // read but not yet delivered
	finished    bool
}

func newFlow(c *conn, a *lane) *flow {
	return &flow{conn: c, lane: a, readable: newSignal(), deliverable: newSignal()}
}

func (f *flow) start(from, to *net.TCPConn) {
	f.conn.link.running.Go(func() { f.read(from) })
	f.conn.link.running.Go(func() { f.write(to) })
}

func (f *flow) read(from *net.TCPConn) {
	buffer := make([]byte, readBytes)
	for {
		room := f.room()
		if room <= 0 {
			if !f.readable.wait(f.conn.ctx, time.Time{}) {
				return
			}
			continue
		}
		n, err := from.Read(buffer[:min(max(room, mtuBytes), readBytes)])
		if !f.enqueue(bytes.Clone(buffer[:n]), err) || err != nil {
			return
		}
	}
}

func (f *flow) room() int {
	f.conn.link.mu.Lock()
	defer f.conn.link.mu.Unlock()
	return min(f.lane.room(), f.windowRoom())
}

func (f *flow) windowRoom() int {
	shape := f.conn.link.shape
	return windowBytes + shape.bytesIn(shape.Delay+shape.Jitter) - (f.heldBytes - shape.bufferBytes())
}

func (f *flow) enqueue(data []byte, end error) bool {
	f.conn.link.mu.Lock()
	defer f.conn.link.mu.Unlock()
	if f.conn.ctx.Err() != nil {
		return false
	}
	f.heldBytes += len(data)
	f.lane.enqueue(segment{flow: f, data: data, end: end, at: time.Now()})
	return true
}

// launch takes a packet from the bottleneck. It needs link.mu.
func (f *flow) launch(packet segment) {
	if len(f.travelling) == 0 {
		f.deliverable.notify()
	}
	f.travelling = append(f.travelling, packet)
}

func (f *flow) write(to *net.TCPConn) {
	for {
		due, next, end := f.takeDue()
		if len(due) > 0 {
			if _, err := due.WriteTo(to); err != nil {
				// The receiver is gone. The opposite flow brings the sender that news.
				f.finish(nil)
				return
			}
		}
		if end != nil {
			if errors.Is(end, io.EOF) {
				end = to.CloseWrite()
			}
			f.finish(end)
			return
		}
		if !f.deliverable.wait(f.conn.ctx, next) {
			return
		}
	}
}

// takeDue returns the bytes to deliver now, when more will be due (zero if that
// is not known), and the flow's end if that is due too.
func (f *flow) takeDue() (due net.Buffers, next time.Time, end error) {
	f.conn.link.mu.Lock()
	defer f.conn.link.mu.Unlock()
	if f.windowRoom() <= 0 {
		f.readable.notify()
	}
	for now := time.Now(); len(f.travelling) > 0 && !f.conn.link.stalled; {
		packet := f.travelling[0]
		if packet.at.After(now) {
			return due, packet.at, end
		}
		f.travelling[0] = segment{}
		f.travelling = f.travelling[1:]
		f.heldBytes -= len(packet.data)
		f.lane.deliveredBytes += int64(len(packet.data))
		if end = packet.end; len(packet.data) > 0 {
			due = append(due, packet.data)
		}
	}
	return due, time.Time{}, end
}

// finish closes the connection once both flows are over, or at once on a failure.
func (f *flow) finish(failure error) {
	c := f.conn
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	f.finished = true
	switch {
	case c.ctx.Err() != nil:
	case failure != nil:
		c.reset()
	case c.toTarget.finished && c.fromTarget.finished:
		c.close()
	}
}
