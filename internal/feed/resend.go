package feed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/ctxtime"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

const (
	retryPause = 100 * time.Millisecond
	// settleWait is how long a restarted node gets to learn of its subscribers again.
	settleWait = 10 * time.Second
)

// isOutage reports whether err may come from a node that is stopping, away or starting.
func isOutage(err error) bool {
	var refusal *api.Error
	if errors.As(err, &refusal) {
		return refusal.Code == api.CodeUnavailable
	}
	return errors.Is(err, nodeconn.ErrLost) || errors.Is(err, api.ErrNotNode) || errors.Is(err, context.DeadlineExceeded)
}

// resend publishes the unconfirmed events until the node has taken them. It
// gives up only when ctx ends, the connection is closed for good, or they are refused.
func (s *sender) resend(ctx context.Context) error {
	s.feed.Warn("the connection to the node was lost; waiting for it to return")
	for {
		err := s.resendOnce(ctx)
		if err == nil {
			s.feed.Warn(fmt.Sprintf("the node is back; sent again the %d events that it had not confirmed, with the same ids", len(s.unconfirmed)))
			s.confirmed()
			return nil
		}
		if !isOutage(err) || s.conn.NATS.IsClosed() || !ctxtime.Sleep(ctx, retryPause) {
			return err
		}
	}
}

func (s *sender) resendOnce(ctx context.Context) error {
	if err := s.greet(ctx); err != nil {
		return err
	}
	s.audience.await(ctx, s.conn)
	session, err := s.conn.Session(ctx)
	if err != nil {
		return err
	}
	for _, msg := range s.unconfirmed {
		if err := session.Admit(msg); err != nil {
			return err
		}
		if err := s.conn.Publish(session, msg); err != nil {
			return err
		}
	}
	_, err = s.flush(ctx, api.FlushRequest{}, replyTimeout)
	return err
}

// audience is how many subscriptions the node knew before an outage. A node
// that has just started knows none, and would take events only to discard them.
type audience struct {
	subscriptions int
	noted         time.Time
}

func (a *audience) note(ctx context.Context, conn *nodeconn.Conn) {
	if time.Since(a.noted) < time.Second {
		return
	}
	if n, err := countSubscriptions(ctx, conn); err == nil {
		a.subscriptions, a.noted = n, time.Now()
	}
}

// await waits, for settleWait at most, until the node knows as many again.
func (a *audience) await(ctx context.Context, conn *nodeconn.Conn) {
	ctx, cancel := context.WithTimeout(ctx, settleWait)
	defer cancel()
	for {
		if n, err := countSubscriptions(ctx, conn); err != nil || n >= a.subscriptions || !ctxtime.Sleep(ctx, retryPause) {
			return
		}
	}
}

func countSubscriptions(ctx context.Context, conn *nodeconn.Conn) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, replyTimeout)
	defer cancel()
	status, err := nodeconn.Call[api.Status](ctx, conn, api.SubjectStatus, nil)
	return status.Subscriptions.Local + status.Subscriptions.Remote, err
}
