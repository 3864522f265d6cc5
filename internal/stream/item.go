// Package stream runs queries. Expand turns a query into steps, and a Task runs
// one step. It is a core: it does no I/O, starts no goroutine and reads no clock.
//
// There are two kinds of time. Event time is an int64 of nanoseconds since 1970.
// The clock, called now, is a time.Duration since the node started.
package stream

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/filter"
)

// NoMark is the progress of a stream of which nothing is known yet.
const NoMark = math.MinInt64

// Event times lie within maxTime of 1970, from 1716 to 2223, so that adding the
// spans that a query may name does not overflow.
const maxTime = 8e18

// passedHeader counts the queries that an event and its causes have passed. A
// source refuses one at maxPassed, which ends a loop between queries.
const (
	passedHeader = "ce-weirqueries"
	maxPassed    = 16
)

// ID names an item. It derives from the item's causes, so a replay gives the same.
type ID [16]byte

type itemKind uint8

const (
	reading    itemKind = iota
	partial             // Body is one pane of a split aggregate
	retraction          // the doubted readings dated Time were outliers
	silence             // the sender has nothing pending, and is not to be waited for
	numItemKinds
)

// Item is an event on an edge. Tasks on one goroutine share it, and nobody changes it.
type Item struct {
	Subject string
	// Header and Body are the publisher's own bytes, until an operator makes a new event.
	Header, Body []byte
	// Time is the event time.
	Time int64
	// Mark is the progress of its source just before it. It alone decides whether the item is late.
	Mark int64
	// Taken is when its origin took the cause that set it off. Validity counts from then.
	Taken time.Duration
	// Origin is the publisher's node, and Group the only one whose nodes may read it.
	Origin, Group string
	// Trace is its cause's trace context, or zero.
	Trace   event.Trace
	Sampled bool
	// Passed counts the queries that its causes have been through.
	Passed uint8
	ID     ID

	kind itemKind
	// doubted is set while no other reading bears out its time.
	doubted bool
	// untimed is set if its time attribute cannot be read.
	untimed bool
	series  uint64
	givenID string
	input   *filter.Input
}

// FromEvent makes the item to push into every source task that matches an
// event. Node is the name of this node.
func FromEvent(e *event.Event, node string) *Item {
	found := attrs.Of(e)
	it := &Item{
		Subject: e.Subject, Header: e.Header, Body: e.Body, Mark: NoMark, Taken: e.Taken,
		Origin: e.Origin(node), Group: e.Group,
		// Unlike e.Series it outlasts a restart, or a publisher's former self would hold the mark back.
		series: e.Publisher*0x9e3779b97f4a7c15 ^ xxhash.Sum64String(e.Subject),
	}
	if len(found.ID) == 0 {
		it.givenID = e.GivenID()
	}
	if at, ok := attrs.TimeOf(e, found.Time); ok && at.Unix() > -maxTime/1e9 && at.Unix() < maxTime/1e9 {
		it.Time = at.UnixNano()
	} else {
		it.untimed = true
	}
	if parent, sampled, ok := attrs.ParseTraceparent(found.Traceparent); ok {
		it.Trace, it.Sampled = parent, sampled
	}
	switch {
	case e.Trace == nil:
	case e.Trace.SpanID != [8]byte{}:
		it.Trace, it.Sampled = *e.Trace, true
	default: // a node with no collector makes no span, yet `weir trace` follows the results
		it.Trace, it.Sampled = event.Trace{TraceID: e.Trace.TraceID, SpanID: [8]byte(e.Trace.TraceID[8:])}, true
	}
	for name, value := range attrs.Headers(e.Header) {
		if bytes.EqualFold(name, []byte(passedHeader)) {
			passed, _ := strconv.ParseUint(string(value), 10, 8)
			it.Passed = uint8(passed)
		}
	}
	var room [256]byte // a writer would move it to the heap
	known := appendCounted(appendCounted(appendCounted(appendCounted(room[:0], e.Subject), found.Source), found.ID), it.givenID)
	it.ID = hashOf(binary.AppendVarint(known, it.Time))
	return it
}

func appendCounted[T string | []byte](dst []byte, text T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

func hashOf(b []byte) ID {
	sum := sha256.Sum256(b)
	return ID(sum[:])
}

// with derives an id from two.
func (id ID) with(other ID) ID {
	var both [32]byte
	copy(both[copy(both[:], id[:]):], other[:])
	return hashOf(both[:])
}

// at derives an id from one and a number.
func (id ID) at(n int64) ID {
	var other ID
	binary.BigEndian.PutUint64(other[:], uint64(n))
	return id.with(other)
}

// IsControl reports whether it only speaks of time. Like a mark, it need not be
// sent to a step that needs no marks, and is no event in anyone's counts.
func (it *Item) IsControl() bool { return it.kind == retraction || it.kind == silence }

// Size is about the bytes that it takes on a link.
func (it *Item) Size() int {
	return itemOverhead + len(it.Subject) + len(it.Header) + len(it.Body) + len(it.Origin) + len(it.Group) + len(it.givenID)
}

// view is the item as expressions see it. Copies made after this call share the parse.
func (it *Item) view() *filter.Input {
	if it.input == nil {
		id := it.givenID
		if id == "" && len(it.Header) == 0 {
			id = hex.EncodeToString(it.ID[:])
		}
		it.input = filter.NewInput(filter.Event{
			Subject: it.Subject, Node: it.Origin, GivenID: id, UnixNano: it.Time, Header: it.Header, Body: it.Body,
		})
	}
	return it.input
}

// changed returns a copy that may be changed, but for its event.
func (it *Item) changed() *Item { return new(*it) }

// floor rounds an event time down to a multiple.
func floor(t, unit int64) int64 { return t - (t%unit+unit)%unit }

// behind moves a mark back.
func behind(mark, by int64) int64 {
	if mark == NoMark {
		return NoMark
	}
	return boundMark(mark - by)
}
