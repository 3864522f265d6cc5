package client

import (
	"errors"
	"fmt"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/qos"
)

// SubscribeOption changes how [Client.Subscribe] subscribes.
type SubscribeOption func(*subscribeOptions) error

type subscribeOptions struct {
	inbox.Options
	guaranteed bool
}

func (o *subscribeOptions) apply(options []SubscribeOption) error {
	for _, option := range options {
		if err := option(o); err != nil {
			return err
		}
	}
	o.Durable = o.guaranteed && o.Request.Name != ""
	if !o.Durable && (o.Request.Window != 0 || len(o.Request.Processed) > 0) {
		return errors.New("a window and receipts are for a durable subscription; give it a name, and require a delivery guarantee")
	}
	return nil
}

// WithName names the subscription, for [Client.Why] and `weir why`. A name is
// unique on its node, and has up to 63 letters, digits, - and _.
//
// With a requirement of a Delivery above [qos.AtMostOnce], the name makes it
// durable: events wait while it has no client, until it expires or
// [Client.RemoveDurable] ends it. It has one client at a time, who must give the
// same subject and requirement, and acknowledge each event.
func WithName(name string) SubscribeOption {
	return func(o *subscribeOptions) error {
		o.Request.Name = name
		return identity.CheckName(name)
	}
}

// WithRequirement admits only the publishers, paths and events that meet need.
// If need is out of range, the error of Subscribe wraps [qos.ErrMalformed]. The
// node refuses a filter that does not parse.
func WithRequirement(need qos.Requirement) SubscribeOption {
	return func(o *subscribeOptions) error {
		o.Request.Require, o.guaranteed = need.Values(), need.Delivery != qos.AtMostOnce
		return need.Check()
	}
}

// WithVerdicts calls f for each new reason why events are held back or late.
// The calls come one at a time on a goroutine of their own, in no order with
// the events, and may start before Subscribe returns.
func WithVerdicts(f func(Verdict)) SubscribeOption {
	return func(o *subscribeOptions) error {
		if o.Advised = nil; f != nil {
			o.Advised = func(v api.Verdict) { f(newVerdict(v)) }
		}
		return nil
	}
}

// WithBuffer sets how many bytes of events may wait for [Subscription.Next].
// The default is 64 MiB. Events that do not fit are dropped and counted. A
// durable subscription drops none, as its window bounds it: see [WithWindow].
func WithBuffer(bytes int) SubscribeOption {
	return func(o *subscribeOptions) error {
		if bytes <= 0 {
			return fmt.Errorf("the buffer is %d bytes; give a positive size", bytes)
		}
		o.BufferBytes = bytes
		return nil
	}
}

// WithWindow sets how many events of a durable subscription may await their
// acknowledgement, from 1 to 16,384. By default it is 256, or up to 4,096 for a
// client that acknowledges so many in 50 ms. When so many do, only events of a
// higher priority are handed over.
func WithWindow(events int) SubscribeOption {
	return func(o *subscribeOptions) error {
		if events < 1 || events > api.MaxWindow {
			return fmt.Errorf("the window is %d events; give from 1 to %d", events, api.MaxWindow)
		}
		o.Request.Window = events
		return nil
	}
}

// WithProcessed acknowledges, before a durable subscription yields anything,
// the events that an earlier run processed and may not have acknowledged.
//
// To process each event exactly once, save its [Message.Receipt] in the same
// transaction as its effect, acknowledge it, and pass the saved receipts at each
// start. A receipt may be forgotten once [Message.Ack] or [Subscription.Flush] has
// returned nil, and must be, as 16,384 may be passed at most.
func WithProcessed(receipts ...string) SubscribeOption {
	return func(o *subscribeOptions) error {
		o.Request.Processed = append(o.Request.Processed, receipts...)
		if n := len(o.Request.Processed); n > api.MaxWindow {
			return fmt.Errorf("%d receipts are more than %d; forget each once its acknowledgement is confirmed", n, api.MaxWindow)
		}
		return nil
	}
}

// WithResubscribed calls f each time that the subscription is ready again after
// a lost connection. Events published in between were missed, unless it is
// durable. The next reconnect is not handled until f returns.
func WithResubscribed(f func()) SubscribeOption {
	return func(o *subscribeOptions) error {
		o.Resubscribed = f
		return nil
	}
}
