package client

import (
	"fmt"

	"github.com/weir-mesh/weir/internal/api"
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
