// Package mqtttest is an MQTT client for tests that must see each packet, and
// stop between any two. It shares no code with the server.
package mqtttest

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

const patience = 2 * time.Minute

// The first bytes of packets.
const (
	ConnAck  = 0x20
	PubAck   = 0x40
	PubRec   = 0x50
	PubRel   = 0x62
	PubComp  = 0x70
	SubAck   = 0x90
	UnsubAck = 0xb0
	PingResp = 0xd0
)

// Message is a PUBLISH.
type Message struct {
	Topic, Payload string
	QoS            byte
	Retain, Dup    bool
	ID             uint16
}

// String is the form in which tests say what they expect, as in "a/b=on q1 retained".
func (m Message) String() string {
	text := fmt.Sprintf("%s=%s q%d", m.Topic, m.Payload, m.QoS)
	if m.Retain {
		text += " retained"
	}
	if m.Dup {
		text += " dup"
	}
	return text
}

// Options make a CONNECT.
type Options struct {
	ID, Username, Password string
	Persistent             bool
	KeepAlive              uint16
	Will                   *Message
	TLS                    *tls.Config
}

// Client fails its test on anything that it does not expect.
type Client struct {
	net.Conn
	// Code and Present are from the CONNACK.
	Code    byte
	Present bool

	t  testing.TB
	in *bufio.Reader
	// early holds the messages that came while another packet was awaited.
	early  []Message
	lastID uint16
	// held is nil unless packets are being gathered.
	held []byte
}

// Open connects to a node's MQTT URL, and sends nothing.
func Open(t testing.TB, url string, config *tls.Config) *Client {
	t.Helper()
	_, address, _ := strings.Cut(url, "://")
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	if config != nil {
		conn = tls.Client(conn, config)
	}
	t.Cleanup(func() { conn.Close() })
	return &Client{Conn: conn, t: t, in: bufio.NewReader(conn)}
}

// Try returns once the CONNACK has come, whatever it says.
func Try(t testing.TB, url string, o Options) *Client {
	t.Helper()
	c := Open(t, url, o.TLS)
	flags, rest := flag(!o.Persistent, 2), text(o.ID)
	if w := o.Will; w != nil {
		flags, rest = flags|4|w.QoS<<3|flag(w.Retain, 0x20), slices.Concat(rest, text(w.Topic), text(w.Payload))
	}
	if o.Username != "" {
		flags, rest = flags|0x80, append(rest, text(o.Username)...)
	}
	if o.Password != "" {
		flags, rest = flags|0x40, append(rest, text(o.Password)...)
	}
	c.Send(0x10, text("MQTT"), []byte{4, flags}, number(o.KeepAlive), rest)
	first, body, err := c.Packet()
	if err != nil || first != ConnAck || len(body) != 2 {
		t.Fatalf("got packet %x %x and error %v, want a CONNACK", first, body, err)
	}
	c.Present, c.Code = body[0] == 1, body[1]
	return c
}

// Dial is Try for a client that must be accepted.
func Dial(t testing.TB, url string, o Options) *Client {
	t.Helper()
	c := Try(t, url, o)
	if c.Code != 0 {
		t.Fatalf("client %q is refused with the code %d", o.ID, c.Code)
	}
	return c
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

func number(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }
func text(s string) []byte   { return append(number(uint16(len(s))), s...) }

// Send writes a packet. That the node has hung up shows when the next is read.
func (c *Client) Send(first byte, parts ...[]byte) {
	body := slices.Concat(parts...)
	packet := append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)
	if c.held != nil {
		c.held = append(c.held, packet...)
	} else {
		_, _ = c.Write(packet)
	}
}

// Ack sends a packet that holds only an id.
func (c *Client) Ack(first byte, id uint16) { c.Send(first, number(id)) }

// Packet reads the next one.
func (c *Client) Packet() (first byte, body []byte, err error) {
	_ = c.SetReadDeadline(time.Now().Add(patience))
	if first, err = c.in.ReadByte(); err != nil {
		return 0, nil, err
	}
	length, err := binary.ReadUvarint(c.in)
	body = make([]byte, length)
	_, readErr := io.ReadFull(c.in, body)
	return first, body, cmp.Or(err, readErr)
}

// Parse is not ok for any packet but a PUBLISH.
func Parse(first byte, body []byte) (m Message, ok bool) {
	if first>>4 != 3 {
		return m, false
	}
	end := 2 + int(binary.BigEndian.Uint16(body))
	m = Message{Topic: string(body[2:end]), QoS: first >> 1 & 3, Retain: first&1 != 0, Dup: first&8 != 0}
	if m.QoS > 0 {
		m.ID, end = binary.BigEndian.Uint16(body[end:]), end+2
	}
	m.Payload = string(body[end:])
	return m, true
}

