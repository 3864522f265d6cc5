package link

import (
	"cmp"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

// The tags of the fields of wire.DataEvent that most events have.
const (
	tagSlot        = 1<<3 | uint64(protowire.VarintType)
	tagSubjectEdit = 2<<3 | uint64(protowire.BytesType)
	tagReplyEdit   = 3<<3 | uint64(protowire.BytesType)
	tagHeaderEdit  = 4<<3 | uint64(protowire.BytesType)
	tagBody        = 5<<3 | uint64(protowire.BytesType)
	tagRoutes      = 7<<3 | uint64(protowire.BytesType)
	tagSeqSteps    = 8<<3 | uint64(protowire.BytesType)
	tagPublisher   = 9<<3 | uint64(protowire.Fixed64Type)
	tagSerialStep  = 10<<3 | uint64(protowire.VarintType)
	tagTimeStep    = 11<<3 | uint64(protowire.VarintType)
	tagTimesUs     = 12<<3 | uint64(protowire.BytesType)
)

// A link remembers maxKnownRoutes of those that take maxKnownRouteBytes or less.
const maxKnownRoutes, maxKnownRouteBytes = 1 << 14, 48

// unpacked is a DataEvent that is read without allocating. Its edits and its body are parts
// of the batch, and its steps and times are valid until the next is read.
type unpacked struct {
	wire.DataEvent
	// routes stands for Routes, and publisher is where Publisher points.
	routes    []*event.Route
	publisher uint64
	// known holds routes by their serialized form. Subjects outnumber slots, so the same come again and again.
	known map[string]*event.Route
}

// read leaves the rarer fields, one at a time, to the generated code.
func (u *unpacked) read(message []byte) error {
	u.DataEvent, u.routes = wire.DataEvent{SeqSteps: u.SeqSteps[:0], TimesUs: u.TimesUs[:0]}, u.routes[:0]
	for len(message) > 0 {
		tag, number, value, size := firstField(message)
		if size < 0 {
			return protowire.ParseError(size)
		}
		var err error
		switch tag {
		case tagSlot:
			u.Slot = uint32(number)
		case tagSubjectEdit:
			u.SubjectEdit = value
		case tagReplyEdit:
			u.ReplyEdit = value
		case tagHeaderEdit:
			u.HeaderEdit = value
		case tagBody:
			u.Body = value
		case tagRoutes:
			err = u.addRoute(value)
		case tagSeqSteps:
			u.SeqSteps, err = appendPacked(u.SeqSteps, value, protowire.DecodeZigZag)
		case tagPublisher:
			u.publisher, u.Publisher = number, &u.publisher
		case tagSerialStep:
			u.SerialStep = protowire.DecodeZigZag(number)
		case tagTimeStep:
			u.TimeStep = protowire.DecodeZigZag(number)
		case tagTimesUs:
			u.TimesUs, err = appendPacked(u.TimesUs, value, func(us uint64) uint64 { return us })
		default:
			err = u.UnmarshalVT(message[:size])
		}
		if err != nil {
			return err
		}
		message = message[size:]
	}
	return nil
}

// firstField gives a number or a value, as the field's type is. A negative size is one of protowire's errors.
func firstField(message []byte) (tag, number uint64, value []byte, size int) {
	if len(message) >= 2 && message[0] >= 1<<3 && message[0]|message[1] < 0x80 { // the tag and what follows are a byte each
		switch tag, next := uint64(message[0]), int(message[1]); {
		case protowire.Type(tag&7) == protowire.VarintType:
			return tag, uint64(next), nil, 2
		case protowire.Type(tag&7) == protowire.BytesType && 2+next <= len(message):
			return tag, 0, message[2 : 2+next], 2 + next
		}
	}
	field, kind, head := protowire.ConsumeTag(message)
	if head < 0 {
		return 0, 0, nil, head
	}
	switch rest := message[head:]; kind {
	case protowire.VarintType:
		number, size = protowire.ConsumeVarint(rest)
	case protowire.Fixed64Type:
		number, size = protowire.ConsumeFixed64(rest)
	case protowire.BytesType:
		value, size = protowire.ConsumeBytes(rest)
	default:
		size = protowire.ConsumeFieldValue(field, kind, rest)
	}
	if size < 0 {
		return 0, 0, nil, size
	}
	return protowire.EncodeTag(field, kind), number, value, head + size
}

func appendPacked[T int64 | uint64](dst []T, packed []byte, convert func(uint64) T) ([]T, error) {
	for len(packed) > 0 {
		number, size := protowire.ConsumeVarint(packed)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		dst, packed = append(dst, convert(number)), packed[size:]
	}
	return dst, nil
}

func (u *unpacked) addRoute(serialized []byte) (err error) {
	route := u.known[string(serialized)]
	if route == nil {
		if route, err = readRoute(serialized); err != nil {
			return err
		}
		if u.known == nil || len(u.known) == maxKnownRoutes {
			u.known = map[string]*event.Route{}
		}
		if len(serialized) <= maxKnownRouteBytes {
			u.known[string(serialized)] = route
		}
	}
	u.routes = append(u.routes, route)
	return nil
}

func readRoute(serialized []byte) (*event.Route, error) {
	var r wire.Route
	if err := r.UnmarshalVT(serialized); err != nil {
		return nil, err
	}
	return &event.Route{
		Path: r.Path, Plain: r.Plain, Queues: r.Queues, Subscriptions: r.Subscriptions, Ordered: r.Ordered, Lane: r.Lane,
		Flow: r.Flow, InOrder: r.InOrder, Grant: r.Grant, Prompt: r.Prompt,
	}, cmp.Or(checkAll(r.Path, identity.CheckName), checkAll(r.Queues, subject.CheckQueue))
}
