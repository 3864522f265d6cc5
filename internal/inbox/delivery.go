package inbox

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
)

// Delivery is an event as its node handed it over.
type Delivery struct {
	Msg *nats.Msg
	// Reply is where an answer goes, if anywhere.
	Reply string
	// Receipt is empty unless the subscription is durable.
	Receipt string
	// Expires is zero unless the node has told the validity that is left.
	Expires time.Time

	ledger *ledger
}

func expiryOf(msg *nats.Msg) time.Time {
	if text := natsevent.NodeHeader(msg, api.HeaderValidFor); text != "" {
		if left, err := time.ParseDuration(text); err == nil {
			return time.Now().Add(left)
		}
	}
	return time.Time{}
}

// Ack returns once the acknowledgement is on the node's disk. Like the next two, it does nothing without a Receipt.
func (d Delivery) Ack(ctx context.Context) error {
	if d.ledger == nil {
		return nil
	}
	return d.ledger.await(ctx, d.ledger.acknowledge(d.Receipt))
}

// AckAsync is Ack without the wait.
func (d Delivery) AckAsync() {
	if d.ledger != nil {
		d.ledger.acknowledge(d.Receipt)
	}
}

// Expire is AckAsync for an event whose validity ran out, which the node then counts as lost.
func (d Delivery) Expire() {
	if d.ledger != nil {
		d.ledger.settle(ack{receipt: d.Receipt, expired: true})
	}
}
