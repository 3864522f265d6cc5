package api

import (
	"strconv"

	"github.com/weir-mesh/weir/internal/access"
)

// The subjects of guaranteed delivery.
const (
	SubjectTopics    = Prefix + "TOPICS" // no body → TopicsReply
	SubjectAck       = Prefix + "ACK"    // AckRequest → OK
	SubjectSubList   = Prefix + "SUB.LS" // no body → DurableList
	SubjectSubRemove = Prefix + "SUB.RM" // RemoveRequest → RemoveReply

	// AckPrefix and a receipt make the reply subject of a durable subscription's
	// event. Any message to it acknowledges the event, and a request gets an OK.
	AckPrefix = SubjectAck + "."
)

// The further headers of an event for a durable subscription.
const (
	// HeaderReceipt is the same each time that the event is handed over, and never comes with another.
	HeaderReceipt = "Weir-Receipt"
	// HeaderValidFor is the duration that was left of its validity, if it has one.
	HeaderValidFor = "Weir-Valid-For"
	// HeaderReply is where an answer goes, if it has a replyto attribute.
	HeaderReply = "Weir-Reply"
)

// The bounds of SubRequest.Window. However wide it is, it holds MaxWindowBytes
// and one event at most, for each of the ten priorities.
const (
	DefaultWindow  = 256
	MaxWindow      = 16384
	MaxWindowBytes = 2 << 20
)

// OK is the reply to a request that has nothing more to tell.
type OK struct {
	OK bool `json:"ok"`
}

// Stored is the reply to a guaranteed event, once it is on disk.
type Stored struct {
	OK bool `json:"ok"`
	// Owed counts the durable subscriptions that it is kept for.
	Owed int `json:"owed"`
	// Duplicate says that the node had taken this source and id on this subject before.
	Duplicate bool `json:"duplicate,omitempty"`
}

// AppendJSON does what encoding/json would, without its cost for each event.
func (s Stored) AppendJSON(dst []byte) []byte {
	dst = strconv.AppendInt(append(strconv.AppendBool(append(dst, `{"ok":`...), s.OK), `,"owed":`...), int64(s.Owed), 10)
	if s.Duplicate {
		dst = append(dst, `,"duplicate":true`...)
	}
	return append(dst, '}')
}

// TopicsReply tells a publisher which of its events the node will guarantee,
// though they do not ask for it. It is empty if no topic has a guarantee or a confidentiality.
type TopicsReply struct {
	Topics []Topic `json:"topics"`
	// Groups are the node's. It refuses an event that is confidential to any other.
	Groups []string `json:"groups,omitempty"`
	// User is who asks, and Publish what it may publish on. Both are absent if the node has no users.
	User    string           `json:"user,omitempty"`
	Publish *access.Subjects `json:"publish,omitempty"`
	// Refusals is as in a FlushReply.
	Refusals uint64 `json:"refusals,omitempty"`
}

// Topic is one of a node's topics. Of those that match a subject, the most specific counts,
// and for Confidentiality the most specific that has one.
type Topic struct {
	Subject         string `json:"subject"`
	Delivery        string `json:"delivery"`
	Confidentiality string `json:"confidentiality,omitempty"`
}

// AckRequest ends the node's duty to keep events. The reply comes once that is
// on disk. A receipt that has been acknowledged before is no error.
type AckRequest struct {
	Receipts []string `json:"receipts,omitempty"` // at most MaxWindow, with Expired
	// Expired are those whose validity ran out in the client's buffer.
	Expired []string `json:"expired,omitempty"`
}

// RemoveRequest ends a durable subscription, on this node or else on the one that has it.
type RemoveRequest struct {
	Name string `json:"name"`
	// Node picks among several nodes that have the name.
	Node string `json:"node,omitempty"`
	// Here only drops what this node keeps for a subscription whose node cannot be reached.
	Here bool `json:"here,omitempty"`
}

// RemoveReply names the subscription's node, and counts the events that were
// dropped there, or with Here on this node.
type RemoveReply struct {
	OK      bool   `json:"ok"`
	Node    string `json:"node"`
	Dropped uint64 `json:"dropped"`
}

// DurableList is sorted by name and node.
type DurableList struct {
	Subscriptions []Durable `json:"subscriptions"`
}

// OrdinaryName stands in a Durable or a RemoveRequest for all of a node's
// subscriptions that are not durable. They are listed while events wait for them.
const OrdinaryName = "@ordinary"

// The values of Durable.State.
const (
	DurableAttached    = "attached"    // a client is taking its events
	DurableAway        = "away"        // none is
	DurableUnreachable = "unreachable" // no route leads to its node
	DurableLapsed      = "lapsed"      // none has for so long that this node keeps nothing more for it
)

// Durable is a durable subscription, as one node sees it.
type Durable struct {
	Name    string  `json:"name"`
	Node    string  `json:"node"` // the subscriber's
	Subject string  `json:"subject"`
	Require Require `json:"require,omitempty"`
	State   string  `json:"state"`
	// Backlog counts the events that wait for it on this node. On its own node
	// it includes Upstream.
	Backlog uint64 `json:"backlog"`
	// Upstream is what each publisher's node last said was waiting there.
	Upstream map[string]uint64 `json:"upstream,omitempty"`
	// Bytes is what it takes of this node's store, and OldestSeconds the age of the oldest event there.
	Bytes         int64   `json:"bytes"`
	OldestSeconds float64 `json:"oldest_s,omitempty"`
	// Held says why this node's events for it are not moving, if they are not.
	Held string `json:"held,omitempty"`
	// Lost counts, by reason, the events that it was owed and will never get.
	Lost map[string]uint64 `json:"lost,omitempty"`
	// ExpiresSeconds is the time left until this node gives it up. It is absent while it is in use.
	ExpiresSeconds float64 `json:"expires_s,omitempty"`
}

// Store is the state of a node's store.
type Store struct {
	// UsedBytes counts against QuotaBytes, which is less than configured if the disk has less room.
	UsedBytes  int64 `json:"used_bytes"`
	QuotaBytes int64 `json:"quota_bytes"`
	// Backlog counts the waiting events, each once for every subscription that it waits for.
	Backlog uint64 `json:"backlog"`
	// IDs counts the events whose retry would be recognised.
	IDs int `json:"ids"`
}
