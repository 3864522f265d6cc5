// Package wire holds the messages of the link protocol, generated from
// schemas/*.proto, and the CloudEvent that wraps each.
package wire

//go:generate ./generate.sh

import (
	"fmt"
	"strconv"
	"time"

	"github.com/cloudevents/sdk-go/binding/format/protobuf/v2/pb"
	"google.golang.org/protobuf/proto"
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

// Wrap appends to dst the CloudEvent that carries frame number n. The source
// names one end of one connection.
func Wrap(dst []byte, source string, n uint64, f *Frame) []byte {
	ce := pb.CloudEvent{
		Id:          strconv.FormatUint(n, 10),
		Source:      source,
		SpecVersion: "1.0",
		Type:        TypeQM,
		Data:        &pb.CloudEvent_BinaryData{BinaryData: Bytes(f)},
	}
	if len(f.Batch) > 0 {
		ce.Type = TypeData
	}
	dst, err := proto.MarshalOptions{}.MarshalAppend(dst, &ce)
	if err != nil {
		panic(err) // only for a source that is not UTF-8
	}
	return dst
}

// Unwrap reads the frame in a link message. The frame shares no memory with it.
func Unwrap(message []byte) (*Frame, error) {
	var ce pb.CloudEvent
	if err := proto.Unmarshal(message, &ce); err != nil {
		return nil, fmt.Errorf("a link message is no CloudEvent: %w", err)
	}
	if ce.Type != TypeQM && ce.Type != TypeData {
		return nil, fmt.Errorf("a link message has the unknown type %.40q", ce.Type)
	}
	f := new(Frame)
	if err := f.UnmarshalVT(ce.GetBinaryData()); err != nil {
		return nil, fmt.Errorf("a link message holds no frame: %w", err)
	}
	return f, nil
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
