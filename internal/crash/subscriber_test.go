//go:build linux

package crash

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/client"
	"github.com/weir-mesh/weir/internal/testmesh"
)

// subscriber reads until the plant ends. Each kind does what the manual asks of it to get every event once, and no more.
type subscriber struct {
	*account
	wire *wire
	// ready is closed once it has subscribed.
	ready     chan struct{}
	readyOnce sync.Once
}

func (s *subscriber) isReady() { s.readyOnce.Do(func() { close(s.ready) }) }

func (p *plant) readerLogin(s *subscriber) []nats.Option {
	return []nats.Option{nats.SetCustomDialer(s.wire), nats.Token(p.readerToken), nats.Timeout(testmesh.Patience)}
}

// withNATS is owed events only while it stays connected. It may lose its connection to nothing but its node's end.
func (p *plant) withNATS(s *subscriber) error {
	s.wire.set(func() { s.wire.spared = true })
	for p.ctx.Err() == nil {
		var nc *nats.Conn
		err := persist(p.ctx, func() (err error) {
			nc, err = s.wire.node.Connect(p.readerLogin(s)...)
			return err
		})
		if err != nil {
			return err
		}
		run, _ := s.wire.node.Ports() // none, if it has ended already
		err = s.listen(p.ctx, nc)
		nc.Close()
		if now, down := s.wire.node.Ports(); !errors.Is(err, nats.ErrConnectionClosed) || down == nil && now == run {
			return err
		}
		s.lapse()
	}
	return nil
}

func (s *subscriber) listen(ctx context.Context, nc *nats.Conn) error {
	sub, err := nc.SubscribeSync(s.subject)
	if err == nil {
		err = nc.Flush()
	}
	for s.isReady(); err == nil; {
		var m *nats.Msg
		if m, err = sub.NextMsgWithContext(ctx); err == nil {
			err = s.take(m.Subject, m.Data)
		}
	}
	return err
}

// withClient keeps nothing through a crash but the receipts of the events that it may not have acknowledged.
func (p *plant) withClient(s *subscriber) error {
	var receipts []string
	for p.ctx.Err() == nil {
		var c *client.Client
		var sub *client.Subscription
		err := persist(p.ctx, func() (err error) {
			if c, err = client.Connect("127.0.0.1:0", append(p.readerLogin(s), nats.ReconnectWait(100*time.Millisecond))...); err != nil {
				return err
			}
			if sub, err = c.Subscribe(p.ctx, s.subject, client.WithName(s.name), client.WithRequirement(s.need), client.WithProcessed(receipts...)); err != nil {
				c.Close()
			}
			return err
		})
		if err != nil {
			return err
		}
		s.isReady()
		life, crash := context.WithCancel(p.ctx)
		s.wire.set(func() { s.wire.crash = crash })
		receipts, err = s.consume(life, sub, receipts)
		crashed := life.Err() != nil && errors.Is(err, context.Canceled)
		crash()
		if c.Close(); !crashed {
			return err
		}
	}
	return nil
}

// consume acknowledges in batches, so that a crash finds events that are processed and not acknowledged.
func (s *subscriber) consume(ctx context.Context, sub *client.Subscription, receipts []string) ([]string, error) {
	for {
		m, err := sub.Next(ctx)
		if err != nil {
			return receipts, err
		}
		if err := s.take(m.Subject, m.Event.Data()); err != nil {
			return receipts, err
		}
		if m.Receipt == "" {
			continue
		}
		m.AckAsync()
		if receipts = append(receipts, m.Receipt); len(receipts) >= 100 {
			if err := sub.Flush(ctx); err != nil {
				return receipts, err
			}
			receipts = nil
		}
	}
}

// withHTTP resumes a durable stream after its last event. Only that acknowledges, so it ends each stream after a while.
func (p *plant) withHTTP(s *subscriber) error {
	client := s.wire.http()
	defer client.CloseIdleConnections()
	address := "http://127.0.0.1/v1/events/" + s.subject + "?" + url.Values{"name": {s.name}, "delivery": {s.need.Delivery.String()}, "timeout": {"3s"}}.Encode()
	for last := ""; p.ctx.Err() == nil; {
		var response *http.Response
		err := persist(p.ctx, func() error {
			request, err := http.NewRequestWithContext(p.ctx, http.MethodGet, address, nil)
			if err != nil {
				return err
			}
			request.Header.Set("Last-Event-ID", last)
			response, err = call(client, request, p.readerToken, http.StatusOK) //nolint:bodyclose // readStream does
			return err
		})
		if err != nil {
			return err
		}
		s.isReady()
		if last, err = s.readStream(response, last); err != nil {
			return err
		}
	}
	return nil
}

// readStream returns the id of the last whole event, however the stream ends.
func (s *subscriber) readStream(response *http.Response, last string) (string, error) {
	defer response.Body.Close()
	for lines, id := bufio.NewReader(response.Body), ""; ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return last, nil // it resumes
		}
		switch field, value, _ := strings.Cut(strings.TrimSpace(line), ": "); field {
		case "id":
			id = value
		case "data":
			var e struct {
				Subject string
				Data    json.RawMessage
			}
			if err := json.Unmarshal([]byte(value), &e); err != nil {
				return last, err
			}
			if err := s.take(e.Subject, e.Data); err != nil {
				return last, err
			}
			last = id
		}
	}
}

// withMQTT subscribes once, at QoS 2 in a persistent session.
func (p *plant) withMQTT(s *subscriber) error {
	unreleased := map[uint16]bool{}
	for subscribed := false; p.ctx.Err() == nil; subscribed = true {
		var conn net.Conn
		var present bool
		err := persist(p.ctx, func() (err error) {
			conn, present, err = s.wire.mqtt(s.name, p.readerToken)
			return err
		})
		if err != nil {
			return err
		}
		if present != subscribed {
			err = fmt.Errorf("the node says %v of whether it has the session", present)
		} else if !subscribed {
			_, err = exchange[*packets.SubackPacket](conn, &packets.SubscribePacket{
				FixedHeader: packets.FixedHeader{MessageType: packets.Subscribe, Qos: 1}, MessageID: 1,
				Topics: []string{strings.NewReplacer(".", "/", "*", "+").Replace(s.subject)}, Qoss: []byte{2},
			})
		}
		if err == nil {
			s.isReady()
			err = s.readPackets(conn, unreleased)
		}
		if conn.Close(); err != nil {
			return err
		}
	}
	return nil
}

// readPackets returns nil when the connection ends.
func (s *subscriber) readPackets(conn net.Conn, unreleased map[uint16]bool) error {
	for {
		packet, err := packets.ReadPacket(conn)
		if err != nil {
			return nil //nolint:nilerr // it connects again
		}
		var answer packets.ControlPacket
		switch packet := packet.(type) {
		case *packets.PublishPacket:
			if !unreleased[packet.MessageID] {
				if err := s.take(strings.ReplaceAll(packet.TopicName, "/", "."), packet.Payload); err != nil {
					return err
				}
			}
			unreleased[packet.MessageID] = true
			answer = &packets.PubrecPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubrec}, MessageID: packet.MessageID}
		case *packets.PubrelPacket:
			delete(unreleased, packet.MessageID)
			answer = &packets.PubcompPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubcomp}, MessageID: packet.MessageID}
		default:
			return fmt.Errorf("it got %v", packet)
		}
		_ = answer.Write(conn) // the next read fails too
	}
}
