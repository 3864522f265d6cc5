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
