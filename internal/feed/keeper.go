package feed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/natsevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// retryFor is how long a feed that does not persist tries without one event being stored.
const retryFor = 30 * time.Second

// keeper accounts for each guaranteed event until the node has stored it. After
// a fault it sends nothing new until every earlier event is stored.
type keeper struct {
	feed    *Feed
	conn    *nodeconn.Conn
	session *nodeconn.Session

	kept      []*keptEvent // in their order; the first is not stored
	keptBytes int
	answers   chan answer // has room for all of kept
	awaited   int

	fault        error     // why one of kept is not stored
	stalledSince time.Time // zero unless there has been a fault since an event was last stored
	failed       error     // ends the feed
}

type keptEvent struct {
	msg       *nats.Msg
	bytes     int
	firstSent time.Time
	api.Stored
	err error
}

type answer struct {
	event  *keptEvent
	stored api.Stored
	err    error
}

func newKeeper(f *Feed, conn *nodeconn.Conn, session *nodeconn.Session) *keeper {
	return &keeper{feed: f, conn: conn, session: session, answers: make(chan answer, nodeconn.MaxInFlight)}
}

// guarantees goes by the last node's topics while there is no node to ask.
func (k *keeper) guarantees(ctx context.Context, subject string) bool {
	session, err := k.conn.Session(ctx)
	if err != nil {
		session = k.session
	} else if len(k.kept) == 0 {
		k.session = session
	}
	return session.GuaranteesOn(subject, k.feed.Template.delivery())
}

// send waits until there is room for msg, and publishes it.
func (k *keeper) send(ctx context.Context, msg *nats.Msg) error {
	if err := k.keepUp(ctx); err != nil {
		return err
	}
	if err := k.feed.release(k.session, msg, true); err != nil {
		return err
	}
	e := &keptEvent{msg: msg, bytes: msg.Size(), firstSent: time.Now()}
	k.kept = append(k.kept, e)
	k.keptBytes += e.bytes
	k.launch(ctx, e)
	return nil
}

func (k *keeper) launch(ctx context.Context, e *keptEvent) {
	k.awaited++
	done := func(stored api.Stored, err error) { k.answers <- answer{e, stored, err} }
	// The keeper's bounds are within the connection's, so this does not wait.
	if err := k.conn.Store(context.WithoutCancel(ctx), k.session, e.msg, done); err != nil {
		k.note(answer{event: e, err: err})
	}
}

// keepUp returns nil once there is no fault, and room for another event.
func (k *keeper) keepUp(ctx context.Context) error {
	return k.await(ctx, func() bool { return len(k.kept) < nodeconn.MaxInFlight && k.keptBytes < confirmBytes }, k.retry)
}

// finish returns nil once every event is stored. After ctx has ended it still
// takes the answers that are due, but tries nothing again.
func (k *keeper) finish(ctx context.Context) error {
	allStored := func() bool { return len(k.kept) == 0 }
	if err := k.await(ctx, allStored, k.retry); k.failed != nil || err == nil {
		return err
	}
	return k.await(context.WithoutCancel(ctx), allStored, func(context.Context) error { return k.fail(k.fault) })
}

func (k *keeper) await(ctx context.Context, enough func() bool, mend func(context.Context) error) error {
	for k.failed == nil {
		var err error
		switch {
		case len(k.answers) > 0:
			k.note(<-k.answers)
		case k.fault == nil && enough():
			return nil
		case k.awaited == 0:
			err = mend(ctx)
		default:
			err = k.awaitAnswer(ctx)
		}
		if err != nil {
			return err
		}
	}
	return k.failed
}

func (k *keeper) awaitAnswer(ctx context.Context) error {
	select {
	case a := <-k.answers:
		k.note(a)
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(replyTimeout):
		// Leaving the silent connection answers all of its events with ErrLost.
		_ = k.conn.NATS.ForceReconnect() // fails only if it is closed, which does the same
	}
	return nil
}

func (k *keeper) note(a answer) {
	k.awaited--
	a.event.Stored, a.event.err = a.stored, a.err
	if a.err != nil {
		if k.fault == nil || mayPass(k.fault) && !mayPass(a.err) {
			k.fault = a.err
		}
		return
	}
	k.feed.noteStored(a.event.msg, a.stored)
	k.stalledSince = time.Time{}
	for len(k.kept) > 0 && k.kept[0].OK {
		k.keptBytes -= k.kept[0].bytes
		k.kept[0], k.kept = nil, k.kept[1:]
	}
}

// mayPass reports whether the same event may be stored if it is sent again soon.
func mayPass(err error) bool {
	refusal, ok := errors.AsType[*api.Error](err)
	return isOutage(err) || ok && refusal.Code == api.CodeLimit && !refusal.Permanent
}

// retry sends again, in their order, the events that are not stored. No answer is awaited when it is called.
func (k *keeper) retry(ctx context.Context) error {
	if !mayPass(k.fault) || k.overtakers() > 0 {
		return k.fail(k.fault)
	}
	if k.stalledSince.IsZero() {
		k.stalledSince = time.Now()
		k.feed.Warn(fmt.Sprintf("%v; the guaranteed events that are not stored will be sent again, with the same ids", k.fault))
	}
	if !ctxtime.Sleep(ctx, retryPause) {
		return ctx.Err()
	}
	switch validity := k.feed.Template.validity(); {
	case k.conn.NATS.IsClosed():
		return k.fail(k.fault)
	case k.feed.Persist:
	case validity > 0 && time.Since(k.kept[0].firstSent) > validity: // it would start anew when a node took the event
		return k.fail(fmt.Errorf("gave up, as the validity of %v has run out: %w", validity, k.fault))
	case time.Since(k.stalledSince) > retryFor:
		return k.fail(fmt.Errorf("gave up after %v: %w", retryFor, k.fault))
	}
	session, err := k.conn.Session(ctx)
	if err != nil {
		return ctx.Err() // the fault stands, and brings the next try
	}
	k.session, k.fault = session, nil
	for _, e := range k.kept {
		switch {
		case e.OK || k.fault != nil:
		case !session.Guarantees(e.msg):
			k.fault = fmt.Errorf("the node no longer guarantees %s; check its topics, or give --delivery", e.msg.Subject)
		default:
			if k.fault = session.Admit(e.msg); k.fault == nil {
				k.launch(ctx, e)
			}
		}
	}
	return nil
}

// overtakers counts the events that the node stored after it had refused an earlier one.
func (k *keeper) overtakers() (count int) {
	first := slices.IndexFunc(k.kept, func(e *keptEvent) bool { return errors.As(e.err, new(*api.Error)) })
	if first < 0 {
		return 0
	}
	for _, e := range k.kept[first:] {
		if e.OK && !e.Duplicate {
			count++
		}
	}
	return count
}

func (k *keeper) fail(cause error) error {
	fate := "was not"
	if errors.Is(k.kept[0].err, nodeconn.ErrLost) {
		fate = "may not be"
	}
	account := fmt.Sprintf("events stored: %d; the one with the id %s %s", k.feed.Tally().Stored, natsevent.Attribute(k.kept[0].msg, "id"), fate)
	if n := k.overtakers(); n > 0 {
		account += fmt.Sprintf(", though %d of those came after it", n)
	}
	k.failed = fmt.Errorf("%w\n%s; publishing again with the same ids stores no event twice", cause, account)
	return k.failed
}
