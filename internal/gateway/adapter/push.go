package adapter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/gateway"
	"github.com/weir-mesh/weir/internal/gateway/tray"
	"github.com/weir-mesh/weir/internal/httpevent"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/signing"
)

const (
	// window is small, since an alarm waits behind what the adapter holds already.
	window = 16
	// startWait bounds the node's wait for a subscription, which it keeps trying for.
	startWait = 30 * time.Second
	// grace lets a call end when the node stops, so that its event does not come again.
	grace = time.Second
	// drainBytes of a response are read, to keep its connection.
	drainBytes = 64 << 10
)

// pusher sends one event at a time, and acknowledges it only after a 2xx.
type pusher struct {
	*adapter
	node Node
	rack *tray.Rack
}

func (p *pusher) run(ctx context.Context, tried func()) {
	defer time.AfterFunc(startWait, tried).Stop()
	var failures backoff
	for {
		err := p.serve(ctx, func() { failures = backoff{}; tried() })
		if ctx.Err() == nil {
			p.failed(fmt.Errorf("it is not subscribed: %w", err))
		}
		if tried(); !ctxtime.Sleep(ctx, failures.after(err)) {
			return
		}
	}
}

// serve returns why its subscription has ended, or did not begin.
func (p *pusher) serve(ctx context.Context, subscribed func()) error {
	conn, err := p.node.Dial(p.User)
	if err != nil {
		return err
	}
	defer conn.NATS.Close()
	options := inbox.Options{Request: api.SubRequest{Subject: p.Subject, Name: p.Name, Require: p.Require.Values()}, Durable: p.Durable()}
	if p.Durable() {
		options.Request.Window = window
	} else {
		options.Resubscribed = func() {
			p.failed(errors.New("it fell behind its node, and events were missed; give it a max-rate or a delivery guarantee"))
		}
	}
	events, err := p.rack.Open(ctx, conn, options)
	if err != nil {
		return err
	}
	p.update(func(*api.Adapter) { p.events = events })
	defer p.update(func(s *api.Adapter) { s.Dropped, p.events = s.Dropped+total(events.Dropped()), nil })
	defer events.Close()
	p.worked(0)
	subscribed()

	calling, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	defer context.AfterFunc(ctx, func() { ctxtime.Sleep(calling, grace); hangUp() })()
	for ctx.Err() == nil {
		switch d, err := events.Take(); {
		case err != nil:
			return err
		case d != nil:
			p.deliver(ctx, calling, events, *d)
		default:
			select {
			case <-events.Changed():
			case <-ctx.Done():
			}
		}
	}
	return ctx.Err()
}

// deliver tries until the event is taken, given up or expired, or its subscription or ctx ends.
func (p *pusher) deliver(ctx, calling context.Context, events *tray.Tray, d inbox.Delivery) {
	for failures := new(backoff); ; {
		err := p.post(calling, d.Msg)
		if err == nil {
			d.AckAsync()
			p.worked(1)
			return
		}
		if ctx.Err() != nil {
			return
		}
		var details []any
		if natsevent.NodeHeader(d.Msg, api.HeaderConfidentiality) == "" {
			details = excerptOf(err) // it may quote the event
		}
		givenUp, err := p.giveUp(ctx, d, err)
		if p.failed(err, details...); givenUp {
			d.AckAsync()
			return
		}
		if !ctxtime.Sleep(ctx, failures.after(err)) || events.Ended() || events.Expire(d) {
			return
		}
	}
}

func (p *pusher) post(ctx context.Context, msg *nats.Msg) error {
	header, body, err := httpevent.Binary(msg)
	if p.Structured || err != nil {
		header, body = httpevent.Structured(msg)
	}
	header.Set(api.HeaderSubject, natsevent.Escape(natsevent.NodeHeader(msg, api.HeaderSubject)))
	response, err := p.endpoint.call(ctx, http.MethodPost, header, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, drainBytes) // the status has settled it
	return nil
}

// giveUp deals with an event that the webhook will never take, and says what has become of it.
func (p *pusher) giveUp(ctx context.Context, d inbox.Delivery, failure error) (givenUp bool, problem error) {
	r, refused := errors.AsType[*refusal](failure)
	switch {
	case !refused || !r.isForTheEvent():
		return false, failure
	case p.DeadLetter != "":
		if err := p.publishDead(ctx, d.Msg, r); err != nil {
			return false, fmt.Errorf("%w. The event cannot go to %s either: %w", failure, p.DeadLetter, err)
		}
		p.update(func(s *api.Adapter) { s.DeadLetters++ })
		return true, fmt.Errorf("%w. The event has gone to %s", failure, p.DeadLetter)
	case p.Durable():
		return false, fmt.Errorf("%w. The event is guaranteed, so it is tried again and the others wait; to set such events aside, give the adapter a dead-letter", failure)
	}
	p.update(func(s *api.Adapter) { s.Dropped++ })
	return true, fmt.Errorf("%w. The event is dropped", failure)
}

// ofOnePublication are the attributes that a dead letter does not keep.
var ofOnePublication = []string{"replyto", "maxlatency", "validity", "expirytime", "supersede", "delivery", "period", "bandwidth", signing.Attribute}

// publishDead keeps the source and the id, so that a retry is stored once.
func (p *pusher) publishDead(ctx context.Context, msg *nats.Msg, cause *refusal) error {
	r := natsevent.Decode(msg, time.Now())
	for _, name := range ofOnePublication {
		r.Event.SetExtension(name, nil)
	}
	r.Event.SetExtension("deadsubject", strings.ToValidUTF8(r.Subject, "?"))
	r.Event.SetExtension("deadreason", fmt.Sprintf("the webhook of the adapter %s answered %d", p.Name, cause.status))
	if group := natsevent.NodeHeader(msg, api.HeaderConfidentiality); group != "" {
		r.Event.SetExtension("confidentiality", group)
	}
	if p.Durable() {
		r.Event.SetExtension("delivery", p.Require.Delivery.String())
	}
	letter, err := natsevent.Encode(ctx, p.DeadLetter, r.Event, nil)
	if err != nil {
		return err
	}
	_, err = p.node.Publish(ctx, gateway.Publication{
		User: p.User, Subject: p.DeadLetter, Events: []httpevent.Message{{Header: signing.HeaderBlock(letter.Header), Body: letter.Data}},
	})
	return err
}
