// Package drop names the reasons for which a node gives up on an event.
package drop

// Reason is why an event was dropped.
type Reason uint8

// The reasons. None is the zero value: not dropped.
const (
	None         Reason = iota
	Expired             // its validity ran out, or would have on the way
	Superseded          // a newer event took its place in a queue
	Shed                // a queue was full
	NoRoute             // no path led to its subscriber's node
	Duplicate           // it had already arrived by another path
	Overtaken           // a later event of its publisher and subject had arrived
	Malformed           // its subject or a QoS attribute could not be read
	Unsupported         // it asked for QoS that is not enforced
	Oversized           // it was too large to deliver
	Unsubscribed        // its subscription ended while it travelled
	Shutdown            // the node stopped
	Late                // it missed a subscriber's max-latency
	Full                // it was guaranteed, and the store had no room or failed
	Evicted             // a full store dropped it, as its topic allows
	Damaged             // the store lost it
	Abandoned           // its subscription went unused for too long
	Forbidden           // its publisher or its subscriber had no right to it
	Limited             // its publisher was over its rate
	Confidential        // it could not be sealed for its subscriber's node, or opened there
	numReasons
)

var names = [numReasons]string{
	Expired: "expired", Superseded: "superseded", Shed: "shed", NoRoute: "no_route",
	Duplicate: "duplicate", Overtaken: "overtaken", Malformed: "malformed",
	Unsupported: "unsupported", Oversized: "oversized", Unsubscribed: "unsubscribed",
	Shutdown: "shutdown", Late: "late",
	Full: "full", Evicted: "evicted", Damaged: "damaged", Abandoned: "abandoned", Confidential: "confidential",
	Forbidden: "forbidden", Limited: "limited",
}

// String is the reason's name in status, metrics and traces.
func (r Reason) String() string { return names[r] }

// Counts holds a count for each reason.
type Counts [numReasons]uint64

// ByName lists every reason, those that never happened too.
func (c *Counts) ByName() map[string]uint64 {
	m := make(map[string]uint64, numReasons)
	for r := None + 1; r < numReasons; r++ {
		m[r.String()] = c[r]
	}
	return m
}
