package feed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/internal/subject"
)

const (
	// confirmBytes bounds what the node has yet to read, so that it is never overrun.
	confirmBytes = 2 << 20
	// drainBytes bounds what waits in the mesh, well within a link's queue of 16 MiB.
	drainBytes = 6 << 20

	// maxDrainSubjects lets the longest subjects fit in one request.
	maxDrainSubjects = min(api.MaxFlushSubjects, api.MaxDataBytes/subject.MaxBytes)

	firstDrainWait = 5 * time.Second
	lastDrainWait  = time.Minute

	// How long the node may take over its first answer, and over later ones.
	greetTimeout = 10 * time.Second
	replyTimeout = 30 * time.Second
)

// sender accounts for each event with no guarantee until the node has taken it.
type sender struct {
	feed *Feed
	conn *nodeconn.Conn
	// session is the last node's while there is no node to ask.
	session *nodeconn.Session

	unconfirmed      []*nats.Msg
	unconfirmedBytes int
	failed           error // ends the feed: some events may not have been taken

	undrained      map[string]struct{} // subjects
	undrainedBytes int

	persist  bool
	audience audience
}

func newSender(f *Feed, conn *nodeconn.Conn) *sender {
	return &sender{feed: f, conn: conn, persist: f.Persist, undrained: map[string]struct{}{}}
}

// greet makes sure that the server is a node, before anything is published to it.
func (s *sender) greet(ctx context.Context) error {
	_, err := s.flush(ctx, api.FlushRequest{}, greetTimeout)
	if err == nil && s.persist && s.audience.noted.IsZero() {
		s.audience.note(ctx, s.conn)
	}
	return err
}

func (s *sender) flush(ctx context.Context, request api.FlushRequest, timeout time.Duration) (api.FlushReply, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.conn.Flush(ctx, request)
}

// send waits until there is room for msg, and publishes it.
func (s *sender) send(ctx context.Context, msg *nats.Msg) error {
	if s.unconfirmedBytes >= confirmBytes {
		if err := s.confirm(ctx); err != nil {
			return err
		}
	}
	if s.undrainedBytes >= drainBytes {
		if err := s.drain(ctx); err != nil {
			return err
		}
	}
	if session, err := s.conn.Session(ctx); err == nil {
		s.session = session
	}
	if err := s.feed.release(s.session, msg, false); err != nil {
		return err
	}
	size := msg.Size()
	s.unconfirmed = append(s.unconfirmed, msg)
	s.unconfirmedBytes += size
	if s.feed.Backpressure {
		s.undrained[msg.Subject] = struct{}{}
		s.undrainedBytes += size
	}
	return s.handle(ctx, s.conn.Publish(s.session, msg))
}

// confirm returns nil once the node has taken every event so far.
func (s *sender) confirm(ctx context.Context) error {
	if len(s.unconfirmed) == 0 {
		return nil
	}
	if _, err := s.flush(ctx, api.FlushRequest{}, replyTimeout); err != nil {
		return s.handle(ctx, err)
	}
	s.confirmed()
	if s.persist {
		s.audience.note(ctx, s.conn)
	}
	return nil
}

func (s *sender) confirmed() {
	clear(s.unconfirmed)
	s.unconfirmed, s.unconfirmedBytes = s.unconfirmed[:0], 0
}

// drain waits until the events so far have left every queue of the mesh.
func (s *sender) drain(ctx context.Context) error {
	if err := s.confirm(ctx); err != nil {
		return err
	}
	request := api.FlushRequest{Source: s.feed.Template.attributes.Source.String(), Priority: s.feed.Template.priority()}
	for subjects := range slices.Chunk(slices.Sorted(maps.Keys(s.undrained)), maxDrainSubjects) {
		request.Subjects = subjects
		for wait := firstDrainWait; ; wait = min(2*wait, lastDrainWait) {
			request.Wait = wait.String()
			reply, err := s.flush(ctx, request, wait+replyTimeout)
			if err != nil {
				return s.handle(ctx, err)
			}
			if reply.Drained {
				break
			}
			s.feed.Warn(fmt.Sprintf("waiting for a slow link to take the %d events sent so far; `weir status` shows its queue", s.feed.Sent()))
		}
	}
	clear(s.undrained)
	s.undrainedBytes = 0
	return nil
}

// handle mends an error of the connection if it may, and else records it.
func (s *sender) handle(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if s.persist && isOutage(err) {
		if err = s.resend(ctx); err == nil {
			return nil
		}
		if isOutage(err) || errors.Is(err, context.Canceled) {
			// It was cut short, so a later flush would not cover what is unconfirmed.
			err = nodeconn.ErrLost
		}
	}
	// A wait that was merely interrupted is left to finish.
	if errors.Is(err, context.Canceled) {
		return err
	}
	if errors.Is(err, nodeconn.ErrLost) {
		err = nodeconn.ErrLost
	}
	switch n := len(s.unconfirmed); {
	case errors.Is(err, nodeconn.ErrRefused):
		if n > 1 {
			err = fmt.Errorf("%w\nit was one of the last %d events, of which others may have been refused too", err, n)
		}
	case n > 0:
		err = fmt.Errorf("%w: the last %d of the events may not have been taken; check the node, and publish again", err, n)
	}
	s.failed = err
	return err
}

// finish confirms the last events, even after ctx has ended.
func (s *sender) finish(ctx context.Context) error {
	if s.failed != nil {
		return s.failed
	}
	if err := s.confirm(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	s.persist = false
	return s.confirm(context.WithoutCancel(ctx))
}
