package nodeconn

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/natsevent"
)

// ErrRefused is wrapped by the error of a Flush after the node has refused an event
// with no guarantee, and by that for an event which is too large to send.
var ErrRefused = errors.New("the node refused an event")

// maxStreams bounds a backlog's streams. Past it, every refusal of the user counts as one of ours.
const maxStreams = 1 << 16

// stream is as much as a node knows of who published an event, beside the user.
type stream struct{ subject, source string }

func streamOf(msg *nats.Msg) stream {
	source := natsevent.Attribute(msg, "source")
	return stream{msg.Subject, source[:min(len(source), api.MaxRefusedSource)]}
}

// backlog stands for the events that no Flush has accounted for.
type backlog struct {
	epoch Epoch // that of the first
	// refusals is the node's count, and lastError the connection's, from before the first.
	refusals  uint64
	lastError error
	streams   map[stream]struct{}
}

func (b *backlog) add(s stream) {
	if len(b.streams) < maxStreams {
		b.streams[s] = struct{}{}
	}
}

func (b *backlog) has(s stream) bool {
	_, ok := b.streams[s]
	return ok || len(b.streams) == maxStreams
}

// refusalOf returns an error that wraps ErrRefused if one of the events was
// refused. count is that in the reply to their flush.
func (c *Conn) refusalOf(ctx context.Context, b *backlog, count uint64) error {
	// The server's own refusals come before that reply, on the same connection.
	if err := c.NATS.LastError(); errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, b.lastError) && strings.Contains(err.Error(), "Publish") {
		return fmt.Errorf("%w: %w; add the subject to the user's publish list", ErrRefused, err)
	}
	if count <= b.refusals {
		return nil
	}
	reply, err := Call[api.RefusalsReply](ctx, c, api.SubjectRefusals, api.RefusalsRequest{After: b.refusals})
	if err != nil {
		return err
	}
	for _, r := range reply.Refusals {
		if r.Number > b.refusals && b.has(stream{r.Subject, r.Source}) {
			return fmt.Errorf("%w on %s: %w", ErrRefused, r.Subject, refusal{&api.Error{Message: r.Reason, Code: r.Code}})
		}
	}
	if reply.Incomplete {
		return fmt.Errorf("%w of this user, and too many others to tell whose; its log has the reasons", ErrRefused)
	}
	return nil
}
