package api

// The subjects of queries. Any node answers them for the whole mesh.
const (
	SubjectQuerySubmit = SubjectQuery + ".SUBMIT" // QuerySubmitRequest → QuerySubmitReply
	SubjectQueryShow   = SubjectQuery + ".SHOW"   // QueryRequest → Query
	SubjectQueryList   = SubjectQuery + ".LIST"   // no body → QueryList
	SubjectQueryStop   = SubjectQuery + ".STOP"   // QueryRequest → QuerySummary
	SubjectQuerySet    = SubjectQuery + ".SET"    // QuerySetRequest → QuerySummary
	SubjectQueryMove   = SubjectQuery + ".MOVE"   // QueryMoveRequest → QuerySummary
)

// CodeConflict refuses a query whose name another has.
const CodeConflict Code = "conflict"

// QuerySubmitRequest starts all of its queries, or none.
type QuerySubmitRequest struct {
	Queries []QueryText `json:"queries"`
}

// QueryText is a query in YAML or JSON. File only names it in errors.
type QueryText struct {
	File string `json:"file,omitempty"`
	Text string `json:"text"`
}

// QuerySubmitReply comes once the queries run. They are in the order of the request.
type QuerySubmitReply struct {
	Queries []QuerySummary `json:"queries"`
}

// QueryRequest names a query.
type QueryRequest struct {
	Name string `json:"name"`
}

// QuerySetRequest changes parameters, each given as ID.PARAM=VALUE, all or none.
type QuerySetRequest struct {
	Name string   `json:"name"`
	Set  []string `json:"set"`
}

// QueryMoveRequest moves an operator that is not pinned, in every instance, and holds it there.
// With no Node the operator is placed freely again.
type QueryMoveRequest struct {
	Name     string `json:"name"`
	Operator string `json:"operator"`
	Node     string `json:"node,omitempty"`
}

// The states of a query, an instance and an operator.
const (
	QueryRunning     = "running"
	QueryPlacing     = "placing"     // a plan is on its way to the hosts
	QueryWaiting     = "waiting"     // an operator that no publisher feeds yet, or an instance that cannot be placed
	QueryUnreachable = "unreachable" // its node does not answer
	QuerySuspended   = "suspended"   // an operator breaks a restriction where it is, and takes no events
	QueryFailed      = "failed"      // an operator's module cannot go on
	QueryStopped     = "stopped"
)

// QuerySummary is a query without its operators.
type QuerySummary struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Home is the node that took it, and plans it.
	Home string `json:"home"`
	// InstanceCount is 1 for a query that is no template.
	InstanceCount int `json:"instance_count"`
	// Nodes run its operators.
	Nodes []string `json:"nodes,omitempty"`
	// Reads and Writes are the subjects of its sources and sinks, with * for a template's tokens.
	Reads  []string `json:"reads,omitempty"`
	Writes []string `json:"writes,omitempty"`
}

// QueryList is sorted by name.
type QueryList struct {
	Queries []QuerySummary `json:"queries"`
	// Unreached are the homes that did not answer, and Omitted counts the queries that did not fit the reply.
	Unreached []string `json:"unreached,omitempty"`
	Omitted   int      `json:"omitted,omitempty"`
}

// Query is where and how a query runs. Operators and Cost are those of its only instance. With
// several, Operators is of the first and Cost is their sum.
type Query struct {
	QuerySummary
	Operators map[string]QueryOperator `json:"operators"`
	Cost      QueryCost                `json:"cost"`
	// Instances is set for a template, and holds the first 256.
	Instances []QueryInstance `json:"instances,omitempty"`
	Notes     []string        `json:"notes,omitempty"`
	// Text is the query as it runs now, with what has been set since.
	Text string `json:"text,omitempty"`
}

// QueryInstance is a template for one value of each of its tokens.
type QueryInstance struct {
	Values map[string]string `json:"values,omitempty"`
	State  string            `json:"state"`
	// Epoch rises with each new plan.
	Epoch     uint64                   `json:"epoch"`
	Operators map[string]QueryOperator `json:"operators"`
	Cost      QueryCost                `json:"cost"`
	Notes     []string                 `json:"notes,omitempty"`
}

// QueryCost is the sum, over the edges, of bytes a second times milliseconds of delay.
type QueryCost struct {
	Placed float64 `json:"placed"`
	// AtSink is what it would be with every operator that is not pinned at the first sink.
	AtSink float64 `json:"at_sink"`
}

// QueryOperator is one operator of an instance.
type QueryOperator struct {
	Type string `json:"type"`
	// QueryPart is the part that gives its output, with the counts of all parts that do the same job.
	QueryPart
	// Parts is set if it runs in several places: once for each publisher's node, or as a split aggregate.
	Parts []QueryPart `json:"parts,omitempty"`
}

// QueryPart is an operator on one node.
type QueryPart struct {
	Node  string `json:"node"`
	State string `json:"state"`
	// Role is "partial" for the part of an aggregate that runs near a source.
	Role string `json:"role,omitempty"`
	// Implementation names the module that runs an added type.
	Implementation string `json:"implementation,omitempty"`
	// Rate is its output in bytes a second. It is a guess unless Measured.
	Rate     float64 `json:"rate"`
	Measured bool    `json:"measured,omitempty"`
	// In and Out count events since it started, and Counts what else befell them, such as late.
	In         uint64            `json:"in"`
	Out        uint64            `json:"out"`
	Counts     map[string]uint64 `json:"counts,omitempty"`
	StateBytes int64             `json:"state_bytes"`
	// Gaps counts the events that it is known to have missed, and Restarts how often it lost its state.
	Gaps     uint64 `json:"gaps,omitempty"`
	Restarts uint64 `json:"restarts,omitempty"`
	Moves    uint64 `json:"moves,omitempty"`
	// SharedWith names the other queries that use it, the first 16.
	SharedWith []string `json:"shared_with,omitempty"`
	// Keeper is the node that holds a second copy of its checkpoint.
	Keeper string `json:"keeper,omitempty"`
}

// QueryStatus is a node's part in the mesh's queries.
type QueryStatus struct {
	// Queries and Instances count those that this node is the home of.
	Queries   int `json:"queries"`
	Instances int `json:"instances"`
	// Operators counts those that run here, for any home.
	Operators int `json:"operators"`
	Capacity  int `json:"capacity"`
	// BufferedBytes waits for another node, or for a plan.
	BufferedBytes int64 `json:"buffered_bytes"`
	// Events were taken by sources here, and Results published by sinks.
	Events  uint64 `json:"events"`
	Results uint64 `json:"results"`
	// Moves counts the operators that came here with their state, and Recoveries those whose node had failed.
	Moves      uint64 `json:"moves"`
	Recoveries uint64 `json:"recoveries"`
	// Dropped counts events by reason.
	Dropped map[string]uint64 `json:"dropped,omitempty"`
}
