package client

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// Stored is a node's word that a guaranteed event is on its disk.
type Stored struct {
	// Owed counts the durable subscriptions that the event is kept for.
	Owed int
	// Duplicate says that the node had taken an event with this subject, source and id before.
	Duplicate bool
}

// Store publishes a guaranteed event, and returns once it is on the node's
// disk. Calls from many goroutines share their writes to it.
//
// After [ErrConnectionLost], or the end of ctx, the event may or may not be
// stored: publish it again with the same source and id. An event that has no
// guarantee, of its own or from the node's topics, is [ErrInvalidEvent].
func (c *Client) Store(ctx context.Context, subject string, e event.Event) (Stored, error) {
	msg, session, err := c.prepare(ctx, subject, e)
	if err != nil {
		return Stored{}, err
	}
	if !session.Guarantees(msg) {
		return Stored{}, fmt.Errorf("%w: on %s it has no guarantee, so no node would store it; set its delivery attribute, or use Publish", natsevent.ErrInvalid, subject)
	}
	stored, err := c.signAndStore(ctx, session, msg)
	if err != nil {
		return Stored{}, fmt.Errorf("store an event on %s: %w", subject, err)
	}
	return Stored{Owed: stored.Owed, Duplicate: stored.Duplicate}, nil
}

func (c *Client) signAndStore(ctx context.Context, session *nodeconn.Session, msg *nats.Msg) (api.Stored, error) {
	if err := nodeconn.Sign(c.key.Load(), msg, true); err != nil {
		return api.Stored{}, err
	}
	return c.conn.StoreAndWait(ctx, session, msg)
}

// failures are what became of the guaranteed events of Publish that were not
// stored, until a Flush reports it.
type failures struct {
	mu            sync.Mutex
	refused, lost int
	firstRefusal  error
}

func (f *failures) note(_ api.Stored, err error) {
	if err == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if errors.Is(err, ErrConnectionLost) {
		f.lost++
	} else if f.refused++; f.refused == 1 {
		f.firstRefusal = err
	}
}

func (f *failures) report() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var refused, lost error
	if f.refused > 0 {
		refused = fmt.Errorf("the node refused %d of the guaranteed events; the first: %w", f.refused, f.firstRefusal)
	}
	if f.lost > 0 {
		lost = fmt.Errorf("%w before it acknowledged %d of the guaranteed events; publish them again with the same ids", ErrConnectionLost, f.lost)
	}
	f.refused, f.lost, f.firstRefusal = 0, 0, nil
	return errors.Join(refused, lost)
}
