package client

import (
	"context"
	"fmt"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/nodeconn"
)

// Durable is a durable subscription, as the client's node sees it.
type Durable struct {
	// Node is the subscriber's, on which Name is unique.
	Name, Node string
	Subject    string
	// State is "attached" while a client takes its events, and else says why
	// none does: "away", "unreachable" or "lapsed".
	State string
	// Backlog counts the events that wait for it on the client's node. If that
	// is Node, it includes those known to wait on their publishers' nodes.
	Backlog uint64
}

// Durables lists the durable subscriptions that the node knows, by name and
// node. The name "@ordinary" stands for a node's other subscriptions, while
// guaranteed events wait for them.
func (c *Client) Durables(ctx context.Context) ([]Durable, error) {
	reply, err := nodeconn.Call[api.DurableList](ctx, c.conn, api.SubjectSubList, nil)
	if err != nil {
		return nil, fmt.Errorf("list the durable subscriptions: %w", err)
	}
	list := make([]Durable, len(reply.Subscriptions))
	for i, d := range reply.Subscriptions {
		list[i] = Durable{Name: d.Name, Node: d.Node, Subject: d.Subject, State: d.State, Backlog: d.Backlog}
	}
	return list, nil
}

// RemoveDurable ends a durable subscription, and drops the events that wait for
// it. With an empty node, it looks on the client's own and then on the others.
// An unknown name is [ErrNotFound].
func (c *Client) RemoveDurable(ctx context.Context, name, node string) error {
	_, err := nodeconn.Call[api.RemoveReply](ctx, c.conn, api.SubjectSubRemove, api.RemoveRequest{Name: name, Node: node})
	if err != nil {
		return fmt.Errorf("remove the subscription %.80q: %w", name, inbox.MarkNotFound(err))
	}
	return nil
}
