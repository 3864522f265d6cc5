package mesh

import (
	"encoding/binary"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// maxLabelBytes bounds an id or a source in a story.
const maxLabelBytes = 200

// tally counts what became of events.
type tally struct {
	api.Events
	dropped  drop.Counts
	withheld drop.Holds
	latency  [qos.MaxPriority + 1]api.Latency
}

// Stay is an event's time at this node, from its arrival to one outcome.
type Stay struct {
	event.Copy
	Source, ID string
	// To is the neighbour that it waited for, if any.
	To    string
	Ended time.Duration
	// Outcome is empty if it went on to To, and else one of api's.
	Outcome string
	Reason  string
	Detail  string
}

// copyOf gives a sampled event a span for this stay.
func (n *Node) copyOf(e *event.Event, targets []event.Target) event.Copy {
	c := event.Copy{Event: e, Targets: targets}
	switch {
	case e.Trace == nil:
	case n.config.Spans:
		binary.BigEndian.PutUint64(c.SpanID[:], n.config.Rand.Uint64()|1)
	default:
		c.SpanID = e.Trace.SpanID
	}
	return c
}

func (n *Node) forwarded(c event.Copy, to string, began time.Duration) {
	if c.Trace != nil {
		n.report(Stay{Copy: c, To: to, Ended: began})
	}
}

// delivered is told in late of a subscriber's bound that the event missed.
func (n *Node) delivered(e *event.Event, late string) {
	n.tally.Delivered++
	if len(e.Via) > 0 {
		ms := milliseconds(n.now - e.Taken)
		l := &n.tally.latency[e.Priority]
		l.Count++
		l.SumMS += ms
		bucket := 0
		for bucket < len(api.LatencyBoundsMS) && api.LatencyBoundsMS[bucket] < ms {
			bucket++
		}
		l.Buckets[bucket]++
	}
	if n.now > e.Due() {
		late = "its maxlatency is " + e.MaxLatency.String()
	}
	switch {
	case late != "":
		n.tally.Late++
		n.report(Stay{Copy: n.copyOf(e, nil), Ended: n.now, Outcome: api.OutcomeLate, Detail: late})
	case e.Trace != nil:
		n.report(Stay{Copy: n.copyOf(e, nil), Ended: n.now, Outcome: api.OutcomeDelivered})
	}
}

func (n *Node) unwanted(e *event.Event) {
	n.tally.Unwanted++
	if e.Trace != nil {
		n.report(Stay{Copy: n.copyOf(e, nil), Ended: n.now, Outcome: api.OutcomeUnwanted, Detail: "nobody has subscribed to it"})
	}
}

func (n *Node) withheld(e *event.Event, why drop.Hold, detail string) {
	n.tally.withheld[why]++
	if e.Trace != nil {
		n.report(Stay{Copy: n.copyOf(e, nil), Ended: n.now, Outcome: api.OutcomeWithheld, Reason: why.String(), Detail: detail})
	}
}

// noRoute drops an event that cannot reach a node, and was waiting for a link unless that is empty.
func (n *Node) noRoute(e *event.Event, link, node string) {
	n.dropped(n.copyOf(e, nil), link, drop.NoRoute, "no path leads to node "+node)
}

// dropped lets go of a copy. If its origin keeps the event, that is no loss.
func (n *Node) dropped(c event.Copy, to string, why drop.Reason, detail string) {
	switch {
	case c.Marker:
	case c.Kept:
		n.tally.Deferred++
	default:
		n.countDrop(c, to, why, detail)
	}
}

// countDrop is the one place that counts the drop of an event that is at hand.
func (n *Node) countDrop(c event.Copy, to string, why drop.Reason, detail string) {
	n.tally.dropped[why]++
	if why == drop.Expired && detail == "" && n.now <= c.Expires() {
		detail = "it could not have arrived within its validity of " + c.Validity.String()
	}
	n.report(Stay{Copy: c, To: to, Ended: n.now, Outcome: api.OutcomeDropped, Reason: why.String(), Detail: detail})
	if why == drop.Expired || why == drop.Shed || why == drop.Overtaken || why == drop.Confidential {
		n.reportLoss(c, why, func() string { return n.dropReason(c, to, why) })
	}
}

// report gives a stay to the journal if the event ended here, and to the driver if it is sampled.
func (n *Node) report(s Stay) {
	found := attrs.Of(s.Event)
	s.Source, s.ID = n.sourceOf(s.Event, found.Source), label(found.ID)
	if s.ID == "" {
		s.ID = s.GivenID()
	}
	if s.Trace != nil && n.config.Spans {
		n.driver.Span(s)
	}
	if s.Outcome == "" {
		return
	}
	story := n.spareStory
	if story == nil {
		story = new(wire.Story)
	}
	*story = wire.Story{
		Subject: s.Subject, Source: s.Source, Id: s.ID, Priority: uint32(s.Priority),
		Outcome: s.Outcome, Reason: s.Reason, Detail: s.Detail, To: s.To,
		Nodes:   append(append(story.Nodes[:0], s.Via...), n.name()),
		TimesUs: append(append(story.TimesUs[:0], s.TimesUS...), wire.Micros(s.Ended-s.Arrived)),
	}
	if !s.Sealed && group.Member(n.self.groups, s.Group) {
		story.Group = s.Group
	}
	if s.Trace != nil {
		story.TraceId = s.Trace.TraceID[:]
	}
	n.spareStory = n.journal.Add(n.now, s.Taken, s.Outcome == api.OutcomeLate || s.Outcome == api.OutcomeDropped, story)
}

// sourceOf is an event's source attribute, or the one that stands in for it.
func (n *Node) sourceOf(e *event.Event, attribute []byte) string {
	if len(attribute) == 0 {
		return "//" + e.Origin(n.name()) + "/" + e.Subject
	}
	return label(attribute)
}

func label(value []byte) string {
	return strings.ToValidUTF8(string(value[:min(len(value), maxLabelBytes)]), "?")
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e3 }
