package api

import "time"

// TraceRequest asks every reachable node for its recent sampled, late and
// dropped events on Subject, which may hold wildcards.
type TraceRequest struct {
	Subject string `json:"subject"`
	Since   string `json:"since,omitempty"` // a duration; by default all that is remembered
}

// TraceReply lists the events, oldest first. It comes within TraceWait.
type TraceReply struct {
	Events []TracedEvent `json:"events"`
	// Unanswered are the nodes whose events are missing from the list.
	Unanswered []string `json:"unanswered,omitempty"`
}

// TraceWait is the longest that a node waits for the others' answers.
const TraceWait = 10 * time.Second

// The values of TracedEvent.Outcome.
const (
	OutcomeDelivered = "delivered"
	OutcomeLate      = "late"
	OutcomeDropped   = "dropped"
	OutcomeUnwanted  = "unwanted"
	OutcomeWithheld  = "withheld"
)

// TracedEvent is the way of one event to the node where it ended.
type TracedEvent struct {
	// Time is when its node took it, on the clock of the node that was asked.
	Time      time.Time `json:"time"`
	Subject   string    `json:"subject"`
	Source    string    `json:"source"`
	ID        string    `json:"id"`
	Priority  int       `json:"priority"`
	TraceID   string    `json:"trace_id,omitempty"`
	Outcome   string    `json:"outcome"`
	Reason    string    `json:"reason,omitempty"` // a key of Status.Dropped or Status.Withheld
	Detail    string    `json:"detail,omitempty"`
	LatencyMS float64   `json:"latency_ms"`
	Hops      []Hop     `json:"hops"`
}

// Hop is an event's stay at one node, and its crossing to the next.
type Hop struct {
	Node      string  `json:"node"`
	WaitMS    float64 `json:"wait_ms"`
	To        string  `json:"to,omitempty"` // the link that it waited for
	TransitMS float64 `json:"transit_ms,omitempty"`
}
