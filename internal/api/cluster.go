package api

import "strings"

// SubjectHolder is where the active node of a cluster publishes a Holder, twice a second or more.
const SubjectHolder = Prefix + "HOLDER"

// Holder names the node that serves a cluster's clients.
type Holder struct {
	Node string `json:"node"`
	// Term changes whenever the subscriptions that were made through the API have been lost.
	Term string `json:"term"`
	// New is set on the first of a term.
	New bool `json:"new,omitempty"`
}

// The values of Cluster.State.
const (
	ClusterActive   = "active"
	ClusterStandby  = "standby"
	ClusterDetached = "detached" // it cannot take over, and Status.Problems says why
)

// Cluster is the state of a node's attachment to a NATS cluster.
type Cluster struct {
	State string `json:"state"`
	// Holder is the node that has the lease, if that is known.
	Holder string `json:"holder,omitempty"`
	// Server is the leaf port that an active node uses.
	Server string `json:"server,omitempty"`
	// Terms counts the times that this node has become active.
	Terms uint64 `json:"terms"`
	// Received and Sent count messages, and Captured the events that a stream has acknowledged.
	Received uint64 `json:"received"`
	Sent     uint64 `json:"sent"`
	Captured uint64 `json:"captured"`
}

// ClusterPrefix begins the word that tells one cluster's durable subscriptions from another's.
const ClusterPrefix = "cluster-"

// ClusterShare makes a pool of the durable subscriptions that have one name on a cluster's attached nodes. The mesh
// owes each event to one of a pool, and moves what waits for one that has no client to one that has.
func ClusterShare(cluster, name string) string { return cluster + "/" + name }

// ClusterOf is ok if share is the ClusterShare of the subscription with that name, which to its user is then no pool.
func ClusterOf(share, name string) (cluster string, ok bool) {
	cluster, _, _ = strings.Cut(share, "/")
	return cluster, strings.HasPrefix(cluster, ClusterPrefix) && share == ClusterShare(cluster, name)
}
