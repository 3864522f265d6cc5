package broker

import (
	"log/slog"
	"time"

	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/qos"
)

// Config describes a node. Its zero value is what `weir node` runs with no
// flags, but without a store. An address is HOST:PORT, where port 0 picks a free one.
type Config struct {
	// Name is unique in the mesh: letters, digits, - and _, 63 at most. By
	// default it is the one in Store, or else the host's with a random suffix.
	Name string
	// Listen is the address for NATS clients, 127.0.0.1:4222 by default.
	Listen string
	// LinkListen is the address that other nodes dial. By default there is none.
	LinkListen string
	// Peers are the link addresses of the nodes that this one dials.
	Peers []string
	// LinkCosts gives the links to some neighbours, by name, a cost from 0 to
	// 1,000,000. Events take the cheapest path that will do, so a link with a
	// cost is used only when no path without one will.
	LinkCosts map[string]int64
	// Horizon is how many nodes beyond its neighbours it keeps on its map, from 0
	// to 16,384. Nil is 64. Routes to the others are found when they are needed.
	Horizon *int
	// Probe is how seldom an idle link is probed, and so how long a silent one may go
	// unnoticed: 5 s by default, from 1 s to 10 min. It is enough to set it at one end.
	Probe time.Duration
	// HTTP is the address of the HTTP API, /healthz and /metrics, 127.0.0.1:8422 by default, or "off".
	HTTP string
	// MQTT is the address for MQTT clients. By default there is none.
	MQTT string
	// Store is a directory that keeps the node's identity, its guaranteed events
	// and its durable subscriptions. Without one it refuses the last two.
	Store string
	// Groups and Labels describe the node. With Creds it may add only open groups, those within open/.
	// The labels arch and os are Go's, unless they are given.
	Groups []string
	Labels map[string]string
	// Restrictions bind the queries that it takes, and the operators that it runs.
	Restrictions operators.Restrictions
	// Creds is the file that `weir keys issue` wrote for this node. It gives the
	// node its name and groups, and its links mutual TLS. It is read again when it changes.
	Creds string
	// Users are the logins of clients. With any, no client is anonymous.
	Users []User
	// TLS is for Listen and MQTT, and for HTTP if that is beyond loopback.
	TLS TLS
	// Insecure allows listeners beyond loopback, though nothing protects them.
	Insecure bool
	// NoCompression sends event data over links as it is.
	NoCompression bool
	// Topics give QoS to events that set none. The most specific subject wins.
	Topics []Topic
	// Adapters poll URLs into subjects, and push subscriptions to webhooks.
	Adapters []Adapter
	// Cluster attaches the node to an existing NATS cluster. By default there is none.
	Cluster *Cluster
	// Limits bound what the node holds.
	Limits Limits
	// Logger takes the node's log. By default it is slog's.
	Logger *slog.Logger
	// LogLevel and LogJSON are what a file asks of the log. They are for whoever makes the Logger.
	LogLevel slog.Level
	LogJSON  bool
}

// Topic is the QoS of the events on a subject, unless their own attributes
// say otherwise. See [github.com/weir-mesh/weir/qos.Offer] for the meanings.
type Topic struct {
	// Subject may hold wildcards.
	Subject string
	// Priority is 0 to 9. Nil is 4.
	Priority *int
	// MaxPriority lowers any higher priority, and that of answers too. Nil is 9.
	MaxPriority *int
	MaxLatency  time.Duration
	Validity    time.Duration
	Supersede   bool
	Delivery    qos.Delivery
	// DropOldest lets a full store drop this topic's oldest guaranteed events
	// to make room, instead of refusing new ones.
	DropOldest bool
	// Confidentiality names a group. An event may name one inside it, and no other.
	Confidentiality string
	// Paths is 1 or 2. Zero is 1.
	Paths int
	// Quality is what qos.ParseQuality reads, or else an expression on the data
	// that gives a number from 0 to 1.
	Quality string
	Period  time.Duration
	// Bandwidth is in bytes a second, for each publisher.
	Bandwidth int64
	// Trace is the share, from 0 to 1, to sample of the events that bring no
	// trace context. Nil leaves it to OTEL_TRACES_SAMPLER.
	Trace *float64
	// TimeField names the member of the JSON data that holds the time of an
	// event with no time attribute: RFC 3339, or seconds or milliseconds since 1970.
	TimeField string
}

// Limits bound what a node holds. Zero is the default.
type Limits struct {
	// LinkQueueBytes is what may wait for each link: 16 MiB by default, 2 MiB at least.
	LinkQueueBytes int
	// StoreBytes is the quota of the store: 1 GiB by default, 1 MiB at least.
	StoreBytes int64
	// DurableExpiry ends a durable subscription that has had no client for so
	// long: 14 days by default, a second at least.
	DurableExpiry time.Duration
	// EventBytes bounds an event's data and headers together: 1088 KiB by default and at most.
	EventBytes int
	// Attributes and AttributeBytes bound an event's headers and, of a structured
	// one, its members but the data: 1,024 and 128 KiB by default.
	Attributes, AttributeBytes int
	// Subscriptions bounds those of a connection, a user's ordinary ones in the mesh,
	// and a user's through the API with the durable ones: 250,000 each by default.
	Subscriptions int
	// Connections bounds the clients: 65,536 by default.
	Connections int
	// Operators is how many of the queries' operators the node has room for: 500,000 by default.
	// It takes more only if no other node has room.
	Operators int
	// QueryBytes bounds the events that queries hold for other nodes: 64 MiB by default, 2 MiB at least.
	QueryBytes int
	// ModuleBytes bounds the compressed modules of added types of operator: 256 MiB by default, or 64 MiB with no Store.
	ModuleBytes int64
	// EventsPerSecond and BytesPerSecond bound what each user publishes, or with no users
	// all clients. Priorities from 7 up have as much again. By default there is no bound.
	EventsPerSecond, BytesPerSecond int64
}
