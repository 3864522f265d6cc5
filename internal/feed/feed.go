package feed

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/trace"

	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/signing"
)

// ErrNoTime is the error for a replay of input that has no times.
var ErrNoTime = errors.New("--speed replays rows by their times, and these have none; name the column with --time-column, or use --rate")

const (
	readAhead = 16 // items
	// A slow feed has its events confirmed at these intervals, so that it learns
	// of a lost node, and has little to send twice when it persists.
	confirmEvery           = time.Second
	confirmEveryPersisting = 100 * time.Millisecond
)

// Feed publishes one input, once.
type Feed struct {
	Template *Template
	// Rate is in events a second. Speed replays items by their times, so many
	// times faster. Zero sets no pace.
	Rate, Speed float64
	// Backpressure waits for the queues of the mesh to empty before they could overflow.
	Backpressure bool
	// Persist waits out a lost connection, and then sends again what the node had
	// not confirmed. Guaranteed events get that for a while even without it.
	Persist bool
	// Sample gives every event a sampled trace context.
	Sample bool
	// Key, if not nil, signs each event just before it is first sent.
	Key *signing.PrivateKey
	// Tracer, if not nil, makes a span for each event.
	Tracer trace.Tracer
	// Warn is told of each line that is skipped, and of each long wait.
	Warn func(string)
	// Acknowledged, if not nil, is told of each guaranteed event once it is stored.
	Acknowledged func(Acknowledgement)

	sent, skipped atomic.Int64
	tally         Tally
}

// outlet takes a feed's events.
type outlet struct {
	guarantees func(subject string) bool
	send       func(msg *nats.Msg, guaranteed bool) error
	// tick is called at intervals while the feed waits.
	tick func() error
}

// Sent counts the events so far. It may be called while the feed runs.
func (f *Feed) Sent() int64 { return f.sent.Load() }

// Skipped counts the bad lines so far.
func (f *Feed) Skipped() int64 { return f.skipped.Load() }

// Check returns the error that the first of items would meet before it is sent.
// It suits input that can be read again.
func (f *Feed) Check(items Items) error {
	for item, err := range items {
		if err != nil {
			return err
		}
		msg, err := natsevent.Encode(context.Background(), item.Subject, f.Template.event(item), f.Template.header)
		if err != nil {
			return err
		}
		return nodeconn.Sign(f.Key, msg, false)
	}
	return nil
}

// DryRun passes each event to emit as a subscriber would receive it, without pacing.
func (f *Feed) DryRun(ctx context.Context, items Items, emit func(natsevent.Received) error) error {
	noTopics := new(nodeconn.Session)
	return f.run(ctx, items, &pacer{}, outlet{
		guarantees: func(subject string) bool { return noTopics.GuaranteesOn(subject, f.Template.delivery()) },
		send: func(msg *nats.Msg, guaranteed bool) error {
			if err := nodeconn.Sign(f.Key, msg, guaranteed); err != nil {
				return err
			}
			return emit(natsevent.Decode(msg, time.Now()))
		},
		tick: func() error { return nil },
	})
}

// Publish sends the items until they or ctx end. If it returns nil, the error
// of ctx or that of the input, the node has taken every event that was sent,
// and stored the guaranteed ones.
func (f *Feed) Publish(ctx context.Context, conn *nodeconn.Conn, items Items) error {
	s := newSender(f, conn)
	if err := s.greet(ctx); err != nil {
		return err
	}
	session, err := conn.Session(ctx)
	if err != nil {
		return err
	}
	s.session = session
	k := newKeeper(f, conn, session)
	err = f.run(ctx, items, &pacer{rate: f.Rate, speed: f.Speed}, outlet{
		guarantees: func(subject string) bool { return k.guarantees(ctx, subject) },
		send: func(msg *nats.Msg, guaranteed bool) error {
			if guaranteed {
				return k.send(ctx, msg)
			}
			if err := k.keepUp(ctx); err != nil {
				return err
			}
			return s.send(ctx, msg)
		},
		tick: func() error {
			if err := k.keepUp(ctx); err != nil {
				return err
			}
			return s.confirm(ctx)
		},
	})
	if finishErr := errors.Join(k.finish(ctx), s.finish(ctx)); finishErr != nil {
		return finishErr
	}
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}

// run sends each item when it is due.
func (f *Feed) run(ctx context.Context, items Items, pace *pacer, out outlet) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	every := confirmEvery
	if f.Persist || f.Acknowledged != nil {
		every = confirmEveryPersisting
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()

	input := readInBackground(ctx, items)
	for {
		next, err := await(ctx, input, ticker, out.tick)
		switch {
		case err != nil:
			return err
		case next.end:
			return nil
		case isSkippable(next.err):
			f.skip(next.err)
			continue
		case next.err != nil:
			return next.err
		case f.Speed > 0 && next.item.Time.IsZero():
			return ErrNoTime
		}
		now := time.Now()
		if wait := pace.wait(now, next.item); wait > 0 {
			if _, err := await(ctx, time.After(wait), ticker, out.tick); err != nil {
				return err
			}
		}
		switch err := f.encode(next.item, out); {
		case err == nil:
			f.sent.Add(1)
		case errors.Is(err, natsevent.ErrInvalid) && next.item.Line > 0:
			f.skip(fmt.Errorf("line %d: %w", next.item.Line, err))
		default:
			return err
		}
	}
}

// release comes after every wait, so that no wait shortens a signature's life.
func (f *Feed) release(session *nodeconn.Session, msg *nats.Msg, guaranteed bool) error {
	if err := session.Admit(msg); err != nil {
		return err
	}
	return nodeconn.Sign(f.Key, msg, guaranteed)
}

func (f *Feed) skip(why error) {
	f.skipped.Add(1)
	f.Warn(why.Error())
}

func await[T any](ctx context.Context, ready <-chan T, ticker *time.Ticker, tick func() error) (value T, err error) {
	for err = ctx.Err(); err == nil; {
		select {
		case value = <-ready:
			return value, nil
		case <-ticker.C:
			err = tick()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return value, err
}

type reading struct {
	item Item
	err  error
	end  bool
}

// readInBackground lets a feed end while its input blocks: a read of stdin
// cannot be cancelled.
func readInBackground(ctx context.Context, items Items) <-chan reading {
	out := make(chan reading, readAhead)
	pass := func(r reading) bool {
		select {
		case out <- r:
			return true
		case <-ctx.Done():
			return false
		}
	}
	go func() {
		for item, err := range items {
			if !pass(reading{item: item, err: err}) {
				return
			}
		}
		pass(reading{end: true})
	}()
	return out
}
