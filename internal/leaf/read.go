// Package leaf speaks the NATS leaf node protocol. A node uses it twice: with
// its own embedded server, to see every publish and subscription, and with
// each neighbour.
package leaf

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// MaxLineBytes bounds a protocol line.
	MaxLineBytes = 32 << 10
	bufferBytes  = 64 << 10
)

// ErrProtocol is wrapped by the error for bytes that are not the leaf protocol.
var ErrProtocol = errors.New("not the NATS leaf protocol")

// Kind is a protocol operation.
type Kind uint8

// The operations.
const (
	Msg Kind = iota + 1
	Sub
	Unsub
	Info
	Connect
	Ping
	Pong
	OK
	Err
)

// Op is one operation. Its slices are valid until the next Read.
type Op struct {
	Kind Kind
	// Subject is set for Msg, Sub and Unsub.
	Subject []byte
	// Reply, Header and Body are a Msg's.
	Reply, Header, Body []byte
	// Queues names the queue groups that a Msg is for.
	Queues [][]byte
	// Queue and Members are a queue group's Sub or Unsub.
	Queue   []byte
	Members int
	// Text is the JSON of Info and Connect, or the message of Err.
	Text []byte
}

// Reader reads operations from a stream.
type Reader struct {
	in          *bufio.Reader
	maxPayload  int
	line, large []byte
	words       [][]byte
}

// NewReader refuses a message whose headers and body exceed maxPayload.
func NewReader(r io.Reader, maxPayload int) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, bufferBytes), maxPayload: maxPayload}
}

// Ready reports whether Read would return without waiting for the stream.
func (r *Reader) Ready() bool {
	buffered, _ := r.in.Peek(r.in.Buffered())
	end := bytes.IndexByte(buffered, '\n')
	if end < 0 {
		return false
	}
	line := buffered[:end]
	for len(line) > 0 && blank(line[0]) {
		line = line[1:]
	}
	if len(line) < 4 || line[1]|0x20 != 'm' || line[2]|0x20 != 's' || line[3]|0x20 != 'g' {
		return true
	}
	for blank(line[len(line)-1]) {
		line = line[:len(line)-1]
	}
	last := len(line)
	for last > 0 && !blank(line[last-1]) {
		last--
	}
	size, _ := number(line[last:])
	return end+1+size+2 <= len(buffered)
}

// Read fills in the next operation.
func (r *Reader) Read(op *Op) error {
	line, err := r.in.ReadSlice('\n')
	if err != nil && errors.Is(err, bufio.ErrBufferFull) || len(line) > MaxLineBytes {
		return fmt.Errorf("%w: a line exceeds %d bytes", ErrProtocol, MaxLineBytes)
	}
	if err != nil {
		if len(line) > 0 && errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF
		}
		return err
	}
	// Reading a payload may move the buffer under the line.
	r.line = append(r.line[:0], line...)
	r.split()
	if len(r.words) == 0 {
		return r.malformed()
	}
	verb, args := r.words[0], r.words[1:]
	for i, c := range verb {
		if 'a' <= c && c <= 'z' {
			verb[i] = c - 'a' + 'A'
		}
	}
	*op = Op{}
	switch string(verb) {
	case "LMSG", "RMSG":
		return r.readMsg(op, args, 1)
	case "HMSG":
		return r.readMsg(op, args, 2)
	case "LS+":
		op.Kind = Sub
		return r.readInterest(op, args, 3)
	case "LS-":
		op.Kind = Unsub
		return r.readInterest(op, args, 2)
	case "INFO":
		op.Kind = Info
	case "CONNECT":
		op.Kind = Connect
	case "PING":
		op.Kind = Ping
	case "PONG":
		op.Kind = Pong
	case "+OK":
		op.Kind = OK
	case "-ERR":
		op.Kind = Err
	default:
		return r.malformed()
	}
	op.Text = bytes.TrimSpace(bytes.TrimSpace(r.line)[len(verb):])
	return nil
}

func (r *Reader) split() {
	line, words, start := r.line, r.words[:0], 0
	for i, c := range line {
		if blank(c) {
			if i > start {
				words = append(words, line[start:i])
			}
			start = i + 1
		}
	}
	r.words = words
}

func blank(c byte) bool { return c <= ' ' && (c == ' ' || c == '\t' || c == '\r' || c == '\n') }

func (r *Reader) readInterest(op *Op, args [][]byte, queueArgs int) error {
	if len(args) != 1 && len(args) != queueArgs {
		return r.malformed()
	}
	op.Subject = args[0]
	if len(args) > 1 {
		op.Queue = args[1]
	}
	if len(args) > 2 {
		var ok bool
		if op.Members, ok = number(args[2]); !ok {
			return r.malformed()
		}
	}
	return nil
}

// readMsg reads "subject [reply | + reply queues | '|' queues] [header size] size".
func (r *Reader) readMsg(op *Op, args [][]byte, sizes int) error {
	if len(args) <= sizes {
		return r.malformed()
	}
	op.Kind, op.Subject = Msg, args[0]
	switch middle := args[1 : len(args)-sizes]; {
	case len(middle) == 1:
		op.Reply = middle[0]
	case len(middle) > 1 && string(middle[0]) == "+":
		op.Reply, op.Queues = middle[1], middle[2:]
	case len(middle) > 1:
		op.Queues = middle[1:]
	}
	size, ok := number(args[len(args)-1])
	headerSize := 0
	if ok && sizes == 2 {
		headerSize, ok = number(args[len(args)-2])
	}
	if !ok || headerSize > size {
		return r.malformed()
	}
	if size > r.maxPayload {
		return fmt.Errorf("%w: a message of %d bytes exceeds the limit of %d", ErrProtocol, size, r.maxPayload)
	}
	payload, err := r.take(size + 2)
	if err != nil {
		return err
	}
	if string(payload[size:]) != "\r\n" {
		return fmt.Errorf("%w: a message is longer than it claims", ErrProtocol)
	}
	op.Header, op.Body = payload[:headerSize], payload[headerSize:size]
	return nil
}

// take reads n bytes, without a copy if they fit the buffer.
func (r *Reader) take(n int) ([]byte, error) {
	if n > bufferBytes {
		large := slices.Grow(r.large[:0], n)[:n]
		if n <= 2*bufferBytes { // as each frame of a fast link is
			r.large = large
		}
		_, err := io.ReadFull(r.in, large)
		return large, err
	}
	payload, err := r.in.Peek(n)
	if err != nil {
		return nil, err
	}
	_, err = r.in.Discard(n)
	return payload, err
}

func (r *Reader) malformed() error {
	return fmt.Errorf("%w: %.40q", ErrProtocol, bytes.TrimSpace(r.line))
}

func number(digits []byte) (n int, ok bool) {
	if len(digits) == 0 || len(digits) > 9 {
		return 0, false
	}
	for _, c := range digits {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = 10*n + int(c-'0')
	}
	return n, true
}
