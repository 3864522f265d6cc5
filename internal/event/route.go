package event

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/qos"
)

const (
	// InboxPrefix starts the reply subjects of NATS clients.
	InboxPrefix = "_INBOX."
	// A validity below patientValidity asks for speed.
	patientValidity = 2 * time.Second
)

// Route leads to the subscribers on one node. Many events share one, and
// nobody changes it.
type Route struct {
	// Path lists the nodes after this one. It is empty at the destination.
	Path []string
	// Plain is set if the event is for ordinary subscribers.
	Plain bool
	// Queues are the queue groups of which one member gets it.
	Queues []string
	// Subscriptions are the ids of the private subscriptions that get it.
	// Ordered are further ones, for which it is numbered.
	Subscriptions, Ordered []uint64
	// Lane is 0 unless a requirement chose another path than the usual one.
	// Events keep their order only within a lane.
	Lane uint32
	// Flow names the numbering of a kept event. InOrder makes it wait for those ahead of it.
	Flow    uint64
	InOrder bool
	// Grant lets the destination open a sealed event.
	Grant []byte
	// Need is what the path was chosen for. Only the origin knows it.
	Need Need
	// Prompt is set if a subscription names a latency, where Need may not show it.
	Prompt bool
}

// IsPrompt reports whether a subscriber has named a latency.
func (r *Route) IsPrompt() bool { return r.Prompt || r.Need.Latency > 0 }

// Equal reports whether two routes are the same.
func (r *Route) Equal(s *Route) bool {
	return r == s || r.Plain == s.Plain && slices.Equal(r.Path, s.Path) &&
		slices.Equal(r.Queues, s.Queues) && slices.Equal(r.Subscriptions, s.Subscriptions) &&
		slices.Equal(r.Ordered, s.Ordered) && r.Lane == s.Lane && r.Flow == s.Flow && r.InOrder == s.InOrder &&
		bytes.Equal(r.Grant, s.Grant) && r.IsPrompt() == s.IsPrompt()
}

// Need is what a path should keep. Its zero value takes the cheapest.
type Need struct {
	Latency        time.Duration
	BytesPerSecond int64
	// Group is one that the path should stay inside, if it can.
	Group string
}

// Target is one destination of one event.
type Target struct {
	*Route
	// Seq numbers the event, from 1, among those of its origin and priority
	// for this destination, or a kept one within its Flow.
	Seq uint64
	// Skip counts the numbers just before Seq that a kept event's origin has done with.
	Skip uint64
	// Proof shows a kept event's destination that no relay has changed or invented it. Zero is none.
	Proof Proof
	// Ordinals number it, for each of Ordered, among its publisher's events.
	Ordinals []uint64
}

// Proof is a message authentication code.
type Proof [12]byte

// SameRoutes reports whether two events go to the same subscribers the same way.
func SameRoutes(a, b []Target) bool {
	return slices.EqualFunc(a, b, func(x, y Target) bool { return x.Equal(y.Route) })
}

// Copy is an event bound for one link, with the destinations beyond it.
type Copy struct {
	*Event
	Targets []Target
	// SpanID names the wait for this link in the event's trace, if it is sampled.
	SpanID [8]byte
}

// Patient reports whether a link may hold the event back for a moment, to share
// a frame: nobody has asked for speed, and nobody waits for an answer.
func (c Copy) Patient() bool {
	if c.Priority > qos.DefaultPriority || c.MaxLatency > 0 || c.Validity > 0 && c.Validity < patientValidity ||
		c.Marker || c.Reply != "" || strings.HasPrefix(c.Subject, InboxPrefix) {
		return false
	}
	return !slices.ContainsFunc(c.Targets, func(t Target) bool { return t.IsPrompt() })
}

// MaxRouteBytes bounds a Copy's RouteBytes, since routes are not cut into pieces.
const MaxRouteBytes = 512 << 10

// RouteBytes is no less than the targets take on a link.
func (c Copy) RouteBytes() (n int) {
	const numberBytes, nameBytes = 10, 3
	for _, t := range c.Targets {
		n += numberBytes*(7+len(t.Subscriptions)+2*len(t.Ordered)) + len(t.Grant)
		for _, names := range [...][]string{t.Path, t.Queues} {
			for _, name := range names {
				n += nameBytes + len(name)
			}
		}
	}
	return n
}
