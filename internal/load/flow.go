// Package load publishes steady streams of CloudEvents through plain NATS
// clients, and measures what arrives. Both ends are in one process, so they
// share a clock.
package load

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

const probeEvery = 50 * time.Millisecond

// Stream describes what one sensor publishes.
type Stream struct {
	Subject   string
	Priority  int
	Validity  time.Duration // zero is for ever
	PerSecond float64
	Bytes     int // of each event's data
	// JSON, if set, gives the data of event n, which is padded to Bytes.
	// Otherwise the data is random, and so incompressible.
	JSON func(n int) string
}

// Flow is a stream from a publisher to a subscriber, with the record of its events.
type Flow struct {
	Meter
	stream                Stream
	publisher, subscriber *nats.Conn
}

// Open connects both clients, and returns once the subscription works from end to end.
func Open(ctx context.Context, publisherURL, subscriberURL string, s Stream) (*Flow, error) {
	f := &Flow{stream: s}
	if err := f.connect(ctx, publisherURL, subscriberURL); err != nil {
		f.Close()
		return nil, fmt.Errorf("opening a flow on %s: %w", s.Subject, err)
	}
	return f, nil
}

func (f *Flow) connect(ctx context.Context, publisherURL, subscriberURL string) (err error) {
	options := []nats.Option{nats.NoReconnect(), nats.Timeout(20 * time.Second)}
	if f.publisher, err = nats.Connect(publisherURL, options...); err != nil {
		return err
	}
	if f.subscriber, err = nats.Connect(subscriberURL, options...); err != nil {
		return err
	}
	probed, markProbed := context.WithCancel(context.Background())
	defer markProbed()
	subscription, err := f.subscriber.Subscribe(f.stream.Subject, func(m *nats.Msg) {
		if n, err := strconv.Atoi(m.Header.Get("ce-id")); err == nil {
			f.Arrive(n, time.Now())
		} else {
			markProbed()
		}
	})
	if err != nil {
		return err
	}
	if err := subscription.SetPendingLimits(-1, -1); err != nil {
		return err
	}
	// A probe works on any NATS server, which the node's API would not.
	for {
		if err := f.publisher.Publish(f.stream.Subject, nil); err != nil {
			return err
		}
		select {
		case <-probed.Done():
			return nil
		case <-ctx.Done():
			return fmt.Errorf("nothing reached the subscriber: %w", ctx.Err())
		case <-time.After(probeEvery):
		}
	}
}

// Publish sends the stream until ctx ends. It keeps to a schedule, so a late
// wake-up is made good and the rate holds.
func (f *Flow) Publish(ctx context.Context) error {
	m := f.stream.Template()
	start := time.Now()
	for sent := 0; ctx.Err() == nil; {
		due := start.Add(time.Duration(float64(sent) / f.stream.PerSecond * float64(time.Second)))
		if wait := time.Until(due); wait > 0 {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
			continue
		}
		f.stream.fill(m, f.Send(time.Now()))
		if err := f.publisher.PublishMsg(m); err != nil {
			return fmt.Errorf("publishing on %s: %w", f.stream.Subject, err)
		}
		sent++
	}
	return nil
}

// Close disconnects both clients.
func (f *Flow) Close() {
	f.publisher.Close()
	f.subscriber.Close()
}

// Template is an event of the stream, but for its id and the content of its data.
func (s Stream) Template() *nats.Msg {
	m := nats.NewMsg(s.Subject)
	m.Data = make([]byte, s.Bytes)
	m.Header.Set("ce-specversion", "1.0")
	m.Header.Set("ce-source", "//sensors/"+s.Subject)
	m.Header.Set("ce-type", "sensor.reading")
	m.Header.Set("ce-priority", strconv.Itoa(s.Priority))
	m.Header.Set("ce-datacontenttype", "application/octet-stream")
	if s.JSON != nil {
		m.Header.Set("ce-datacontenttype", "application/json")
	}
	if s.Validity > 0 {
		m.Header.Set("ce-validity", s.Validity.String())
	}
	return m
}

func (s Stream) fill(m *nats.Msg, n int) {
	m.Header.Set("ce-id", strconv.Itoa(n))
	if s.JSON != nil {
		m.Data = fmt.Appendf(m.Data[:0], "%-*s", s.Bytes, s.JSON(n))
		return
	}
	_, _ = rand.Read(m.Data) // never fails
}
