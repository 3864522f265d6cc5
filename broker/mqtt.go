package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/login"
	"github.com/weir-mesh/weir/internal/mqtt"
	"github.com/weir-mesh/weir/internal/mqtt/packet"
	"github.com/weir-mesh/weir/internal/subject"
)

const (
	// A client is too slow if it takes slowAfter to read writeStep bytes.
	slowAfter = 30 * time.Second
	writeStep = 16 << 10
	// maxPacketBytes leaves it to the limits to refuse an event that is only a little too large.
	maxPacketBytes = api.MaxEventBytes + 2*subject.MaxBytes
	// keepOutBytes is the buffer that a connection keeps between writes.
	keepOutBytes = 64 << 10
)

// mqttDoor is the listener for MQTT clients, and their sockets.
type mqttDoor struct {
	core     *core
	listener net.Listener // nil if MQTT is off
	// ctx ends when clients are to be read no further.
	ctx     context.Context
	stop    context.CancelFunc
	serving sync.WaitGroup
	sockets atomic.Int64
}

func listenForMQTT(address string, c *core) (d *mqttDoor, err error) {
	d = &mqttDoor{core: c}
	if address != "" {
		if d.listener, err = net.Listen("tcp", address); err != nil {
			return nil, cannotListen("mqtt", address, err)
		}
	}
	d.ctx, d.stop = context.WithCancel(context.Background())
	return d, nil
}

func (d *mqttDoor) Serve() {
	if d.listener != nil {
		d.serving.Go(d.accept)
	}
}

// dismiss hangs up on every client, once that has the answers which it is due, and so publishes their wills.
func (d *mqttDoor) dismiss() {
	if d.listener != nil {
		d.core.enter()
		d.core.devices.Stop()
		d.core.leave()
	}
	d.stop()
}

func (d *mqttDoor) Close() (err error) {
	if d.stop(); d.listener != nil {
		err = d.listener.Close()
	}
	d.serving.Wait()
	return err
}

func (d *mqttDoor) accept() {
	c := d.core
	for {
		socket, err := d.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(100 * time.Millisecond) // the process is out of files
		case d.sockets.Load() >= int64(c.limits.Connections):
			err = errors.Join(fmt.Errorf("limits.connections is %d; raise it", c.limits.Connections), socket.Close())
		default:
			d.sockets.Add(1)
			d.serving.Go(func() {
				defer d.sockets.Add(-1)
				d.serve(socket)
			})
			continue
		}
		c.enter()
		c.warn("MQTT client refused", slog.Any("error", err))
		c.leave()
	}
}

// mqttSocket is one client's. Its reader and its writer each have a signal.
type mqttSocket struct {
	net.Conn
	core               *core
	client             *mqtt.Conn
	readable, writable chan struct{}
	// closed ends with the socket, and so frees whoever waits for a signal.
	closed context.Context
	close  context.CancelFunc
}

func (d *mqttDoor) serve(raw net.Conn) {
	c := d.core
	s := &mqttSocket{Conn: raw, core: c, readable: make(chan struct{}, 1), writable: make(chan struct{}, 1)}
	s.closed, s.close = context.WithCancel(context.Background())
	defer s.close()
	context.AfterFunc(s.closed, func() { _ = raw.Close() })
	stopLogin := context.AfterFunc(d.ctx, s.close)
	defer stopLogin()
	if c.server.tls != nil {
		s.Conn = tls.Server(raw, c.server.tls)
	}

	_ = s.SetDeadline(time.Now().Add(2 * loginTimeout))
	r := packet.NewReader(s, maxPacketBytes)
	hello, err := r.ReadHello()
	if errors.Is(err, io.EOF) || d.ctx.Err() != nil {
		return // as a check of the port does
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		err = fmt.Errorf("%w; the node has tls, so connect with TLS", err)
	}
	pass, known := login.Pass{}, false
	if err == nil {
		pass, known = d.identify(s.Conn, hello)
	}
	stopLogin()
	defer context.AfterFunc(d.ctx, s.closeSoon)()
	c.enter()
	var user mqtt.User
	if known && pass.Term.Err() == nil {
		user = (*mqttHost)(c).User(pass.User)
	}
	s.client = c.devices.Connect(hello, err, user, raw.RemoteAddr().String(), s.wake)
	c.leave()

	var writing sync.WaitGroup
	writing.Go(s.write)
	s.read(r, time.Duration(hello.KeepAliveSeconds)*time.Second)
	// A socket that is closed with input unread takes back its last answers.
	_ = s.SetReadDeadline(time.Time{})
	_, _ = io.Copy(io.Discard, s) // until either end closes
	writing.Wait()
}

