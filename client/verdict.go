package client

import (
	"context"
	"fmt"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/inbox"
	"github.com/weir-mesh/weir/internal/nodeconn"
	"github.com/weir-mesh/weir/qos"
)

// Verdict says what becomes of one publisher's events on one subject, for one subscription.
type Verdict struct {
	// Source and Node name the publisher. Both are empty if there is none, and
	// Source is if the verdict is on all that a node keeps for the subscription.
	Source, Node string
	Subject      string

	State qos.State
	// Rule is the last that decided.
	Rule qos.Rule
	// Cause is a fixed word for the kind of Reason, such as "max-latency". It
	// is empty if nothing is held back.
	Cause string
	// Reason is for people, and names the two values that did not fit.
	Reason string

	// Path names the nodes from the publisher's to the subscriber's. It is empty if there is none.
	Path []string
	// Delivered and Late count the publisher's events for this subscription.
	Delivered, Late uint64
}

func newVerdict(v api.Verdict) Verdict {
	state := qos.Rejected
	for _, s := range []qos.State{qos.Delivering, qos.Standby} {
		if v.State == s.String() {
			state = s
		}
	}
	return Verdict{
		Source: v.Source, Node: v.Node, Subject: v.Subject,
		State: state, Rule: qos.Rule(v.Rule), Cause: v.Cause, Reason: v.Reason,
		Path: v.Path, Delivered: v.Delivered, Late: v.Late,
	}
}

// Why explains the subscription that [WithName] named, on this node or else on
// any other. It returns a verdict for each publisher and subject, or one that
// says that there is no publisher. If they are too many for one message, some
// are left out, those that deliver first.
func (c *Client) Why(ctx context.Context, name string) ([]Verdict, error) {
	reply, err := nodeconn.Call[api.WhyReply](ctx, c.conn, api.SubjectWhy, api.WhyRequest{Name: name})
	if err != nil {
		return nil, fmt.Errorf("explain the subscription %.80q: %w", name, inbox.MarkNotFound(err))
	}
	verdicts := make([]Verdict, len(reply.Verdicts))
	for i, v := range reply.Verdicts {
		verdicts[i] = newVerdict(v)
	}
	return verdicts, nil
}
