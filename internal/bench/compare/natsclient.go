//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go"
)

const (
	natsHeaderStart = "NATS/1.0\r\n"
	socketBytes     = 256 << 10 // a client's buffer, and more than any message
)

// natsBrokers are two sites that serve NATS clients: weir's, or nats-server's.
type natsBrokers struct {
	*trial
	clients  [2]string
	accounts bool
}

// natsClient speaks the protocol itself. nats.go allocates for each header, and
// would take as much of the processor as the brokers that it is to measure.
type natsClient struct {
	conn    net.Conn
	pending []byte
	writing sync.Mutex
}

func (b *natsBrokers) connect(c channel, to *sink) (publisher, error) {
	if _, err := b.client(c.from.other(), c, "SUB "+c.Subject+" 1\r\n", to); err != nil {
		return nil, err
	}
	return b.client(c.from, c, "", nil)
}

func (b *natsBrokers) client(at site, c channel, subscription string, to *sink) (*natsClient, error) {
	conn, err := b.dial(at, b.clients[at])
	if err != nil {
		return nil, err
	}
	var login string
	if b.accounts {
		account := natsAccounts[1]
		if c.urgent() {
			account = natsAccounts[0]
		}
		login = fmt.Sprintf(`,"user":%[1]q,"pass":%[1]q`, account)
	}
	client := &natsClient{conn: conn}
	b.running.Go(func() { client.read(to) })
	return client, client.write(fmt.Appendf(nil, "CONNECT {\"verbose\":false,\"headers\":true%s}\r\n%s", login, subscription))
}

func (c *natsClient) publish(m message) {
	header := len(natsHeaderStart) + len(m.attributes) + 2
	out := append(append(append(c.pending, "HPUB "...), m.subject...), ' ')
	out = append(strconv.AppendInt(out, int64(header), 10), ' ')
	out = append(strconv.AppendInt(out, int64(header+len(m.data)), 10), "\r\n"+natsHeaderStart...)
	c.pending = append(append(append(append(out, m.attributes...), "\r\n"...), m.data...), "\r\n"...)
}

func (c *natsClient) flush() error {
	err := c.write(c.pending)
	c.pending = c.pending[:0]
	return err
}

func (c *natsClient) write(text []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.conn.Write(text)
	return err
}

// read returns when the connection ends. What a broker then fails to deliver counts as lost.
func (c *natsClient) read(to *sink) {
	in := bufio.NewReaderSize(c.conn, socketBytes)
	var subject []byte
	for {
		line, err := in.ReadSlice('\n')
		if err != nil {
			return
		}
		verb, rest, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
		switch string(verb) {
		case "PING":
			_ = c.write([]byte("PONG\r\n")) // the next read fails too
		case "HMSG":
			subject = append(subject[:0], rest[:max(bytes.IndexByte(rest, ' '), 0)]...)
			rest, size := cutLastNumber(rest)
			_, header := cutLastNumber(rest)
			payload, err := in.Peek(size + 2)
			if err != nil {
				return
			}
			to.take(subject, payload[len(natsHeaderStart):size], header-len(natsHeaderStart))
			_, _ = in.Discard(len(payload)) // it has them
		}
	}
}

func cutLastNumber(line []byte) (before []byte, n int) {
	space := bytes.LastIndexByte(line, ' ')
	n, _ = leadingNumber(line[space+1:])
	return line[:max(space, 0)], n
}

// flood uses nats.go, as the programs of a plant would.
func (b *natsBrokers) flood(c channel, cloudEvents bool, to *sink) (func(int) error, error) {
	var conns [2]*nats.Conn
	for at, address := range b.clients {
		conn, err := nats.Connect(address, nats.NoReconnect(), nats.Timeout(setupPatience))
		if err != nil {
			return nil, err
		}
		b.atEnd(conn.Close)
		conns[at] = conn
	}
	subscription, err := conns[c.from.other()].Subscribe(c.Subject, func(*nats.Msg) { to.arrived.Add(1) })
	if err != nil {
		return nil, err
	}
	m, data, id := c.Template(), newNoise(), 0
	if !cloudEvents {
		m.Header = nil
	}
	return func(count int) error {
		for range count {
			if m.Data = data.next(c.Bytes); cloudEvents {
				id++
				m.Header.Set("ce-id", strconv.Itoa(id))
			}
			if err := conns[c.from].PublishMsg(m); err != nil {
				return err
			}
		}
		return nil
	}, subscription.SetPendingLimits(-1, -1)
}
