// Package netem emulates a network link as a TCP proxy on loopback: its delay,
// its rate and buffer, and the ways in which it fails.
package netem

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// Link carries the connections made to its address on to a target. They share
// one bottleneck in each direction. Its methods are safe for concurrent use.
type Link struct {
	listener *net.TCPListener
	ctx      context.Context // ends at Close
	cancel   context.CancelFunc
	running  sync.WaitGroup

	// mu guards what follows, and the state of every lane, conn and flow.
	mu                   sync.Mutex
	target               string
	shape                Shape
	stalled              bool
	conns                map[*conn]struct{}
	toTarget, fromTarget *lane
}

// Listen opens a link to target on a free port.
func Listen(target string, s Shape) (*Link, error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, fmt.Errorf("opening an emulated link: %w", err)
	}
	l := &Link{listener: listener, target: target, shape: s, conns: map[*conn]struct{}{}}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.toTarget, l.fromTarget = newLane(l), newLane(l)
	l.running.Go(l.toTarget.run)
	l.running.Go(l.fromTarget.run)
	l.running.Go(l.accept)
	return l, nil
}

// Addr is the HOST:PORT to dial in place of the target.
func (l *Link) Addr() string { return l.listener.Addr().String() }

// SetShape changes the link, also for the bytes that are still in its FIFO.
func (l *Link) SetShape(s Shape) {
	l.change(func(now time.Time) {
		l.toTarget.changeRate(now, s)
		l.fromTarget.changeRate(now, s)
		l.shape = s
	})
}

// State is the link's shape, and whether it is stalled.
func (l *Link) State() (s Shape, stalled bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.shape, l.stalled
}

// SetTarget changes where new connections go.
func (l *Link) SetTarget(target string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.target = target
}

// Stall silences the link both ways without closing anything. Bytes and closes
// are held, and new connections hang, until Resume.
func (l *Link) Stall() { l.change(func(time.Time) { l.stalled = true }) }

// Resume ends a stall. What had passed the bottleneck arrives at once, and the
// rest follows at the link's rate.
func (l *Link) Resume() {
	l.change(func(now time.Time) {
		if l.stalled {
			l.stalled = false
			l.toTarget.freeAt, l.fromTarget.freeAt = now, now
		}
	})
}

// Reset closes the current connections with a TCP reset to both ends.
func (l *Link) Reset() {
	l.change(func(time.Time) {
		for c := range l.conns {
			c.reset()
		}
	})
}

// Abandon leaves the current connections open but silent for good, as a NAT
// that forgets them does. New connections work.
func (l *Link) Abandon() {
	l.change(func(time.Time) {
		for c := range l.conns {
			c.silence()
		}
	})
}

// Bytes counts what the link has delivered in each direction.
func (l *Link) Bytes() (toTarget, fromTarget int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.toTarget.deliveredBytes, l.fromTarget.deliveredBytes
}

// Close resets every connection and returns once the link's goroutines have ended.
func (l *Link) Close() {
	l.cancel()
	_ = l.listener.Close()
	l.Reset()
	l.running.Wait()
}

// change applies an edit as of now, and has every goroutine look again.
func (l *Link) change(edit func(now time.Time)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := time.Now()
	l.toTarget.advance(now)
	l.fromTarget.advance(now)
	edit(now)
	for _, lane := range []*lane{l.toTarget, l.fromTarget} {
		lane.changed.notify()
		lane.wakeReaders()
	}
	for c := range l.conns {
		c.toTarget.deliverable.notify()
		c.fromTarget.deliverable.notify()
	}
}

func (l *Link) accept() {
	for {
		client, err := l.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // such as too many open files, which may pass
			time.Sleep(10 * time.Millisecond)
			continue
		}
		l.mu.Lock()
		c := newConn(l, client)
		if l.ctx.Err() != nil {
			c.reset()
		}
		l.mu.Unlock()
		l.running.Go(c.run)
	}
}
