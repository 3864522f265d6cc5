package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"
)

// ErrNotNode is wrapped by the error of a Call that nothing on the server answers.
var ErrNotNode = errors.New("the server speaks NATS but is no weir node")

// Call sends request as JSON, or no body if it is nil, and decodes the reply.
// A refusal is returned as an *Error. Only ctx bounds the wait.
func Call[Reply any](ctx context.Context, nc *nats.Conn, subject string, request any) (Reply, error) {
	var (
		reply Reply
		body  []byte
		err   error
	)
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return reply, fmt.Errorf("encode the request to %s: %w", subject, err)
		}
	}
	msg, err := nc.RequestWithContext(ctx, subject, body)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return reply, fmt.Errorf("%w: nothing answers %s; connect to the address that `weir node` listens on, or if this is a cluster, check that an attached node is active", ErrNotNode, subject)
	case err != nil:
		return reply, fmt.Errorf("the node did not answer %s: %w", subject, err)
	}
	if refusal := Refusal(msg.Data); refusal != nil {
		return reply, refusal
	}
	if err := json.Unmarshal(msg.Data, &reply); err != nil {
		return reply, fmt.Errorf("%w: the reply to %s cannot be read: %w", ErrNotNode, subject, err)
	}
	return reply, nil
}

// Refusal returns the Error that a reply's body holds, or nil if it is anything else.
func Refusal(body []byte) *Error {
	var e Error
	if json.Unmarshal(body, &e) == nil && e.Message != "" && e.Code != "" {
		return &e
	}
	return nil
}
