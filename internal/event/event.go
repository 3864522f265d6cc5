// Package event is a published message on its way through the mesh.
//
// Here and in every core, a point in time is a time.Duration since the node
// started, on its monotonic clock.
package event

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Never is later than any point in time.
const Never = time.Duration(math.MaxInt64)

// Century bounds a duration that comes from outside, so that adding it to a point in time does not overflow.
const Century = 100 * 365 * 24 * time.Hour

// MaxHops bounds an event's path, and so ends any loop between nodes whose maps disagree.
const MaxHops = 255

// MaxDemotion is the difference between the highest and the lowest rank of a subscription.
const MaxDemotion = 9

// Event is a message and its envelope. Once handed to the mesh it is shared
// between queues, and nobody changes it.
type Event struct {
	Profile
	Subject, Reply string
	// Header is the NATS header block, and may be empty.
	Header, Body []byte
	// Publisher is a hash of the source attribute, or 0 if there is none.
	Publisher uint64
	// Serial and UnixNano make up for a missing id and time. Each is 0 where
	// the event has its own.
	Serial   uint64
	UnixNano int64
	// Taken is when its origin took it, and Arrived when this node did.
	Taken, Arrived time.Duration
	// Aged is how long before Taken it happened. It is set only where a subscription cares.
	Aged time.Duration
	// TimesUS holds, for each node of Via, the wait there and the transit onward.
	TimesUS []uint64
	// Trace is nil unless the event is sampled.
	Trace *Trace

	cell *cell
}

// Profile is the part of the envelope that a run of events have in common.
type Profile struct {
	// Instance tells one run of the origin from another.
	Instance uint64
	// Via lists the nodes before this one, the origin first.
	Via                  []string
	MaxLatency, Validity time.Duration // zero is none
	Priority             int
	// Demotion, from 0 to MaxDemotion, puts it behind others of its priority,
	// because its subscribers rank other subscriptions higher.
	Demotion int
	// The flags stand together, which keeps an Event within 256 bytes.
	Supersede bool
	// Marker is set on a probe that follows a publisher's events through the
	// queues. Its Serial names the question that it belongs to.
	Marker bool
	// Twice is set if it goes by two paths, and Excess if its publisher is over its bandwidth.
	Twice, Excess bool
	// Kept is set if its origin has it on disk, and sends it again until it has
	// arrived. Backlog says that it has waited out an outage, and Evictable that a
	// full store may drop it.
	Kept, Backlog, Evictable bool
	// Sealed is set between two nodes of its Group: its Body then holds its reply subject, headers and body, encrypted.
	Sealed bool
	// Group is set if only the nodes of that group may read it.
	Group string
}

// Equal reports whether two profiles are the same.
func (p *Profile) Equal(q *Profile) bool {
	return p.Instance == q.Instance && p.MaxLatency == q.MaxLatency && p.Validity == q.Validity &&
		p.Priority == q.Priority && p.Supersede == q.Supersede && p.Marker == q.Marker &&
		p.Demotion == q.Demotion && p.Twice == q.Twice && p.Excess == q.Excess &&
		p.Kept == q.Kept && p.Backlog == q.Backlog && p.Evictable == q.Evictable && p.Group == q.Group && p.Sealed == q.Sealed &&
		slices.Equal(p.Via, q.Via)
}

// Trace places an event in a trace. A zero SpanID is no span.
type Trace struct {
	TraceID [16]byte
	SpanID  [8]byte
}

// Origin is the name of the publisher's node, given that of this one.
func (e *Event) Origin(self string) string {
	if len(e.Via) == 0 {
		return self
	}
	return e.Via[0]
}

// Need is what the event itself asks of a path.
func (e *Event) Need() Need { return Need{Latency: e.MaxLatency, Group: e.Group} }

// Size is the bytes that the publisher sent.
func (e *Event) Size() int {
	return len(e.Subject) + len(e.Reply) + len(e.Header) + len(e.Body)
}

// Expires is the last moment at which the event may be delivered.
func (e *Event) Expires() time.Duration {
	if e.Validity == 0 {
		return Never
	}
	return e.Taken + e.Validity
}

// Due is the moment after which the event is late.
func (e *Event) Due() time.Duration {
	if e.MaxLatency == 0 {
		return Never
	}
	return e.Taken + e.MaxLatency
}

// Stream is the same for all events of one publisher. A message with no source
// attribute has a publisher for each subject.
func (e *Event) Stream() uint64 {
	if e.Publisher == 0 {
		return e.Instance ^ xxhash.Sum64String(e.Subject)
	}
	return e.Instance ^ e.Publisher
}

// Series is the same for all events of one publisher on one subject.
func (e *Event) Series() uint64 {
	return (e.Instance^e.Publisher)*0x9e3779b97f4a7c15 ^ xxhash.Sum64String(e.Subject)
}

// GivenID is the id of an event that has none of its own.
func (e *Event) GivenID() string {
	var room [40]byte
	return string(strconv.AppendUint(append(strconv.AppendUint(room[:0], e.Instance, 36), '-'), e.Serial, 10))
}

// PublisherOf is the Publisher of the events with this source attribute.
func PublisherOf(source []byte) uint64 {
	if len(source) == 0 {
		return 0
	}
	return xxhash.Sum64(source) | 1
}
