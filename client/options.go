package client

import (
	"fmt"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/qos"
)

const (
	defaultBufferBytes = 64 << 20
	// maxBufferEvents bounds the memory of small events, which is mostly not their bytes.
	maxBufferEvents = 1 << 18
)

// SubscribeOption changes how [Client.Subscribe] subscribes.
type SubscribeOption func(*subscribeOptions) error

type subscribeOptions struct {
	request      api.SubRequest
	bufferBytes  int
	resubscribed func()
	advised      func(Verdict)
}

// WithName names the subscription, for [Client.Why] and `weir why`. A name is
// unique on its node, and has up to 63 letters, digits, - and _.
func WithName(name string) SubscribeOption {
	return func(o *subscribeOptions) error {
		o.request.Name = name
		return identity.CheckName(name)
	}
}

// WithRequirement admits only the publishers, paths and events that meet need.
// If need is out of range, the error of Subscribe wraps [qos.ErrMalformed]. The
// node refuses a filter that does not parse.
func WithRequirement(need qos.Requirement) SubscribeOption {
	return func(o *subscribeOptions) error {
		o.request.Require = need.Values()
		return need.Check()
	}
}

// WithVerdicts calls f for each new reason why events are held back or late.
// The calls come one at a time on a goroutine of their own, in no order with
// the events, and may start before Subscribe returns.
func WithVerdicts(f func(Verdict)) SubscribeOption {
	return func(o *subscribeOptions) error {
		o.advised = f
		return nil
	}
}

// WithBuffer sets how many bytes of events may wait for [Subscription.Next].
// The default is 64 MiB. Events that do not fit are dropped and counted.
func WithBuffer(bytes int) SubscribeOption {
	return func(o *subscribeOptions) error {
		if bytes <= 0 {
			return fmt.Errorf("the buffer is %d bytes; give a positive size", bytes)
		}
		o.bufferBytes = bytes
		return nil
	}
}

// WithResubscribed calls f each time that the subscription is ready again after
// a lost connection. Events published in between were missed. The next
// reconnect is not handled until f returns.
func WithResubscribed(f func()) SubscribeOption {
	return func(o *subscribeOptions) error {
		o.resubscribed = f
		return nil
	}
}
