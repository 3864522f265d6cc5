package packet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

const (
	bufferBytes = 8 << 10
	// maxHelloBytes allows for five fields of the greatest length.
	maxHelloBytes = 16 + 5<<16
	// maxLengthBytes is how many bytes a packet's length may take.
	maxLengthBytes = 4
)

// The faults of a client. Any other error is its connection's.
var (
	ErrMalformed = errors.New("it broke the MQTT protocol")
	ErrVersion   = errors.New("this node speaks MQTT 3.1.1 and 3.1")
	ErrTooLarge  = errors.New("its packet is too large")
)

// Reader reads one client's packets.
type Reader struct {
	in       *bufio.Reader
	maxBytes int
	// lax is set for MQTT 3.1, which marks any packet that it sends again.
	lax bool
}

// NewReader refuses packets of more than maxBytes.
func NewReader(r io.Reader, maxBytes int) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, bufferBytes), maxBytes: maxBytes}
}

// Ready reports whether Read would return without waiting.
func (r *Reader) Ready() bool {
	waiting, _ := r.in.Peek(r.in.Buffered()) // it has them
	if len(waiting) < 2 {
		return false
	}
	length, n := binary.Uvarint(waiting[1:])
	return n > 0 && length <= uint64(len(waiting)-1-n)
}

// body reads what follows a packet's first byte. It is valid until the next call.
func (r *Reader) body(maxBytes int) (*fields, error) {
	length := 0
	for i, more := 0, true; more; i++ {
		if i == maxLengthBytes {
			return nil, fmt.Errorf("%w: a packet's length has more than four bytes", ErrMalformed)
		}
		b, err := r.in.ReadByte()
		if err != nil {
			return nil, err
		}
		length, more = length|int(b&0x7f)<<(7*i), b >= 0x80
	}
	if length > maxBytes {
		return nil, fmt.Errorf("%w: it has %d bytes, and the most is %d; send its data in parts", ErrTooLarge, length, maxBytes)
	}
	if length <= bufferBytes {
		rest, err := r.in.Peek(length)
		_, _ = r.in.Discard(len(rest)) // it has them
		return &fields{rest: rest}, err
	}
	var large bytes.Buffer // it grows with what arrives, not with what is announced
	_, err := io.CopyN(&large, r.in, int64(length))
	return &fields{rest: large.Bytes()}, err
}

// ReadHello reads the first packet. With ErrVersion it still gives the Level and, if it can, the ClientID.
func (r *Reader) ReadHello() (h Hello, err error) {
	first, err := r.in.ReadByte()
	if err != nil {
		return h, err
	}
	if first != byte(Connect)<<4 {
		return h, fmt.Errorf("%w: it did not begin with CONNECT; check that it speaks MQTT over TCP, with TLS only if the node has tls", ErrMalformed)
	}
	f, err := r.body(maxHelloBytes)
	if err != nil {
		return h, err
	}
	protocol, level, flags := f.text(), f.byte(), f.byte()
	h = Hello{Level: level & 0x7f, Clean: flags&2 != 0, KeepAliveSeconds: f.number()} // a bridge sets the level's top bit
	switch {
	case protocol != "MQTT" && protocol != "MQIsdp":
		f.fail("its CONNECT names another protocol")
		return h, f.err
	case h.Level == 5:
		if length, n := binary.Uvarint(f.rest); n > 0 && length < maxHelloBytes {
			f.take(n + int(length)) // its properties
			h.ClientID = f.text()
		}
		return h, fmt.Errorf("%w, and it asked for MQTT 5; set its protocol version to 3.1.1, as with mosquitto_pub -V 311", ErrVersion)
	case h.Level != 3 && h.Level != 4:
		return h, fmt.Errorf("%w, and it asked for protocol level %d; set its protocol version to 3.1.1", ErrVersion, h.Level)
	}
	r.lax, h.ClientID = h.Level == 3, f.text()
	if will := (Message{QoS: flags >> 3 & 3, Retain: flags&0x20 != 0}); flags&4 != 0 && will.QoS < 3 {
		will.Topic, will.Payload, h.Will = f.text(), bytes.Clone(f.bytes()), &will
	} else if flags&0x3c != 0 {
		f.fail("its CONNECT has flags that make no will")
	}
	if flags&0x80 != 0 {
		h.Username = f.text()
	}
	if flags&0x40 != 0 {
		h.Password = string(f.bytes())
	}
	if flags&1 != 0 {
		f.fail("its CONNECT has the reserved flag")
	}
	return h, f.end()
}

// Read reads a later packet. Its Payload is valid until the next call.
func (r *Reader) Read(p *Packet) error {
	first, err := r.in.ReadByte()
	if err != nil {
		return err
	}
	*p = Packet{Type: Type(first >> 4)}
	f, err := r.body(r.maxBytes)
	if err != nil {
		return err
	}
	if flags := first & 0x0f; p.Type != Publish && flags != p.Type.flags() && (!r.lax || flags&7 != p.Type.flags()) {
		f.fail(fmt.Sprintf("a packet of type %d has the flags %d", p.Type, flags))
	}
	switch p.Type {
	case Publish:
		p.Message = Message{Topic: f.text(), QoS: first >> 1 & 3, Retain: first&1 != 0, Dup: first&8 != 0}
		if p.QoS > 2 {
			f.fail("a PUBLISH has QoS 3")
		} else if p.QoS > 0 {
			p.ID = f.id()
		}
		p.Payload = f.take(len(f.rest))
	case PubAck, PubRec, PubRel, PubComp:
		p.ID = f.id()
	case Subscribe, Unsubscribe:
		for p.ID = f.id(); f.err == nil && (len(f.rest) > 0 || len(p.Filters) == 0); {
			filter := Filter{Text: f.text()}
			if p.Type == Subscribe {
				if filter.QoS = f.byte(); filter.QoS > 2 {
					f.fail("a SUBSCRIBE asks for a QoS beyond 2")
				}
			}
			p.Filters = append(p.Filters, filter)
		}
	case PingReq, Disconnect:
	default:
		f.fail(fmt.Sprintf("it sent a packet of type %d, which has no place here", p.Type))
	}
	return f.end()
}

// fields takes a packet apart. After the first fault it yields zeros.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) fail(fault string) {
	if f.rest = nil; f.err == nil {
		f.err = fmt.Errorf("%w: %s", ErrMalformed, fault)
	}
}

func (f *fields) take(n int) (taken []byte) {
	if n > len(f.rest) {
		f.fail("a packet ends in the middle of a field")
		return nil
	}
	taken, f.rest = f.rest[:n], f.rest[n:]
	return taken
}

func (f *fields) byte() byte {
	if b := f.take(1); len(b) > 0 {
		return b[0]
	}
	return 0
}

func (f *fields) number() uint16 { return uint16(f.byte())<<8 | uint16(f.byte()) }

func (f *fields) bytes() []byte { return f.take(int(f.number())) }

func (f *fields) id() uint16 {
	id := f.number()
	if id == 0 {
		f.fail("a packet has the id 0")
	}
	return id
}

func (f *fields) text() string {
	text := string(f.bytes())
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		f.fail("a string is not UTF-8, or holds a NUL")
		return ""
	}
	return text
}

func (f *fields) end() error {
	if len(f.rest) > 0 {
		f.fail("a packet goes on after its last field")
	}
	return f.err
}
