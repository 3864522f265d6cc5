package inbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/qos"
)

const (
	// closeWait is how long Close waits for the node to confirm acknowledgements.
	closeWait = 10 * time.Second
	// ackTimeout is how long the node may take over a batch before it is sent again.
	ackTimeout = 30 * time.Second
)

// attachment is a client's hold on a durable subscription.
type attachment struct {
	conn   *nodeconn.Conn
	ledger *ledger
	// end ends the subscription, for a reason that the node gave.
	end func(error)

	stopAcks    context.CancelCauseFunc
	acksStopped chan struct{}

	mu       sync.Mutex // no event is yielded across a change of these
	attached bool
	marked   bool // the inbox has been read up to where the node starts again
	epoch    nodeconn.Epoch
	backlog  uint64
}

func newAttachment(conn *nodeconn.Conn, end func(error)) *attachment {
	return &attachment{conn: conn, ledger: newLedger(), end: end}
}

// attach has the node hand over, in their order, all events that are not acknowledged.
func (a *attachment) attach(ctx context.Context, request api.SubRequest) error {
	a.mu.Lock()
	a.attached, a.marked = false, false
	a.mu.Unlock()
	epoch := a.conn.Epoch()
	request.Processed = a.ledger.reattach()

	// A node that has not noticed the loss of a connection goes on from where it
	// was, past the events that went down with it. Its answer to this request marks
	// the place in the inbox before which everything is handed over again.
	if err := a.conn.NATS.PublishRequest(api.SubjectTopics, request.Deliver, nil); err != nil {
		return fmt.Errorf("%w: %w", nodeconn.ErrLost, err)
	}
	reply, err := nodeconn.Call[api.SubReply](ctx, a.conn, api.SubjectSub, request)
	// The first release refuses the members that it does not know, and without those takes it for an ordinary one.
	refusal, refused := errors.AsType[*api.Error](err)
	if err != nil && (!refused || !strings.Contains(refusal.Message, "unknown field")) {
		return err
	}
	if !reply.Durable {
		return &api.Error{Code: api.CodeUnsupported, Message: fmt.Sprintf(
			"the node runs a release with no durable subscriptions; upgrade it, or require only %v", qos.AtMostOnce)}
	}
	a.mu.Lock()
	a.attached, a.epoch, a.backlog = true, epoch, reply.Backlog
	a.mu.Unlock()
	a.ledger.wake()
	return nil
}

// receive takes each message of the inbox. Only events have headers.
func (a *attachment) receive(msg *nats.Msg) {
	if receipt := natsevent.NodeHeader(msg, api.HeaderReceipt); receipt != "" {
		a.ledger.arrive(Delivery{Msg: msg, Reply: natsevent.NodeHeader(msg, api.HeaderReply), Receipt: receipt, Expires: expiryOf(msg), ledger: a.ledger})
		return
	}
	if len(msg.Header) > 0 {
		return
	}
	if refusal := api.Refusal(msg.Data); refusal != nil && refusal.Code == api.CodeNotFound {
		a.end(fmt.Errorf("%w: %w", ErrClosed, MarkNotFound(refusal)))
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.marked = true
	a.ledger.discardBuffer()
}

// next waits for an event. None is yielded while the client is not attached.
func (a *attachment) next(ctx, life context.Context) (Delivery, error) {
	for {
		changed := a.ledger.nextChange()
		if d, ok := a.take(); ok {
			return d, nil
		}
		select {
		case <-changed:
		case <-life.Done():
			return Delivery{}, context.Cause(life)
		case <-ctx.Done():
			return Delivery{}, ctx.Err()
		}
	}
}

func (a *attachment) take() (Delivery, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.attached || !a.marked || !a.conn.IsUp(a.epoch) {
		return Delivery{}, false
	}
	return a.ledger.take(time.Now())
}

// startAcks sends acknowledgements until detach. Those given while one request
// is out make up the next.
func (a *attachment) startAcks() {
	ctx, stop := context.WithCancelCause(context.Background())
	a.stopAcks, a.acksStopped = stop, make(chan struct{})
	go func() {
		defer close(a.acksStopped)
		err := a.sendAcks(ctx)
		a.ledger.fail(err)
		a.end(err)
	}()
}

func (a *attachment) sendAcks(ctx context.Context) error {
	for ctx.Err() == nil {
		changed := a.ledger.nextChange()
		request, count := a.ledger.unconfirmed()
		var retry <-chan time.Time
		if count > 0 {
			switch err := a.sendBatch(ctx, request); {
			case err == nil:
				a.ledger.confirm(count)
				continue
			case isFinal(err):
				return fmt.Errorf("%w: the node refused an acknowledgement: %w", ErrClosed, MarkNotFound(err))
			case a.conn.NATS.IsClosed():
				return fmt.Errorf("%w: %w", ErrClosed, err)
			}
			changed, retry = nil, time.After(resubscribePause)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (a *attachment) sendBatch(ctx context.Context, request api.AckRequest) error {
	ctx, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	_, err := nodeconn.Call[api.OK](ctx, a.conn, api.SubjectAck, request)
	return err
}

// detach waits for the acknowledgements that were given, and then leaves the inbox.
func (a *attachment) detach(inbox *nats.Subscription, cause error) error {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	err := a.ledger.await(ctx, a.ledger.lastAck())
	a.stopAcks(cause)
	<-a.acksStopped
	_ = inbox.Unsubscribe() // fails only if it has ended already
	// Any answer shows that the node has seen it leave, so that the name is free for the next client.
	_, _ = nodeconn.Call[api.TopicsReply](ctx, a.conn, api.SubjectTopics, nil)
	if err != nil {
		return fmt.Errorf("the node has not confirmed the latest acknowledgements, so their events may come again: %w", err)
	}
	return nil
}
