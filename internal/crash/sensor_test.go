//go:build linux

package crash

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/qos"
)

// firstReading is the time of each sensor's event 0. The others follow a second apart.
var firstReading, _ = time.Parse(time.RFC3339, testmesh.Reading("", 0).Header.Get("ce-time"))

// reading is the data of a sensor's event. Value is the event's number.
type reading struct {
	Value int    `json:"value"`
	Note  string `json:"note"`
	Noise string `json:"noise"`
}

func (r reading) bytes() []byte {
	return fmt.Appendf(nil, `{"value":%d,"note":%q,"noise":%q}`, r.Value, r.Note, r.Noise)
}

// sensor publishes one stream at a steady rate, and catches up after an outage.
type sensor struct {
	*stream
	wire         *wire
	every        time.Duration
	noise        series
	marker       string
	acknowledged atomic.Int64
}

// newSensor takes an offer such as "priority=9 paths=2". The priority "mixed" differs from event to event.
func newSensor(subject string, every time.Duration, size int, offer string) *sensor {
	attributes := map[string]string{}
	for attribute := range strings.FieldsSeq(offer) {
		name, value, _ := strings.Cut(attribute, "=")
		attributes[name] = value
	}
	s := &sensor{every: every, noise: series{source: subject, size: size / 2, attributes: attributes}, marker: relayedMarker}
	s.stream = &stream{
		subject: subject, confidential: attributes["confidentiality"] != "",
		delivery: map[string]qos.Delivery{"at-least-once": qos.AtLeastOnce, "exactly-once": qos.ExactlyOnce}[attributes["delivery"]],
		owed:     func() int { return int(s.acknowledged.Load()) },
		identify: func(data []byte) (int, bool) {
			var got reading
			err := json.Unmarshal(data, &got)
			return got.Value, err == nil && bytes.Equal(data, s.data(got.Value))
		},
	}
	if s.confidential {
		s.marker = secretMarker
	} else if strings.HasPrefix(subject, "secret.") {
		s.marker = deliveredMarker
	}
	return s
}

func (s *sensor) data(id int) []byte {
	return reading{Value: id, Note: s.marker, Noise: hex.EncodeToString(s.noise.data(id))}.bytes()
}

func (s *sensor) message(id int) *nats.Msg {
	m := testmesh.Reading(s.subject, id)
	m.Data = s.data(id)
	m.Header.Set("ce-note", s.marker)
	for name, value := range s.noise.attributes {
		if value == "mixed" {
			value = strconv.Itoa(id * 7 % 10)
		}
		m.Header.Set("ce-"+name, value)
	}
	return m
}

// pace has send publish the events from first up to end as they come due, up to a burst at a time.
func (p *plant) pace(s *sensor, burst int, send func(first, end int) error) error {
	for start, next := time.Now(), 0; ; {
		select {
		case <-p.enough:
			return nil
		case <-p.ctx.Done():
			return nil
		case <-time.After(time.Until(start.Add(time.Duration(next) * s.every))):
		}
		end := min(int(time.Since(start)/s.every)+1, next+burst)
		if err := send(next, end); err != nil {
			return fmt.Errorf("event %d: %w", next, err)
		}
		if next = end; s.delivery != qos.AtMostOnce {
			s.acknowledged.Store(int64(end))
		}
	}
}

func (p *plant) sensorLogin(s *sensor) []nats.Option {
	return []nats.Option{nats.SetCustomDialer(s.wire), nats.Token(p.sensorToken)}
}

func (p *plant) byNATS(s *sensor) error {
	r := &retrier{burst: 16, drains: true, compose: s.message, options: p.sensorLogin(s)}
	defer func() { r.nc.Close() }()
	return p.pace(s, r.burst, func(_, end int) error { return r.insist(p.ctx, s.wire.node, end) })
}

// unacknowledged sends each event once, if its node is there.
func (p *plant) unacknowledged(s *sensor) error {
	var nc *nats.Conn
	defer func() { nc.Close() }()
	return p.pace(s, 1, func(id, _ int) error {
		if nc == nil || nc.IsClosed() {
			nc, _ = s.wire.node.Connect(p.sensorLogin(s)...) // the next event tries again
		}
		_ = nc.PublishMsg(s.message(id)) // it may be lost
		return nil
	})
}

func (p *plant) byHTTP(s *sensor) error {
	client := s.wire.http()
	defer client.CloseIdleConnections()
	post := func(m *nats.Msg) error {
		request, err := http.NewRequestWithContext(p.ctx, http.MethodPost, "http://127.0.0.1/v1/events/"+s.subject, bytes.NewReader(m.Data))
		if err != nil {
			return err
		}
		for name := range m.Header {
			request.Header.Set(name, m.Header.Get(name))
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := call(client, request, p.sensorToken, http.StatusAccepted)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		return err
	}
	return p.pace(s, 1, func(id, _ int) error { return persist(p.ctx, func() error { return post(s.message(id)) }) })
}

// call takes any other status for a wrong answer, but that of a node that stops, or has yet to miss the client's last connection.
func call(client *http.Client, request *http.Request, token string, want int) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := client.Do(request)
	if err != nil || response.StatusCode == want {
		return response, err
	}
	defer response.Body.Close()
	problem, _ := io.ReadAll(response.Body) // the status is the error
	if response.StatusCode == http.StatusServiceUnavailable || response.StatusCode == http.StatusConflict {
		return nil, fmt.Errorf("%s: %s", response.Status, problem)
	}
	return nil, fmt.Errorf("%w: %s: %s", errWrongAnswer, response.Status, problem)
}

// byMQTT sends bare data at QoS 2, so only the session can tell a retry. It uses few packet ids, as a small device does.
func (p *plant) byMQTT(s *sensor) error {
	var conn net.Conn
	return p.pace(s, 1, func(id, _ int) error {
		publish := &packets.PublishPacket{
			FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: 2},
			TopicName:   strings.ReplaceAll(s.subject, ".", "/"), MessageID: uint16(id%3 + 1), Payload: s.data(id),
		}
		release := &packets.PubrelPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubrel, Qos: 1}, MessageID: publish.MessageID}
		received := false
		return persist(p.ctx, func() (err error) {
			if conn == nil {
				if conn, _, err = s.wire.mqtt(s.subject, p.sensorToken); err != nil {
					return err
				}
			}
			if !received {
				_, err = exchange[*packets.PubrecPacket](conn, publish)
				received, publish.Dup = err == nil, true
			}
			if received {
				_, err = exchange[*packets.PubcompPacket](conn, release)
			}
			if err != nil {
				conn.Close()
				conn = nil
			}
			return err
		})
	})
}
