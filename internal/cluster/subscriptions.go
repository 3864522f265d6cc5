package cluster

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/leaf"
	"github.com/weir-mesh/weir/qos"
)

const (
	// An inbox also leaves when the route to its server breaks, of which its client knows
	// nothing. So up to maxAbsent requests are kept for awaitReturn, and made again.
	awaitReturn = 10 * time.Minute
	maxAbsent   = 4096
	// maxRequestBytes is more than a request takes without its receipts.
	maxRequestBytes = 16 << 10
)

// subscriptions are those that the cluster's clients have made through the node's API.
type subscriptions struct {
	share   string
	byInbox map[string]*subscription
	absent  int
}

type subscription struct {
	request []byte
	// roams is set if it is durable, and follows the lease.
	roams bool
	// left is zero while its inbox is there.
	left time.Time
}

// lightLoad keeps a pool from being taken for a slow worker, to which a backlog would move at its pace.
func lightLoad(inbox string) []byte {
	return toJSON(api.LoadRequest{Deliver: inbox, Workers: api.MaxWorkers, Idle: api.MaxWorkers, ServiceMS: 10})
}

// bindsToNode names a requirement with which a backlog cannot move to another node.
func bindsToNode(require api.Require, delivery qos.Delivery) string {
	switch {
	case delivery == qos.ExactlyOnce:
		return "exactly-once"
	case require["order"] != "":
		return "an order"
	case require["signed-by"] != "":
		return "signed-by"
	case require["confidential"] != "" && require["where"] != "":
		return "a confidential filter"
	}
	return ""
}

// noteSubscription may change a request. It is not ok if it has refused it.
func (b *border) noteSubscription(m *leaf.Message) (ok bool) {
	var r api.SubRequest
	decoder := json.NewDecoder(bytes.NewReader(m.Body))
	if decoder.DisallowUnknownFields(); decoder.Decode(&r) != nil || m.Reply == "" {
		return true // the node says what is wrong with it
	}
	var need qos.Requirement
	s := &subscription{roams: r.Name != "" && r.Require["share"] == "" && need.Set("delivery", r.Require["delivery"]) == nil && need.Delivery > qos.AtMostOnce}
	if s.roams {
		if what := bindsToNode(r.Require, need.Delivery); what != "" {
			b.publish(leaf.Message{Subject: m.Reply, Body: toJSON(api.Error{Code: api.CodeUnsupported, Message: fmt.Sprintf(
				"a durable subscription that is made through a cluster moves between nodes, which it cannot with %s; require only at-least-once, or connect to a node itself", what)})})
			return false
		}
		r.Require["share"] = api.ClusterShare(b.subs.share, r.Name)
		m.Body = toJSON(r)
	}
	r.Processed = nil
	if _, listens := b.theirs.known[interest{subject: r.Deliver}]; listens {
		if s.request = toJSON(r); len(s.request) <= maxRequestBytes {
			b.subs.byInbox[r.Deliver] = s
		}
	}
	return true
}

func (b *border) followInbox(now time.Time, inbox string, present bool) {
	switch s := b.subs.byInbox[inbox]; {
	case s == nil:
	case present:
		s.left = time.Time{}
		b.subs.absent--
		b.toNode = leaf.AppendMsg(b.toNode, leaf.Message{Subject: api.SubjectSub, Reply: unheardInbox, Body: s.request})
	case b.subs.absent < maxAbsent:
		s.left = now
		b.subs.absent++
	default:
		delete(b.subs.byInbox, inbox)
	}
}

// tendSubscriptions is due at least once a second, or the node pauses the pools.
func (b *border) tendSubscriptions(now time.Time) {
	for inbox, s := range b.subs.byInbox {
		switch {
		case s.left.IsZero() && s.roams:
			b.toNode = leaf.AppendMsg(b.toNode, leaf.Message{Subject: api.SubjectLoad, Body: lightLoad(inbox)})
		case !s.left.IsZero() && now.Sub(s.left) > awaitReturn:
			delete(b.subs.byInbox, inbox)
			b.subs.absent--
		}
	}
}

// detachDurables has the node hand nothing more to them, and reports whether there are any.
func (b *border) detachDurables() (some bool) {
	for inbox, s := range b.subs.byInbox {
		if s.roams && s.left.IsZero() {
			some, b.toNode = true, leaf.AppendInterest(b.toNode, leaf.Unsub, inbox, "", 0)
		}
	}
	return some
}