// Await returns what follows the id in the next packet that is no PUBLISH. A PINGRESP has the id 0.
func (c *Client) Await(want byte, id uint16) []byte {
	c.t.Helper()
	for {
		first, body, err := c.Packet()
		m, isMessage := Parse(first, body)
		switch {
		case err == nil && isMessage:
			c.early = append(c.early, m)
		case err != nil || first != want || id != 0 && binary.BigEndian.Uint16(body) != id:
			c.t.Fatalf("got packet %x %x and error %v, want %x with the id %d", first, body, err, want, id)
		default:
			return body[min(len(body), 2):]
		}
	}
}

// AwaitHangUp fails on any packet but a PUBLISH.
func (c *Client) AwaitHangUp() {
	c.t.Helper()
	for {
		first, body, err := c.Packet()
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded), err == nil && first>>4 != 3:
			c.t.Fatalf("got packet %x %x and error %v, want the node to hang up", first, body, err)
		case err != nil:
			c.Close()
			return
		}
	}
}

// Start sends a message, and returns its id. One with no ID gets the next.
func (c *Client) Start(m Message) uint16 {
	var id []byte
	if m.QoS > 0 {
		c.lastID = c.lastID%0xffff + 1
		m.ID = cmp.Or(m.ID, c.lastID)
		id = number(m.ID)
	}
	c.Send(0x30|flag(m.Dup, 8)|m.QoS<<1|flag(m.Retain, 1), text(m.Topic), id, []byte(m.Payload))
	return m.ID
}

// StartAll sends messages in one write.
func (c *Client) StartAll(messages ...Message) {
	c.held = []byte{}
	for _, m := range messages {
		c.Start(m)
	}
	_, _ = c.Write(c.held)
	c.held = nil
}

// Publish returns once the node has taken the message.
func (c *Client) Publish(m Message) {
	c.t.Helper()
	switch id := c.Start(m); m.QoS {
	case 0:
		c.Ping()
	case 1:
		c.Await(PubAck, id)
	default:
		c.Await(PubRec, id)
		c.Ack(PubRel, id)
		c.Await(PubComp, id)
	}
}

// Ping returns once the node has answered all that was sent before.
func (c *Client) Ping() {
	c.t.Helper()
	c.Send(0xc0)
	c.Await(PingResp, 0)
}

// Subscribe fails unless the node answers with the code granted.
func (c *Client) Subscribe(filter string, qos, granted byte) {
	c.t.Helper()
	c.Send(0x82, number(1), text(filter), []byte{qos})
	if codes := c.Await(SubAck, 1); !slices.Equal(codes, []byte{granted}) {
		c.t.Fatalf("subscribing to %s: got the codes %x, want %x", filter, codes, granted)
	}
}

// Unsubscribe returns once the node has answered.
func (c *Client) Unsubscribe(filter string) {
	c.t.Helper()
	c.Send(0xa2, number(1), text(filter))
	c.Await(UnsubAck, 1)
}

// Peek returns the next message, which must be the one wanted, and does not acknowledge it.
func (c *Client) Peek(want string) Message {
	c.t.Helper()
	m := c.next(want)
	if m.String() != want {
		c.t.Fatalf("got %.200s, want %.200s", m, want)
	}
	return m
}

func (c *Client) next(what string) (m Message) {
	c.t.Helper()
	if len(c.early) > 0 {
		m, c.early = c.early[0], c.early[1:]
		return m
	}
	first, body, err := c.Packet()
	m, ok := Parse(first, body)
	if err != nil || !ok {
		c.t.Fatalf("got packet %x %x and error %v, want %.200s", first, body, err, what)
	}
	return m
}

// Next returns the next message once it has acknowledged that.
func (c *Client) Next() Message {
	c.t.Helper()
	m := c.next("a message")
	c.Complete(m)
	return m
}

// Complete acknowledges a message.
func (c *Client) Complete(m Message) {
	c.t.Helper()
	switch m.QoS {
	case 1:
		c.Ack(PubAck, m.ID)
	case 2:
		c.Ack(PubRec, m.ID)
		c.Await(PubRel, m.ID)
		c.Ack(PubComp, m.ID)
	}
}

// Expect takes and acknowledges the next messages, which must be those wanted.
func (c *Client) Expect(wanted ...string) {
	c.t.Helper()
	for _, want := range wanted {
		c.Complete(c.Peek(want))
	}
}

// Leave says DISCONNECT, and returns once the node has hung up.
func (c *Client) Leave() {
	c.t.Helper()
	c.Send(0xe0)
	c.AwaitHangUp()
}
