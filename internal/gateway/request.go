package gateway

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/httpevent"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

const (
	defaultReplyWait = 30 * time.Second
	maxReplyWait     = time.Hour
	maxWaiting       = 4096
)

func request(c *Call) error {
	given, err := c.Parameters("timeout")
	if err != nil {
		return err
	}
	wait, err := readTimeout(given)
	switch {
	case err != nil:
		return err
	case wait > maxReplyWait:
		return Refuse(api.CodeBadRequest, "timeout is %v; give %v at most", wait, maxReplyWait)
	case httpevent.IsBatch(c.R.Header):
		return withStatus(http.StatusUnsupportedMediaType, Refuse(api.CodeUnsupported, "a request has one reply, so it cannot be a batch; send each event by itself"))
	case !c.gateway.waiting.take(1):
		return Refuse(api.CodeLimit, "%d requests wait for their replies already; try again, with fewer at once", maxWaiting)
	}
	defer c.gateway.waiting.give(1)
	p, err := c.readPublication()
	if err != nil {
		return err
	}
	wait = cmp.Or(wait, defaultReplyWait)
	ctx, cancel := context.WithTimeout(c.R.Context(), wait)
	defer cancel()
	reply, err := c.awaitReply(ctx, p)
	if errors.Is(err, context.DeadlineExceeded) {
		return Refuse(codeTimeout, "no reply came within %v, though the request may still be served; raise the parameter timeout, or see that a subscriber of %s answers", wait, p.Subject)
	}
	if err != nil {
		return err
	}
	if err := failureIn(reply); err != nil {
		return err
	}
	header, body, err := httpevent.Binary(reply)
	if err != nil {
		return Refuse(api.CodeFailed, "the reply cannot be written as HTTP: %v", err)
	}
	c.W.Header()["Content-Type"] = nil // or the server would guess one
	maps.Copy(c.W.Header(), header)
	return c.write(http.StatusOK, "", body)
}

// readTimeout is zero if none is given.
func readTimeout(given map[string]string) (time.Duration, error) {
	text, ok := given["timeout"]
	d, err := time.ParseDuration(text)
	if ok && (err != nil || d <= 0) {
		return 0, Refuse(api.CodeBadRequest, "timeout is %.40q; give a positive duration such as 30s", text)
	}
	return d, nil
}

func (c *Call) awaitReply(ctx context.Context, p Publication) (*nats.Msg, error) {
	user, err := c.gateway.conns.of(c.term, c.User)
	if err != nil {
		return nil, err
	}
	inbox, replied, err := user.replies.expect(ctx, user.Conn)
	if err != nil {
		return nil, err
	}
	defer user.replies.forget(inbox)
	p.Reply, p.Term = inbox, c.term
	accepted, err := c.gateway.node.Publish(ctx, p)
	if err != nil {
		return nil, err
	}
	if accepted.Duplicates > 0 {
		return nil, Refuse(api.CodeConflict, "the node has stored this source and id before, and any answer goes to that request; give a new request a new id")
	}
	c.gateway.tally.published.Add(1)
	c.release()
	select {
	case reply := <-replied:
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// failureIn knows how a pool, and how a NATS service, says that it has failed.
func failureIn(reply *nats.Msg) error {
	if text := reply.Header.Get("Nats-Service-Error"); text != "" {
		return Refuse(api.CodeFailed, "the responder says: %.1000s", text)
	}
	if len(reply.Header) > 0 {
		return nil
	}
	refusal := api.Refusal(reply.Data)
	switch {
	case refusal == nil:
		return nil
	case slices.Contains([]api.Code{api.CodeLimit, api.CodeUnavailable, api.CodeExpired, api.CodeUnsupported, api.CodeFailed}, refusal.Code):
		return refusal
	}
	return Refuse(api.CodeFailed, "the responder says: %.1000s (%.40s)", refusal.Message, refusal.Code)
}

// replies gives each request an inbox under one subscription, so that a request changes nothing at the server.
type replies struct {
	listening sync.Mutex // guards prefix
	prefix    string

	mu      sync.Mutex
	last    uint64
	awaited map[string]chan *nats.Msg
}

func (r *replies) expect(ctx context.Context, conn *nodeconn.Conn) (inbox string, replied <-chan *nats.Msg, err error) {
	prefix, err := r.listen(ctx, conn.NATS)
	if err != nil {
		return "", nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last++
	inbox = prefix + strconv.FormatUint(r.last, 36)
	r.awaited[inbox] = make(chan *nats.Msg, 1)
	return inbox, r.awaited[inbox], nil
}

func (r *replies) listen(ctx context.Context, nc *nats.Conn) (string, error) {
	r.listening.Lock()
	defer r.listening.Unlock()
	if r.prefix == "" {
		prefix := nc.NewInbox() + "."
		sub, err := nc.Subscribe(prefix+"*", r.arrive)
		if err != nil {
			return "", err
		}
		// The request does not take this connection, so it could overtake the subscription.
		if err := nc.FlushWithContext(ctx); err != nil {
			return "", errors.Join(err, sub.Unsubscribe())
		}
		r.prefix = prefix
	}
	return r.prefix, nil
}

func (r *replies) arrive(reply *nats.Msg) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case r.awaited[reply.Subject] <- reply:
	default: // it is late, or not the first
	}
}

func (r *replies) forget(inbox string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.awaited, inbox)
}
