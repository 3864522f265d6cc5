package link

import (
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	numSlots = 512
	// maxRemembered bounds each text in a slot.
	maxRemembered = 2 << 10
)

// slot is what both ends remember of an event.
type slot struct {
	subject, reply string
	header         []byte
	profile        event.Profile
	targets        []event.Target
	publisher      uint64
	serial         uint64
	unixNano       int64
}

// slots is one direction's memory. The sender's and the receiver's stay alike.
type slots struct {
	all  [numSlots]*slot
	last *slot
}

func (s *slots) use(i uint32) *slot {
	if s.all[i] == nil {
		s.all[i] = new(slot)
		if s.last != nil {
			*s.all[i] = *s.last
			s.all[i].header = slices.Clone(s.last.header)
			s.all[i].targets = slices.Clone(s.last.targets)
		}
	}
	s.last = s.all[i]
	return s.last
}

func (s *slot) seq(i int) uint64 {
	if i < len(s.targets) {
		return s.targets[i].Seq
	}
	return 0
}

// encoder writes events as their differences from earlier ones.
type encoder struct {
	slots   slots
	tenants [numSlots]tenant
	// out is reused for each event, so that its slices are too.
	out    wire.DataEvent
	routes []wire.Route
}

// tenant is the subject that has a slot.
type tenant struct {
	hash uint32
	// lease is how many events of other subjects it outlasts.
	lease uint8
}

const (
	// commonSlot is for the subjects that have none. Where they far outnumber the slots, an event
	// is more like the one before it than like a stranger of long ago, which has left the processor's cache too.
	commonSlot = 0
	fullLease  = 32
)

func (enc *encoder) slotFor(subject string) uint32 {
	hash := xxhash.Sum64String(subject)
	i := 1 + uint32(hash%(numSlots-1))
	if t := &enc.tenants[i]; t.lease > 0 && t.hash != uint32(hash>>32) {
		t.lease--
		return commonSlot
	}
	enc.tenants[i] = tenant{uint32(hash >> 32), fullLease}
	return i
}

// payload is what goes in the body field of an event's pieces.
func payload(e *event.Event) []byte {
	if len(e.Header) > maxRemembered {
		return slices.Concat(e.Header, e.Body)
	}
	return e.Body
}

// blank is valid until the next call.
func (enc *encoder) blank() *wire.DataEvent {
	o := &enc.out
	*o = wire.DataEvent{
		SubjectEdit: o.SubjectEdit[:0], ReplyEdit: o.ReplyEdit[:0], HeaderEdit: o.HeaderEdit[:0],
		SeqSteps: o.SeqSteps[:0], TimesUs: o.TimesUs[:0], Ordinals: o.Ordinals[:0], Skips: o.Skips[:0], Proofs: o.Proofs[:0],
		Routes: o.Routes[:0],
	}
	return o
}

// describe fills in all but the body. The result must be sent, and is valid
// until the next call.
func (enc *encoder) describe(now time.Duration, c event.Copy) *wire.DataEvent {
	out := enc.blank()
	out.Slot = enc.slotFor(c.Subject)
	s := enc.slots.use(out.Slot)

	out.SubjectEdit = appendEdit(out.SubjectEdit, s.subject, c.Subject)
	out.ReplyEdit = appendEdit(out.ReplyEdit, s.reply, c.Reply)
	s.subject, s.reply = c.Subject, c.Reply
	if len(c.Header) > maxRemembered {
		out.HeaderInBody = uint32(len(c.Header))
	} else {
		out.HeaderEdit = appendEdit(out.HeaderEdit, s.header, c.Header)
		s.header = append(s.header[:0], c.Header...) // a copy, or the slot would keep the body alive
	}

	if !s.profile.Equal(&c.Profile) {
		s.profile = c.Profile
		out.Profile = c.Wire(new(wire.Profile))
	}
	if !event.SameRoutes(s.targets, c.Targets) {
		enc.routes = slices.Grow(enc.routes[:0], len(c.Targets))[:len(c.Targets)]
		for i, t := range c.Targets {
			out.Routes = append(out.Routes, &enc.routes[i])
			enc.routes[i] = wire.Route{
				Path: t.Path[1:], Plain: t.Plain, Queues: t.Queues, Subscriptions: t.Subscriptions, Ordered: t.Ordered, Lane: t.Lane,
				Flow: t.Flow, InOrder: t.InOrder, Grant: t.Grant, Prompt: t.IsPrompt(),
			}
		}
	}
	for i, t := range c.Targets {
		out.SeqSteps = append(out.SeqSteps, int64(t.Seq-s.seq(i)))
		out.Ordinals = append(out.Ordinals, t.Ordinals...)
	}
	if c.Kept && slices.ContainsFunc(c.Targets, func(t event.Target) bool { return t.Skip > 0 }) {
		for _, t := range c.Targets {
			out.Skips = append(out.Skips, encodeSkip(t))
		}
	}
	if c.Kept && slices.ContainsFunc(c.Targets, func(t event.Target) bool { return t.Proof != event.Proof{} }) {
		for i := range c.Targets {
			out.Proofs = append(out.Proofs, c.Targets[i].Proof[:]...)
		}
	}
	s.targets = append(s.targets[:0], c.Targets...) // a copy, as they may share their memory with the event
	if s.publisher != c.Publisher {
		s.publisher = c.Publisher
		out.Publisher = &s.publisher
	}
	out.SerialStep, s.serial = int64(c.Serial-s.serial), c.Serial
	out.TimeStep, s.unixNano = c.UnixNano-s.unixNano, c.UnixNano
	out.AgedUs = c.Aged.Microseconds()
	out.TimesUs = append(append(out.TimesUs, c.TimesUS...), wire.Micros(now-c.Arrived))
	if c.Trace != nil {
		out.Trace = &wire.Trace{TraceId: c.Trace.TraceID[:], SpanId: slices.Clone(c.SpanID[:])}
	}
	return out
}

// encodeSkip has a short form for the usual case, since numbers are large.
func encodeSkip(t event.Target) uint64 {
	switch t.Skip {
	case 0:
		return 0
	case t.Seq - 1:
		return 1
	}
	return t.Skip + 1
}
