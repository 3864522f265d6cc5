// Package api defines the JSON requests and replies under $WEIR.API.>, which
// a node answers for its own clients. docs/api.md is their contract: subjects
// and JSON names may be added, never changed.
package api

// The subjects that a node answers or publishes on.
const (
	Prefix        = "$WEIR.API."
	SubjectStatus = Prefix + "STATUS" // no body → Status
	SubjectTrace  = Prefix + "TRACE"  // TraceRequest → TraceReply
	SubjectSub    = Prefix + "SUB"    // SubRequest → SubReply
	SubjectWhy    = Prefix + "WHY"    // WhyRequest → WhyReply
	SubjectFlush  = Prefix + "FLUSH"  // FlushRequest or no body → FlushReply

	// SubjectQuery and all under it are for those who may manage queries.
	SubjectQuery = Prefix + "QUERY"

	// EventPrefix is followed by what happened, such as LINK.LOST.
	EventPrefix = "$WEIR.EVENT."
)

// The headers that a node adds to a message that it delivers for a
// SubRequest. They follow the publisher's own, which stay as they were sent.
const (
	HeaderSubject = "Weir-Subject" // the subject that it was published on
	HeaderNode    = "Weir-Node"    // the publisher's node
	HeaderID      = "Weir-Id"      // its id, if it has none of its own
	HeaderTime    = "Weir-Time"    // its time in RFC 3339, if it has none of its own
)

// MaxDataBytes is the data that an event may always hold. MaxEventBytes bounds
// its data and headers together.
const (
	MaxDataBytes  = 1 << 20
	MaxEventBytes = MaxDataBytes + 64<<10
)

// Code tells programs what kind of failure an Error is.
type Code string

// The codes of an Error.
const (
	CodeBadRequest  Code = "bad-request"
	CodeUnsupported Code = "unsupported"
	CodeNotFound    Code = "not-found"
	CodeLimit       Code = "limit"
	CodeUnavailable Code = "unavailable"
	CodeForbidden   Code = "forbidden"
	CodeFull        Code = "full" // the store or its disk
)

// Error is the reply to a request that failed, and to an event that was refused.
type Error struct {
	Message string `json:"error"`
	Code    Code   `json:"code"`
	// Permanent marks a CodeLimit that the same event would meet again.
	Permanent bool `json:"permanent,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// SubRequest opens a subscription. The client first subscribes to Deliver, an
// inbox of its own without wildcards; the subscription ends when the client
// leaves that inbox or disconnects. Asking again with the same Deliver
// replaces the subscription. The reply comes once every reachable node knows it.
type SubRequest struct {
	Subject string `json:"subject"`
	Deliver string `json:"deliver"`
	// Name is for WhyRequest, and unique on its node. It follows the rule for nodes' names.
	Name    string  `json:"name,omitempty"`
	Require Require `json:"require,omitempty"`
	// Advise is an inbox that gets a Verdict for each new reason to hold events back.
	Advise string `json:"advise,omitempty"`

	// The rest is for a durable subscription: one with a Name that requires a
	// delivery guarantee. It outlives its inbox, and its events must be acknowledged.

	// Window is how many events of one priority or higher may await their
	// acknowledgement. Zero is DefaultWindow, or more for as long as the client
	// acknowledges that many in a moment.
	Window int `json:"window,omitempty"`
	// Processed are receipts to acknowledge before anything is handed over, MaxWindow at most.
	Processed []string `json:"processed,omitempty"`
}

// SubReply says that a subscription is ready.
type SubReply struct {
	OK   bool   `json:"ok"`
	Node string `json:"node"`
	// Durable is set if it is, and Backlog then counts the events known to wait for it.
	Durable bool   `json:"durable,omitempty"`
	Backlog uint64 `json:"backlog,omitempty"`
}

// FlushRequest is answered once the node has taken every event that the same
// connection published before it, and stored the guaranteed ones that it did not refuse. With Subjects, the reply also waits, for at
// most Wait, until the events of Source on them have left every queue on the
// way to their subscribers.
type FlushRequest struct {
	Subjects []string `json:"subjects,omitempty"` // at most MaxFlushSubjects
	Source   string   `json:"source,omitempty"`
	Priority *int     `json:"priority,omitempty"` // the events' own, if they set one
	Wait     string   `json:"wait,omitempty"`     // a duration: 5s by default, 1m at most
}

// MaxFlushSubjects bounds FlushRequest.Subjects.
const MaxFlushSubjects = 4096

// FlushReply says that the events were taken. Drained is false if Wait ran out first.
type FlushReply struct {
	OK      bool `json:"ok"`
	Drained bool `json:"drained"`
	// Refusals counts the events of this user that were refused and had no reply subject.
	Refusals uint64 `json:"refusals,omitempty"`
}

// Notice is the data of an event under EventPrefix.
type Notice struct {
	Node string `json:"node"`           // the one that noticed
	Peer string `json:"peer,omitempty"` // the link's other end, or the node that came or went
	// Source and Subject name the publisher that missed its period.
	Source  string `json:"source,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Name is that of the durable subscription that it concerns.
	Name   string `json:"name,omitempty"`
	Reason string `json:"reason,omitempty"`
}
