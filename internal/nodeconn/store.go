package nodeconn

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/qos"
)

// Store waits while so many events, or so many bytes, await their acknowledgement.
const (
	MaxInFlight      = 1024
	MaxInFlightBytes = 4 << 20
)

// ErrFull matches the refusal of an event by a node whose store or disk is full.
var ErrFull = errors.New("the node's store is full")

// refusal lets callers that cannot name an api.Code match it.
type refusal struct{ cause *api.Error }

func (r refusal) Error() string { return r.cause.Message }
func (r refusal) Unwrap() error { return r.cause }

func (r refusal) Is(target error) bool {
	return target == ErrFull && r.cause.Code == api.CodeFull || target == qos.ErrUnsupported && r.cause.Code == api.CodeUnsupported
}

// flights are the guaranteed events that await their acknowledgement. Each has
// a number, which ends its reply subject.
type flights struct {
	mu           sync.Mutex
	replyPrefix  string // empty until the first event
	byNumber     map[uint64]flight
	bytes        int
	oldest, next uint64        // every flight before oldest has landed
	landed       chan struct{} // closed when the next one does; nil if nobody waits
}

type flight struct {
	epoch Epoch
	bytes int
	done  func(api.Stored, error)
}

// Store publishes a guaranteed event on the connection of s and no later one,
// so that it cannot overtake an event that was lost. It sets the reply subject of msg.
//
// Unless Store fails, done is called once: with the acknowledgement, the
// refusal, or ErrLost. It must not block, or use c.
func (c *Conn) Store(ctx context.Context, s *Session, msg *nats.Msg, done func(api.Stored, error)) error {
	if s.noNode != nil {
		return s.noNode
	}
	f, size := &c.flights, msg.Size()
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.await(ctx, func() bool { return len(f.byNumber) < MaxInFlight && f.bytes < MaxInFlightBytes }); err != nil {
		return err
	}
	if f.replyPrefix == "" {
		if err := c.listenForAcknowledgements(); err != nil {
			return asLost(err)
		}
	}
	msg.Reply = f.replyPrefix + strconv.FormatUint(f.next, 36)
	if !c.NATS.IsConnected() {
		return ErrLost
	}
	if err := c.send(s, msg); err != nil {
		return err
	}
	f.byNumber[f.next] = flight{epoch: s.epoch, bytes: size, done: done}
	f.bytes += size
	f.next++
	return nil
}

// StoreAndWait is Store for one event, whose answer it returns.
func (c *Conn) StoreAndWait(ctx context.Context, s *Session, msg *nats.Msg) (api.Stored, error) {
	type answer struct {
		stored api.Stored
		err    error
	}
	answered := make(chan answer, 1)
	if err := c.Store(ctx, s, msg, func(stored api.Stored, err error) { answered <- answer{stored, err} }); err != nil {
		return api.Stored{}, err
	}
	select {
	case a := <-answered:
		return a.stored, a.err
	case <-ctx.Done():
		return api.Stored{}, ctx.Err()
	}
}

// Settle returns once done has been called for every Store before it.
func (c *Conn) Settle(ctx context.Context) error {
	f := &c.flights
	f.mu.Lock()
	defer f.mu.Unlock()
	end := f.next
	return f.await(ctx, func() bool { return f.oldest >= end })
}

// await releases the lock while it waits.
func (f *flights) await(ctx context.Context, ready func() bool) error {
	for !ready() {
		if err := ctx.Err(); err != nil {
			return err
		}
		if f.landed == nil {
			f.landed = make(chan struct{})
		}
		landed := f.landed
		f.mu.Unlock()
		select {
		case <-landed:
		case <-ctx.Done():
		}
		f.mu.Lock()
	}
	return nil
}

func (f *flights) land(number uint64, stored api.Stored, err error) {
	flight, ok := f.byNumber[number]
	if !ok {
		return
	}
	delete(f.byNumber, number)
	f.bytes -= flight.bytes
	flight.done(stored, err)
	for f.oldest < f.next && f.byNumber[f.oldest].done == nil {
		f.oldest++
	}
	if f.landed != nil {
		close(f.landed)
		f.landed = nil
	}
}

func (c *Conn) listenForAcknowledgements() error {
	prefix := c.NATS.NewInbox() + "."
	down := c.NATS.StatusChanged(nats.RECONNECTING, nats.DISCONNECTED, nats.CLOSED)
	if _, err := c.NATS.Subscribe(prefix+"*", c.flights.answer); err != nil {
		c.NATS.RemoveStatusListener(down)
		return err
	}
	c.flights.replyPrefix, c.flights.byNumber = prefix, map[uint64]flight{}
	go func() {
		defer c.NATS.RemoveStatusListener(down)
		for closed := false; !closed; {
			<-down
			closed = c.NATS.IsClosed()
			c.abandonLostFlights()
		}
	}()
	return nil
}

func (c *Conn) abandonLostFlights() {
	f := &c.flights
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.oldest < f.next && !c.IsUp(f.byNumber[f.oldest].epoch) {
		f.land(f.oldest, api.Stored{}, ErrLost)
	}
}

// answer ignores whatever the node did not say: a plain NATS subscriber on the
// same node sees the reply subject too, and may respond.
func (f *flights) answer(msg *nats.Msg) {
	var body struct {
		api.Error
		OK        bool `json:"ok"`
		Owed      *int `json:"owed"`
		Duplicate bool `json:"duplicate"`
	}
	number, err := strconv.ParseUint(msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:], 36, 64)
	if err != nil || len(msg.Header) > 0 || json.Unmarshal(msg.Data, &body) != nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case body.Message != "" && body.Code != "":
		f.land(number, api.Stored{}, refusal{&body.Error})
	case body.OK && body.Owed != nil:
		f.land(number, api.Stored{OK: true, Owed: *body.Owed, Duplicate: body.Duplicate}, nil)
	}
}
