// Package packet reads what MQTT 3.1 and 3.1.1 clients send, writes what a
// server sends them, and turns topics into subjects and back.
package packet

import "encoding/binary"

// Type is the upper half of a packet's first byte.
type Type byte

// The types.
const (
	Connect Type = iota + 1
	ConnAck
	Publish
	PubAck
	PubRec
	PubRel
	PubComp
	Subscribe
	SubAck
	Unsubscribe
	UnsubAck
	PingReq
	PingResp
	Disconnect
)

// Code is the answer to a CONNECT.
type Code byte

// The codes. BadVersion5 is MQTT 5's word for BadVersion.
const (
	Accepted Code = iota
	BadVersion
	BadClientID
	Unavailable
	BadLogin
	NotAuthorized
	BadVersion5 Code = 0x84
)

// Refused stands in a SUBACK in place of a QoS.
const Refused = 0x80

// Packet has the fields that its Type uses.
type Packet struct {
	Type Type
	ID   uint16
	Message
	Filters []Filter
}

// Message is what a PUBLISH carries.
type Message struct {
	Topic       string
	Payload     []byte
	QoS         byte
	Retain, Dup bool
}

// Filter is one entry of a SUBSCRIBE or an UNSUBSCRIBE.
type Filter struct {
	Text string
	QoS  byte
}

// Hello is what a CONNECT carries.
type Hello struct {
	// Level is 3 for MQTT 3.1, 4 for 3.1.1, and 5 for MQTT 5.
	Level              byte
	ClientID           string
	Clean              bool
	KeepAliveSeconds   uint16
	Will               *Message
	Username, Password string
}

// flags is the lower half of the first byte, but for a PUBLISH.
func (t Type) flags() byte {
	if t == PubRel || t == Subscribe || t == Unsubscribe {
		return 2
	}
	return 0
}

func appendHead(dst []byte, first byte, length int) []byte {
	return binary.AppendUvarint(append(dst, first), uint64(length))
}

// AppendConnAck appends the answer to a CONNECT.
func AppendConnAck(dst []byte, code Code, present bool) []byte {
	if code == BadVersion5 {
		return append(dst, byte(ConnAck)<<4, 3, 0, byte(code), 0) // with no properties
	}
	return append(dst, byte(ConnAck)<<4, 2, bit(present), byte(code))
}

// AppendAck appends a packet that holds an id, and for a SUBACK its codes.
func AppendAck(dst []byte, t Type, id uint16, codes ...byte) []byte {
	return append(binary.BigEndian.AppendUint16(appendHead(dst, byte(t)<<4|t.flags(), 2+len(codes)), id), codes...)
}

// AppendPingResp appends the answer to a PINGREQ.
func AppendPingResp(dst []byte) []byte { return append(dst, byte(PingResp)<<4, 0) }

// AppendPublish appends a PUBLISH. At QoS 0 it has no id.
func AppendPublish(dst []byte, id uint16, m Message) []byte {
	dst = appendHead(dst, byte(Publish)<<4|bit(m.Dup)<<3|m.QoS<<1|bit(m.Retain), 2+len(m.Topic)+2*int(bit(m.QoS > 0))+len(m.Payload))
	dst = append(binary.BigEndian.AppendUint16(dst, uint16(len(m.Topic))), m.Topic...)
	if m.QoS > 0 {
		dst = binary.BigEndian.AppendUint16(dst, id)
	}
	return append(dst, m.Payload...)
}

func bit(set bool) byte {
	if set {
		return 1
	}
	return 0
}
