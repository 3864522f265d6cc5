package cluster

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/recent"
	"github.com/weir-mesh/weir/qos"
)

const (
	// captureBatch events await a stream's acknowledgement together, for captureTimeout.
	captureBatch   = 256
	captureTimeout = 2 * time.Second
)

// capture keeps a durable subscription until ctx ends, and acknowledges each event once a stream has.
func (s *session) capture(ctx context.Context, pattern, share string) {
	defer s.setProblem(pattern, nil)
	for {
		err := s.serveCapture(ctx, pattern, share)
		if ctx.Err() != nil {
			return
		}
		if s.setProblem(pattern, fmt.Errorf("the capture of %s has no subscription: %w", pattern, err)); !ctxtime.Sleep(ctx, retryAfter) {
			return
		}
	}
}

func (s *session) serveCapture(ctx context.Context, pattern, share string) error {
	conn, err := s.node.Dial()
	if err != nil {
		return err
	}
	defer conn.NATS.Close()
	name := fmt.Sprintf("capture-%08x", xxhash.Sum64String(pattern)>>32)
	need := qos.Requirement{Delivery: qos.AtLeastOnce, Share: api.ClusterShare(share, name)}
	sub, err := inbox.Open(ctx, conn, inbox.Options{Durable: true, Request: api.SubRequest{Subject: pattern, Name: name, Require: need.Values(), Window: 4 * captureBatch}})
	if err != nil {
		return err
	}
	defer sub.Close()
	s.setProblem(pattern, nil)

	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	events := make(chan inbox.Delivery, captureBatch)
	helpers.Go(func() { end(feed(ctx, sub, events)) })
	helpers.Go(func() { end(s.reportLoad(ctx, conn, sub)) })
	var batch []inbox.Delivery
	for ctx.Err() == nil {
		if len(batch) == 0 {
			select {
			case d := <-events:
				batch = append(batch, d)
			case <-ctx.Done():
				continue
			}
		}
		for len(batch) < captureBatch && len(events) > 0 {
			batch = append(batch, <-events)
		}
		batch, err = s.store(batch)
		if s.setProblem(pattern, explainCapture(pattern, err)); err != nil {
			ctxtime.Sleep(ctx, retryAfter)
		}
	}
	return context.Cause(ctx)
}

func feed(ctx context.Context, sub *inbox.Subscription, events chan<- inbox.Delivery) error {
	for {
		d, err := sub.Next(ctx)
		if err != nil {
			return err
		}
		select {
		case events <- d:
		case <-ctx.Done():
		}
	}
}

func (s *session) reportLoad(ctx context.Context, conn *nodeconn.Conn, sub *inbox.Subscription) error {
	for {
		if err := conn.NATS.Publish(api.SubjectLoad, lightLoad(sub.Deliver())); err != nil || !ctxtime.Sleep(ctx, s.beat()) {
			return err
		}
	}
}

// store returns the events that no stream has acknowledged, and the first reason.
func (s *session) store(batch []inbox.Delivery) (left []inbox.Delivery, failure error) {
	answers := make([]jetstream.PubAckFuture, len(batch))
	for i, d := range batch {
		if !d.Expires.IsZero() && time.Now().After(d.Expires) {
			d.Expire()
		} else if answers[i], failure = s.js.PublishMsgAsync(forStream(d.Msg), jetstream.WithRetryAttempts(0)); failure != nil {
			batch, left = batch[:i], batch[i:]
			break
		}
	}
	var refused []inbox.Delivery
	for i, d := range batch {
		if answers[i] == nil {
			continue
		}
		select {
		case <-answers[i].Ok():
			d.AckAsync()
			s.update(func(c *api.Cluster) { c.Captured++ })
		case err := <-answers[i].Err():
			if refused = append(refused, d); len(refused) == 1 {
				failure = err
			}
		}
	}
	return append(refused, left...), failure
}

// forStream gives an event an id that is the same on every node, so that the stream stores it once.
func forStream(msg *nats.Msg) *nats.Msg {
	r := natsevent.Decode(msg, time.Now())
	key := recent.KeyOf(r.Subject, []byte(r.Event.Source()), []byte(r.Event.ID()))
	header := maps.Clone(msg.Header)
	// With headers of NATS's, a publisher could have the stream refuse the event for ever, or purge others.
	maps.DeleteFunc(header, func(name string, _ []string) bool {
		return strings.HasPrefix(strings.ToLower(name), "nats-") || name == api.HeaderReceipt || name == api.HeaderValidFor || name == api.HeaderReply
	})
	header.Set(jetstream.MsgIDHeader, hex.EncodeToString(key[:]))
	return &nats.Msg{Subject: capturePrefix + r.Subject, Header: header, Data: msg.Data}
}

func explainCapture(pattern string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrMaxPayload):
		return fmt.Errorf("the events on %s wait behind one that is too large for the cluster; raise its max_payload to 2MB", pattern)
	}
	return fmt.Errorf("the events on %s wait, as no stream takes them (%w); check that one has the subject %s, a leader, and room", pattern, err, capturePrefix+pattern)
}
