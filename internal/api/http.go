package api

// GatewayInbox starts the inboxes of a node's gateway. It may hold an event for
// long, so its subscriptions get the further headers that a pool's do.
const GatewayInbox = "_INBOX.gateway"

// HTTP is what a node's gateway has done.
type HTTP struct {
	// Published counts events, and Streams the subscribers that it serves now.
	Published uint64 `json:"published"`
	Streams   int    `json:"streams"`
	// Refused counts the requests that got a problem, by its code.
	Refused map[string]uint64 `json:"refused,omitempty"`
}

// The values of Adapter.Kind.
const (
	AdapterPoll = "poll"
	AdapterPush = "push"
)

// CauseAdapter is that of the verdict on an adapter that fails.
const CauseAdapter = "adapter"

// Adapter is one of a node's.
type Adapter struct {
	Name string `json:"name"`
	Kind string `json:"kind"`
	// Host is the scheme and the host of its URL. The rest may be secret.
	Host    string `json:"host"`
	Subject string `json:"subject"`
	// Events counts those that it has published, or that its webhook has taken, and Failures its attempts that failed.
	Events      uint64 `json:"events"`
	Failures    uint64 `json:"failures"`
	Dropped     uint64 `json:"dropped"`
	DeadLetters uint64 `json:"dead_letters"`
	// Problem is its latest failure, until an attempt succeeds.
	Problem string `json:"problem,omitempty"`
}

// AsProblem is its entry in Status.Problems.
func (a Adapter) AsProblem() string { return "adapter " + a.Name + ": " + a.Problem }
