// Package wire holds the messages of the link protocol, generated from
// schemas/*.proto, and the CloudEvent that wraps each.
package wire

//go:generate ./generate.sh

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Protocol is the version of the link protocol, and OldestProtocol the oldest
// that a peer may speak.
const (
	Protocol       = 1
	OldestProtocol = 1
)

// The CloudEvents types of link messages.
const (
	TypeQM   = "weir.qm"
	TypeData = "weir.data"
)

// The fields of a CloudEvent in the protobuf format that a link message has.
const (
	fieldID protowire.Number = iota + 1
	fieldSource
	fieldSpecVersion
	fieldType
	_ // attributes
	fieldBinaryData
)

// Wrap appends to dst the CloudEvent that carries frame number n. The source
// names one end of one connection. sdk-go's own types would copy each frame twice more.
func Wrap(dst []byte, source string, n uint64, f *Frame) []byte {
	kind := TypeQM
	if len(f.Batch) > 0 {
		kind = TypeData
	}
	var id [20]byte
	dst = protowire.AppendBytes(appendTag(dst, fieldID), strconv.AppendUint(id[:0], n, 10))
	dst = protowire.AppendString(appendTag(dst, fieldSource), source)
	dst = protowire.AppendString(appendTag(dst, fieldSpecVersion), "1.0")
	dst = protowire.AppendString(appendTag(dst, fieldType), kind)
	return AppendField(dst, fieldBinaryData, f)
}

func appendTag(dst []byte, field protowire.Number) []byte {
	return protowire.AppendTag(dst, field, protowire.BytesType)
}

// Sized is a message of this package.
type Sized interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// AppendField appends a message as a field of another.
func AppendField[M Sized](dst []byte, field protowire.Number, m M) []byte {
	size := m.SizeVT()
	dst = protowire.AppendVarint(appendTag(dst, field), uint64(size))
	dst = slices.Grow(dst, size)[:len(dst)+size]
	if _, err := m.MarshalToSizedBufferVT(dst); err != nil {
		panic(err) // the generated code has no way to fail
	}
	return dst
}

// NextField splits the first field off a serialized message. The value is nil unless it has a length.
func NextField(message []byte) (field protowire.Number, value, rest []byte, err error) {
	field, kind, tag := protowire.ConsumeTag(message)
	if tag < 0 {
		return 0, nil, nil, protowire.ParseError(tag)
	}
	var size int
	if kind == protowire.BytesType {
		value, size = protowire.ConsumeBytes(message[tag:])
	} else {
		size = protowire.ConsumeFieldValue(field, kind, message[tag:])
	}
	if size < 0 {
		return 0, nil, nil, protowire.ParseError(size)
	}
	return field, value, message[tag+size:], nil
}

// Unwrap reads the frame in a link message into f, whose memory it reuses. It shares none with the message.
func Unwrap(message []byte, f *Frame) error {
	var kind, data []byte
	for len(message) > 0 {
		field, value, rest, err := NextField(message)
		if err != nil {
			return fmt.Errorf("a link message is no CloudEvent: %w", err)
		}
		switch message = rest; field {
		case fieldType:
			kind = value
		case fieldBinaryData:
			data = value
		}
	}
	if string(kind) != TypeQM && string(kind) != TypeData {
		return fmt.Errorf("a link message has the unknown type %.40q", kind)
	}
	*f = Frame{QmEvent: f.QmEvent[:0], Batch: f.Batch[:0], Padding: f.Padding[:0]}
	if err := f.UnmarshalVT(data); err != nil {
		return fmt.Errorf("a link message holds no frame: %w", err)
	}
	return nil
}

// Bytes serializes a message of this package.
func Bytes(m interface{ MarshalVT() ([]byte, error) }) []byte {
	b, err := m.MarshalVT()
	if err != nil {
		panic(err) // the generated code has no way to fail
	}
	return b
}

// Micros is a duration as the wire carries it. It never goes below zero.
func Micros(d time.Duration) uint64 {
	return uint64(max(d, 0) / time.Microsecond)
}

// Duration reads microseconds from the wire. It stops at about 18 years, so
// that a few of them can be added without overflow.
func Duration(us uint64) time.Duration {
	return time.Duration(min(us, 1<<49)) * time.Microsecond
}
