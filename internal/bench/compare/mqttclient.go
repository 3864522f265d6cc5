//go:build linux

package main

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"

	"github.com/weir-mesh/weir/internal/mqtt/packet"
)

// mqttClient speaks MQTT 3.1.1 at QoS 0, with no allocation for a message.
type mqttClient struct {
	conn             net.Conn
	topic            string
	payload, pending []byte
}

func (b *mosquittoBrokers) connect(c channel, to *sink) (publisher, error) {
	topic := packet.Topic(c.Subject)
	subscribe := append(appendText([]byte{0, 1}, topic), 0) // its id, the filter and the QoS
	subscriber, err := b.client(c.from.other(), appendPacket(nil, byte(packet.Subscribe)<<4|2, subscribe))
	if err != nil {
		return nil, err
	}
	b.running.Go(func() { readMQTT(subscriber, to) })
	conn, err := b.client(c.from, nil)
	return &mqttClient{conn: conn, topic: topic}, err
}

func (b *mosquittoBrokers) client(at site, more []byte) (net.Conn, error) {
	conn, err := b.dial(at, b.clients[at])
	if err != nil {
		return nil, err
	}
	// Level 4, a clean session, a keep-alive that outlasts any run, and no client id.
	hello := appendText(append(appendText(nil, "MQTT"), 4, 2, 0xff, 0xff), "")
	_, err = conn.Write(append(appendPacket(nil, byte(packet.Connect)<<4, hello), more...))
	return conn, err
}

func appendText(dst []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(text))), text...)
}

func appendPacket(dst []byte, first byte, body []byte) []byte {
	return append(binary.AppendUvarint(append(dst, first), uint64(len(body))), body...)
}

func (c *mqttClient) publish(m message) {
	c.payload = append(append(c.payload[:0], m.attributes...), m.data...)
	c.pending = packet.AppendPublish(c.pending, 0, packet.Message{Topic: c.topic, Payload: c.payload})
}

func (c *mqttClient) flush() error {
	_, err := c.conn.Write(c.pending)
	c.pending = c.pending[:0]
	return err
}

// readMQTT returns when the connection ends.
func readMQTT(conn io.Reader, to *sink) {
	for in := bufio.NewReaderSize(conn, socketBytes); ; {
		first, err := in.ReadByte()
		if err != nil {
			return
		}
		size, err := binary.ReadUvarint(in)
		if err != nil {
			return
		}
		body, err := in.Peek(int(size))
		if err != nil {
			return
		}
		if packet.Type(first>>4) == packet.Publish {
			to.take(nil, body[2+binary.BigEndian.Uint16(body):], 0)
		}
		_, _ = in.Discard(len(body)) // it has them
	}
}

func (b *mosquittoBrokers) flood(c channel, cloudEvents bool, to *sink) (func(int) error, error) {
	client, err := b.connect(c, to)
	events := newEvents(c.Stream)
	return func(count int) error {
		for range count {
			m := events.next()
			if !cloudEvents {
				m.attributes = nil
			}
			client.publish(m)
		}
		return client.flush()
	}, err
}
