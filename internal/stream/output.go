package stream

import (
	"time"

	"github.com/weir-mesh/weir/qos"
)

// MaxStateBytes bounds a task's state. Beyond it the oldest is evicted, and counted.
const MaxStateBytes = 4 << 20

// Host is the node that tasks run on. They share one.
type Host struct {
	Node string
	// Started is the time of day at which the clock was zero. Only generate reads it.
	Started time.Time
}

// Output gathers what tasks emit. Calls append to it.
type Output struct {
	// Items go, in order, to every step that the task feeds.
	Items []*Item
	// Mark follows the Items if Marked is set. It may repeat the last one, as a sign
	// of life. An edge may hold a mark back or keep only the latest, but none may overtake an item.
	Mark   int64
	Marked bool
	// Results are what a sink publishes.
	Results []Result
}

// Reset empties it, and keeps its room.
func (o *Output) Reset() {
	clear(o.Items)
	clear(o.Results)
	*o = Output{Items: o.Items[:0], Results: o.Results[:0]}
}

// Result is a message to publish.
type Result struct {
	Subject string
	// Header is a NATS header block. It has the offer's attributes already.
	Header, Body []byte
	// Offer has the validity that is left, and the confidentiality of the causes.
	Offer qos.Offer
}

// Counts are a task's totals. They move with its snapshot.
type Counts struct {
	In, Out uint64
	Faults
}

// Faults count the items that were amiss.
type Faults struct {
	// Late came after their time was closed, and Bad could not be used.
	Late, Bad uint64
	// Outliers were dated far ahead of the readings around them, and Repeats the same as the one before.
	Outliers, Repeats uint64
	// Evicted were dropped from a full state, and Expired reached a sink after their validity.
	Evicted, Expired uint64
	// Reason says why the latest bad item was. It quotes nothing of a confidential one.
	Reason string
}
