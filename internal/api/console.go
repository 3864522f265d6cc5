package api

// The requests that only the console needs. Unlike the others, they may change in any release.
const (
	ConsolePrefix = Prefix + "CONSOLE."

	SubjectConsoleMap           = ConsolePrefix + "MAP"           // no body → MeshMap
	SubjectConsoleSubjects      = ConsolePrefix + "SUBJECTS"      // no body → SubjectList
	SubjectConsoleSubscriptions = ConsolePrefix + "SUBSCRIPTIONS" // no body → SubscriptionList
	SubjectConsoleCheck         = ConsolePrefix + "CHECK"         // CheckRequest → CheckReply
	SubjectConsoleSession       = ConsolePrefix + "SESSION"       // no body → Session
)

// Session says who asks, and of which node.
type Session struct {
	Node string `json:"node"`
	// User is empty if the node has no users.
	User    string `json:"user,omitempty"`
	Queries bool   `json:"queries"`
}

// MeshMap comes at once, with what the node knows. Asking for it has the other nodes asked for the next.
type MeshMap struct {
	// Nodes starts with the one that answers, and goes on by distance.
	Nodes []MapNode `json:"nodes"`
	Links []MapLink `json:"links"`
	// Partial is set if the mesh has further nodes or links.
	Partial bool `json:"partial,omitempty"`
}

// The values of MapNode.State.
const (
	NodeAnswering   = "answering"
	NodeAsked       = "asked" // it has not had time to answer
	NodeSilent      = "silent"
	NodeUnreachable = "unreachable"
)

// MapNode is a node on the map. All from AgeMS on is from its last answer, unless that is too old.
type MapNode struct {
	Name   string   `json:"name"`
	State  string   `json:"state"`
	Groups []string `json:"groups,omitempty"`
	// Path leads there from the node that answers, and is empty if nothing does.
	Path    []string `json:"path,omitempty"`
	DelayMS float64  `json:"delay_ms"`

	AgeMS *float64 `json:"age_ms,omitempty"`
	// Operators counts those of all queries, whether or not they are listed.
	Operators int           `json:"operators"`
	Queries   []HostedQuery `json:"queries,omitempty"`
	Dropped   uint64        `json:"dropped"`
}

// HostedQuery is a query's part on one node.
type HostedQuery struct {
	Name      string   `json:"name"`
	Operators []string `json:"operators"`
	// Reads and Writes decide who may see it.
	Reads  []string `json:"-"`
	Writes []string `json:"-"`
}

// LinkUnknown is the state of a link of which neither end can be reached.
const LinkUnknown = "unknown"

// MapLink joins A and B, of which A has the lesser name.
type MapLink struct {
	A       string  `json:"a"`
	B       string  `json:"b"`
	State   string  `json:"state"`
	DelayMS float64 `json:"delay_ms"`
	Cost    int64   `json:"cost,omitempty"`
	// Directions has one for each end that has answered.
	Directions []LinkDirection `json:"directions"`
}

// LinkDirection is what one end sends.
type LinkDirection struct {
	From string `json:"from"`
	// Load is nil until that end has answered twice.
	Load *LinkLoad `json:"load,omitempty"`
	// CapacityBitsPerSecond is 0 until the link has been full.
	CapacityBitsPerSecond uint64  `json:"capacity_bps,omitempty"`
	Queues                []Queue `json:"queues,omitempty"`
}

// LinkLoad is the mean between two answers.
type LinkLoad struct {
	BitsPerSecond   float64 `json:"bps"`
	EventsPerSecond float64 `json:"events_per_s"`
}

// SubjectList is sorted by subject and node. Like a MeshMap, it comes at once.
type SubjectList struct {
	Subjects []ActiveSubject `json:"subjects"`
	// Partial is set if there are more. Missing are the nodes that have not said.
	Partial bool     `json:"partial,omitempty"`
	Missing []string `json:"missing,omitempty"`
}

// ActiveSubject is one that a node's clients or queries have published on.
type ActiveSubject struct {
	Subject         string  `json:"subject"`
	Node            string  `json:"node"`
	Priority        int     `json:"priority"` // of its latest event
	EventsPerSecond float64 `json:"events_per_s"`
	QuietSeconds    int     `json:"quiet_s"`
}

// SubscriptionList has those with a name first.
type SubscriptionList struct {
	Subscriptions []ListedSubscription `json:"subscriptions"`
	Partial       bool                 `json:"partial,omitempty"`
}

// ListedSubscription is a subscription as every node knows it.
type ListedSubscription struct {
	Name    string  `json:"name,omitempty"`
	Node    string  `json:"node"`
	Subject string  `json:"subject"`
	Queue   string  `json:"queue,omitempty"`
	Require Require `json:"require,omitempty"`
	Durable bool    `json:"durable,omitempty"`
	// State is DurableAttached, DurableAway or DurableUnreachable.
	State string `json:"state"`
}

// CheckRequest has a text read as a submission would be, and starts nothing.
type CheckRequest struct {
	Text string `json:"text"`
	// Running is the text of the query that it is meant to replace, if there is one.
	Running string `json:"running,omitempty"`
}

// CheckReply has a fault, or else the text's queries.
type CheckReply struct {
	Fault   *QueryFault  `json:"fault,omitempty"`
	Queries []QueryGraph `json:"queries,omitempty"`
	// Changes turn the running query into this one, as a QuerySetRequest takes them. If none can, Restart is set.
	Changes []string `json:"changes,omitempty"`
	Restart bool     `json:"restart,omitempty"`
}

// QueryFault is why a query would be refused.
type QueryFault struct {
	Line    int    `json:"line,omitempty"`
	Message string `json:"message"`
}

// QueryGraph lists each operator after its inputs.
type QueryGraph struct {
	Name      string        `json:"name"`
	Operators []GraphVertex `json:"operators"`
}

// GraphVertex is an operator. Params are each written NAME: VALUE.
type GraphVertex struct {
	ID     string   `json:"id"`
	Type   string   `json:"type"`
	In     []string `json:"in,omitempty"`
	Params []string `json:"params,omitempty"`
}
