//go:build linux

package crash

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testproc"
)

// wire is one client's way to its node, through that node's restarts. A fault can cut it.
type wire struct {
	name string
	node *testproc.Node
	ctx  context.Context

	mu   sync.Mutex
	conn net.Conn
	// spared is set for a client whose promises end with its connection.
	spared bool
	// crash, if set, makes the client lose all but what it has saved.
	crash func()
}

func (p *plant) newWire(name string, to *testproc.Node) *wire {
	w := &wire{name: name, node: to, ctx: p.ctx}
	p.wires = append(p.wires, w)
	return w
}

func (w *wire) dial(port func(testproc.Ports) string) (net.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ports, err := w.node.Ports()
	if err = errors.Join(err, w.ctx.Err()); err != nil {
		return nil, err
	}
	conn, err := net.Dial("tcp", port(ports))
	if err == nil {
		w.conn = conn
	}
	return conn, err
}

// cut closes the connection without a word.
func (w *wire) cut() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn != nil && (!w.spared || w.ctx.Err() != nil) {
		w.conn.Close()
	}
}

// cutAndCrash is cut, and the end of the client's process if it can act that.
func (w *wire) cutAndCrash() {
	w.cut()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.crash != nil {
		w.crash()
	}
}

func (w *wire) set(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// Dial implements nats.CustomDialer.
func (w *wire) Dial(_, _ string) (net.Conn, error) {
	return w.dial(func(p testproc.Ports) string { return p.NATS })
}

// http ignores the host of a URL.
func (w *wire) http() *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return w.dial(func(p testproc.Ports) string { return p.HTTP })
	}}}
}

// mqtt connects with a persistent session, and says whether the node had that.
func (w *wire) mqtt(id, token string) (conn net.Conn, present bool, err error) {
	if conn, err = w.dial(func(p testproc.Ports) string { return p.MQTT }); err != nil {
		return nil, false, err
	}
	answer, err := exchange[*packets.ConnackPacket](conn, &packets.ConnectPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4,
		ClientIdentifier: id, UsernameFlag: true, Username: id, PasswordFlag: true, Password: []byte(token),
	})
	if err == nil && answer.ReturnCode != packets.Accepted {
		err = fmt.Errorf("the node refuses with the code %d", answer.ReturnCode)
	}
	if err != nil {
		conn.Close()
		return nil, false, err
	}
	return conn, answer.SessionPresent, nil
}

// exchange sends an MQTT packet, and reads the next.
func exchange[Answer packets.ControlPacket](conn net.Conn, packet packets.ControlPacket) (answer Answer, err error) {
	if err := packet.Write(conn); err != nil {
		return answer, err
	}
	got, err := packets.ReadPacket(conn)
	answer, ok := got.(Answer)
	if err == nil && !ok {
		err = fmt.Errorf("%w: %v got %v", errWrongAnswer, packet, got)
	}
	return answer, err
}

// persist tries again after any error but errWrongAnswer, for as long as a test waits.
func persist(ctx context.Context, attempt func() error) error {
	for deadline := time.Now().Add(testmesh.Patience); ; time.Sleep(50 * time.Millisecond) {
		if err := attempt(); err == nil || errors.Is(err, errWrongAnswer) || ctx.Err() != nil || time.Now().After(deadline) {
			return err
		}
	}
}
