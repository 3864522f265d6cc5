package api

import "time"

// Status is a node's view of itself and of the mesh. Counts run from its start.
type Status struct {
	Node          string            `json:"node"`
	ID            string            `json:"id"`
	Protocol      int               `json:"protocol"`
	UptimeSeconds float64           `json:"uptime_s"`
	Groups        []string          `json:"groups,omitempty"`
	Labels        map[string]string `json:"labels,omitempty"`
	Links         []Link            `json:"links"`
	// Problems are what keeps links from coming up or the store from working, each with its remedy.
	Problems      []string      `json:"problems,omitempty"`
	Routes        []Route       `json:"routes"`
	Subscriptions Subscriptions `json:"subscriptions"`
	Map           Map           `json:"map"`
	// Overlay is nil until the node has a position in the cost space.
	Overlay *Overlay    `json:"overlay,omitempty"`
	Control Control     `json:"control"`
	Queries QueryStatus `json:"queries"`
	// Credentials is nil if the node has none.
	Credentials *Credentials `json:"credentials,omitempty"`
	// HTTP is nil if the node serves none.
	HTTP     *HTTP     `json:"http,omitempty"`
	Adapters []Adapter `json:"adapters,omitempty"`
	// Cluster is nil unless the node is attached to one.
	Cluster *Cluster `json:"cluster,omitempty"`
	// Store is nil if the node has none.
	Store *Store `json:"store,omitempty"`
	// MQTT is nil if the node serves none.
	MQTT *MQTT `json:"mqtt,omitempty"`
	// Pools are the node's own, for its metrics. Clients ask for them by SubjectPools, which heeds their rights.
	Pools []PoolStatus `json:"-"`
	// Durable lists up to a thousand, those with the longest backlog first.
	Durable []Durable `json:"durable,omitempty"`
	Events  Events    `json:"events"`
	Latency []Latency `json:"latency"`
	// Dropped counts events by reason, and holds every reason.
	Dropped map[string]uint64 `json:"dropped"`
	// Withheld counts the events that no subscriber got, as each had asked, by
	// reason: rejected, filtered, thinned or standby. It holds every reason.
	Withheld map[string]uint64 `json:"withheld"`
	// SlowClients counts the clients that were disconnected for not reading.
	SlowClients int64 `json:"slow_clients"`
}

// Credentials describes a node's certificate.
type Credentials struct {
	Authority string    `json:"authority"`
	NotAfter  time.Time `json:"not_after"`
	// Revocations is the number of the newest revocation list that the node has.
	Revocations uint64 `json:"revocations"`
}

// The values of Link.State.
const (
	LinkUp      = "up"
	LinkSuspect = "suspect" // open but silent: used only where there is no other way
	LinkDown    = "down"
)

// Link is the link to one neighbour.
type Link struct {
	Peer    string `json:"peer"`
	Up      bool   `json:"up"`
	State   string `json:"state"`
	Address string `json:"address,omitempty"`
	// DelayMS is one way, without queueing.
	DelayMS float64 `json:"delay_ms"`
	// Cost is the greater of what its two ends have configured.
	Cost int64 `json:"cost,omitempty"`
	// BitsPerSecond is the rate that the link has been seen to carry. It is a
	// lower bound until the link has been full.
	BitsPerSecond uint64 `json:"bandwidth_bps"`
	// BandwidthKnown is set once it has been.
	BandwidthKnown bool    `json:"bandwidth_known"`
	WindowBytes    int     `json:"window_bytes"`
	InFlightBytes  int     `json:"in_flight_bytes"`
	QueuedEvents   int     `json:"queued_events"`
	QueuedBytes    int     `json:"queued_bytes"`
	Queues         []Queue `json:"queues,omitempty"` // the priorities that hold events
	SentEvents     uint64  `json:"sent_events"`
	SentBytes      uint64  `json:"sent_bytes"`
	RecvEvents     uint64  `json:"received_events"`
	RecvBytes      uint64  `json:"received_bytes"`
}

// Queue is what waits for a link at one priority.
type Queue struct {
	Priority int     `json:"priority"`
	Events   int     `json:"events"`
	Bytes    int     `json:"bytes"`
	OldestMS float64 `json:"oldest_ms"`
}

// Route is the way to another node. Path starts here and ends there.
type Route struct {
	To      string   `json:"to"`
	Path    []string `json:"path"`
	DelayMS float64  `json:"delay_ms"`
	Cost    int64    `json:"cost,omitempty"`
	// Degraded is true if the path takes a link that is not up, for want of another.
	Degraded bool `json:"degraded,omitempty"`
}

// Subscriptions counts what the node knows of.
type Subscriptions struct {
	Local  int `json:"local"`
	Remote int `json:"remote"`
}

// Events counts what passed through the node.
type Events struct {
	Taken     uint64 `json:"taken"`     // from its own publishers
	Unwanted  uint64 `json:"unwanted"`  // taken, but nobody had subscribed
	Relayed   uint64 `json:"relayed"`   // passed from one link to another
	Delivered uint64 `json:"delivered"` // handed to its own subscribers
	Late      uint64 `json:"late"`      // delivered after their maxlatency
	Resent    uint64 `json:"resent"`    // sent again, for a subscription that took them later than the others
	Redundant uint64 `json:"redundant"` // second copies of events sent by two paths
	Missing   uint64 `json:"missing"`   // numbered for this node, but not arrived
	Stored    uint64 `json:"stored"`    // guaranteed, and written to its store
	Capped    uint64 `json:"capped"`    // lowered to their topic's max-priority
	Deferred  uint64 `json:"deferred"`  // guaranteed, and left for their origin to send again
}

// LatencyBoundsMS are the upper bounds of the buckets of a Latency.
var LatencyBoundsMS = [...]float64{1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000}

// Latency is a histogram of the time from the publisher's node to delivery at
// this one, for one priority. The last bucket has no upper bound.
type Latency struct {
	Priority int                              `json:"priority"`
	Count    uint64                           `json:"count"`
	SumMS    float64                          `json:"sum_ms"`
	Buckets  [len(LatencyBoundsMS) + 1]uint64 `json:"buckets"`
}
