package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/internal/link"
	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/pki"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// linkSubject is the one subject on a link. Every message carries it, so it is short.
	linkSubject = "w"
	// writeBytes is what one turn may prepare for one write.
	writeBytes = 128 << 10
	// ackBytes is more than any message that only acknowledges.
	ackBytes = 256
	// trickleEvery is well within the second after which a link counts as silent.
	trickleEvery = 200 * time.Millisecond
	// lingerFor is how long a closing connection waits for the other end to
	// read the reason. Closing sooner could reset it unread.
	lingerFor = time.Second
)

var errNothingSaid = errors.New("the other end hung up without a word")

// connection carries the mesh's messages over a socket, as a NATS leaf connection.
type connection struct {
	core    *core
	socket  net.Conn
	address string
	dialled bool
	wake    chan struct{}
	// awaitSent returns when TCP has sent nearly all that was written.
	awaitSent func() error
	// begun is set once any bytes have come, and greeted once the other end's INFO or CONNECT has been read.
	begun, greeted bool
	// partial is set if bytes have come since the last message, first or last reported at progressAt.
	partial    bool
	progressAt time.Time

	// These need a turn.
	conn *mesh.Conn
	// linked is set if it ever became a link.
	linked bool
	// lines are protocol lines that wait to be written.
	lines []byte
}

// connect closes the socket if it fails.
func (c *core) connect(ctx context.Context, socket *net.TCPConn, address string, dialled bool) (*connection, error) {
	k := &connection{core: c, address: address, dialled: dialled, wake: make(chan struct{}, 1), awaitSent: watchUnsent(socket)}
	var (
		secured *mesh.Secured
		err     error
	)
	if k.socket, secured, err = c.secure(ctx, &watched{TCPConn: socket, k: k}, dialled); err != nil {
		return nil, err
	}
	greeting := leaf.Greeting{ID: c.id, Name: c.name, Weir: wire.Protocol}
	if dialled {
		k.lines = leaf.AppendGreeting(nil, leaf.Connect, greeting)
	} else {
		greeting.ClientID, greeting.LeafURLs, greeting.MaxPayload = 1, []string{}, link.MaxMessageBytes
		k.lines = leaf.AppendGreeting(nil, leaf.Info, greeting)
	}
	k.lines = leaf.AppendSub(k.lines, linkSubject)
	c.enter()
	defer c.leave()
	k.conn = c.mesh.Connect(c.now, address, secured)
	c.connections[k.conn] = k
	return k, nil
}

// linger bounds all that is left to do on the socket, a write that is stuck too.
func (k *connection) linger() {
	_ = k.socket.SetDeadline(time.Now().Add(lingerFor)) // it fails only on a closed socket
}

// run returns why the connection ended.
func (k *connection) run() error {
	written := make(chan struct{})
	go func() {
		defer close(written)
		if err := k.write(); err != nil {
			_ = k.disconnect(describe(err))
		}
		if half, ok := k.socket.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // it may be broken already
		}
	}()
	err := k.disconnect(k.read())
	<-written
	_ = k.socket.Close() // there is nothing left to lose
	k.core.enter()
	delete(k.core.connections, k.conn)
	k.core.leave()
	return err
}

func (k *connection) disconnect(cause error) error {
	k.core.enter()
	defer k.core.leave()
	if errors.Is(cause, leaf.ErrProtocol) {
		k.lines = leaf.AppendErr(k.lines, "This is the link port of a weir node, for other weir nodes only")
	}
	return k.core.mesh.Disconnect(k.core.now, k.conn, cause)
}

// write returns nil when the mesh has ended the connection.
func (k *connection) write() error {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var out, message []byte
	for c := k.core; ; {
		var again time.Duration
		var over error
		c.enter()
		out, k.lines = append(out[:0], k.lines...), nil
		for len(out) < writeBytes {
			if message, again, over = c.mesh.Next(c.now, k.conn, message[:0]); len(message) == 0 {
				break
			}
			out = leaf.AppendMsg(out, leaf.Message{Subject: linkSubject, Body: message})
		}
		c.leave()

		if len(out) > 0 {
			if _, err := k.socket.Write(out); err != nil {
				return err
			}
		}
		// While a frame waits in the socket, the mesh would notice a silent link. It would not behind a mere acknowledgement.
		if len(out) > ackBytes {
			if err := k.awaitSent(); err != nil {
				return err
			}
		}
		if over != nil {
			return nil // the mesh keeps its reason for Disconnect
		}
		wait := again - time.Since(c.started)
		if again == event.Never {
			<-k.wake
		} else if wait > 0 {
			timer.Reset(wait)
			select {
			case <-k.wake:
			case <-timer.C:
			}
		}
	}
}

func (k *connection) read() error {
	err := k.core.readAll(leaf.NewReader(k.socket, link.MaxMessageBytes), k.handle)
	if !k.greeted && errors.Is(err, io.EOF) {
		return errNothingSaid
	}
	return describe(err)
}

// watched is a connection's socket beneath TLS, which would hide that part of a record has come.
type watched struct {
	*net.TCPConn
	k *connection
}

// Read tells the mesh when a message comes slowly. It is never called within a turn.
func (w *watched) Read(p []byte) (int, error) {
	k := w.k
	// A second read with no message handled since the first is for the rest of one.
	if k.conn != nil && k.partial && time.Since(k.progressAt) > trickleEvery {
		k.progressAt = time.Now()
		k.core.enter()
		k.core.mesh.Trickling(k.core.now, k.conn)
		k.core.leave()
	}
	n, err := w.TCPConn.Read(p)
	if !k.begun && n > 0 {
		if k.begun = true; k.core.creds == nil {
			err = cmp.Or(pki.CheckPlain(p[:n]), err)
		}
		if err != nil {
			return 0, err
		}
	}
	if !k.partial {
		k.partial, k.progressAt = true, time.Now()
	}
	return n, err
}

// describe leaves out the port numbers, so that the same fault reads the same each time.
func describe(err error) error {
	var op *net.OpError
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the other end hung up")
	case errors.Is(err, leaf.ErrProtocol):
		return fmt.Errorf("%w; only weir nodes belong on a link", err)
	case errors.As(err, &op):
		return op.Err
	}
	return err
}

func (k *connection) handle(op *leaf.Op) (events int, err error) {
	c := k.core
	k.partial = false
	switch {
	case !k.greeted:
		k.greeted = true
		return 0, k.checkGreeting(op)
	case op.Kind == leaf.Msg:
		events = c.mesh.Receive(c.now, k.conn, op.Body)
		if !k.linked && k.conn.Linked() {
			k.linked = true
			delete(c.problems, k.address)
		}
	case op.Kind == leaf.Ping && len(k.lines) == 0:
		k.lines = append(k.lines, leaf.PongLine...)
		c.woken = append(c.woken, k.wake)
	case op.Kind == leaf.Err:
		return 0, fmt.Errorf("the other end hung up, saying %.200q", op.Text)
	}
	return events, nil
}

func (k *connection) checkGreeting(op *leaf.Op) error {
	var g leaf.Greeting
	want := leaf.Connect
	if k.dialled {
		want = leaf.Info
	}
	switch {
	case op.Kind != want || json.Unmarshal(op.Text, &g) != nil:
		return fmt.Errorf("%w: it does not begin with a greeting", leaf.ErrProtocol)
	case k.dialled && g.Weir == 0:
		return errors.New("that is a NATS port; give --peer the other node's --link-listen address")
	case g.Lang != "":
		return fmt.Errorf("%w: it is a NATS client, which should use the --listen address", leaf.ErrProtocol)
	}
	return nil
}