func (s *mqttSocket) closeSoon() {
	timer := time.AfterFunc(lingerFor, s.close)
	context.AfterFunc(s.closed, func() { timer.Stop() })
}

// identify counts a name with no password for nothing beside a certificate.
func (d *mqttDoor) identify(conn net.Conn, hello packet.Hello) (login.Pass, bool) {
	logins := d.core.server.logins
	if logins == nil {
		return login.Pass{Term: context.Background()}, true
	}
	attempts := []login.Attempt{{Token: hello.Password}, {Name: hello.Username, Password: hello.Password}}
	if secured, ok := conn.(*tls.Conn); ok && hello.Password == "" {
		attempts = []login.Attempt{{TLS: new(secured.ConnectionState())}}
	}
	for _, attempt := range attempts {
		if pass, ok := logins.Identify(d.ctx, attempt); ok {
			return pass, true
		}
	}
	return login.Pass{}, false
}

// wake needs a turn.
func (s *mqttSocket) wake() { s.core.woken = append(s.core.woken, s.writable, s.readable) }

// read returns once the client's session has ended. The packets that have arrived share a turn.
func (s *mqttSocket) read(r *packet.Reader, keepAlive time.Duration) {
	c := s.core
	var p packet.Packet
	var err error
	for c.enter(); err == nil && !s.client.Closing(); {
		if s.client.Congested() {
			c.leave()
			select {
			case <-s.readable:
			case <-s.closed.Done():
				err = net.ErrClosed
			}
			c.enter()
			continue
		}
		c.leave()
		var deadline time.Time
		if keepAlive > 0 {
			deadline = time.Now().Add(keepAlive * 3 / 2)
		}
		_ = s.SetReadDeadline(deadline) // the read tells of a socket that is closed
		err = r.Read(&p)
		c.enter()
		events, bytes := 0, 0
		for ; err == nil; err = r.Read(&p) {
			s.client.Handle(&p)
			if events, bytes = events+1, bytes+len(p.Payload); !r.Ready() {
				break
			}
		}
		c.devices.Flush()
		c.waitForLocalLinks(events, bytes)
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("nothing came from it for one and a half times its keep-alive of %v; check its network", keepAlive)
	case !errors.Is(err, packet.ErrMalformed) && !errors.Is(err, packet.ErrTooLarge):
		err = nil
	}
	s.client.End(err)
	c.leave()
}

func (s *mqttSocket) write() {
	c := s.core
	var out []byte
	for last := false; !last; {
		c.enter()
		out, last = s.client.Next(out)
		c.leave()
		if err := s.writeAll(out); err != nil {
			if errors.Is(err, os.ErrDeadlineExceeded) {
				c.enter()
				c.devices.slow++
				s.client.End(fmt.Errorf("it has read next to nothing for %v; have it subscribe to less", slowAfter))
				c.leave()
				s.close()
			}
			break // the reader still takes what has arrived
		}
		if len(out) == 0 && !last {
			out = nil // an idle client costs no buffer
			select {
			case <-s.writable:
			case <-s.closed.Done():
				return
			}
		} else if cap(out) > keepOutBytes {
			out = nil
		}
	}
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // it is closed in any case
	}
	s.closeSoon()
}

func (s *mqttSocket) writeAll(out []byte) error {
	for step := range slices.Chunk(out, writeStep) {
		err := s.SetWriteDeadline(time.Now().Add(slowAfter))
		if _, writeErr := s.Write(step); err != nil || writeErr != nil {
			return cmp.Or(err, writeErr)
		}
	}
	return nil
}
