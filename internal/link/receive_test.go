package link

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

// firstEvent is a well-formed first DataEvent of a link, after a change.
func firstEvent(change func(*wire.DataEvent)) *wire.DataEvent {
	e := &wire.DataEvent{
		SubjectEdit: appendEdit(nil, "", "s"), Profile: &wire.Profile{Instance: 1},
		Routes: []*wire.Route{{Plain: true}}, SeqSteps: []int64{1}, TimesUs: []uint64{0}, Body: []byte("body"),
	}
	change(e)
	return e
}

func frameOf(events ...*wire.DataEvent) *wire.Frame {
	return &wire.Frame{Batch: wire.Bytes(&wire.Batch{Events: events})}
}

func (d *duplex) inject(frame *wire.Frame, in *Inbox) error {
	return d.to.Receive(d.now, wire.Wrap(nil, "from", 1, frame), in)
}

func TestBadFramesAreRefusedWithTheirCause(t *testing.T) {
	changed := func(change func(*wire.DataEvent)) *wire.Frame { return frameOf(firstEvent(change)) }
	var begun []*wire.DataEvent
	for i := range uint32(maxPartial + 1) {
		begun = append(begun, firstEvent(func(e *wire.DataEvent) { e.Slot, e.PieceOf, e.Size = i, i+1, 100 }))
	}
	for _, c := range []struct {
		want  string
		frame *wire.Frame
	}{
		{want: "is acknowledged, but only", frame: &wire.Frame{Acked: 1000}},
		{want: "QMEvent is malformed", frame: &wire.Frame{QmEvent: []byte{0xff}}},
		{want: "batch is malformed", frame: &wire.Frame{Batch: []byte{0x0a, 5}}},
		{want: "DataEvent is malformed", frame: &wire.Frame{Batch: []byte{0x0a, 1, 0xff}}},
		{want: "does not decompress", frame: &wire.Frame{Batch: []byte("plain"), Zstd: true}},
		{want: "does not decompress", frame: &wire.Frame{Batch: zstdEncoder().EncodeAll(make([]byte, MaxMessageBytes+1), nil), Zstd: true}},
		{want: "does not decompress", frame: &wire.Frame{Batch: []byte("plain"), Streamed: 5}},
		{want: "it claims", frame: &wire.Frame{Batch: []byte("plain"), Streamed: MaxMessageBytes + 1}},
		{want: "does not decompress", frame: &wire.Frame{Batch: new(streamWriter).compress(headerLines[:100]), Streamed: 101}},
		{want: "longer than it claims", frame: &wire.Frame{Batch: append(new(streamWriter).compress(headerLines[:100]), 0), Streamed: 100}},
		{want: "too many events are in pieces", frame: frameOf(begun...)},
		{want: "no slot", frame: changed(func(e *wire.DataEvent) { e.Slot = numSlots })},
		{want: "subject is empty", frame: changed(func(e *wire.DataEvent) { e.SubjectEdit = nil })},
		{want: "wildcard", frame: changed(func(e *wire.DataEvent) { e.SubjectEdit = appendEdit(nil, "", "a.*") })},
		{want: "control character", frame: changed(func(e *wire.DataEvent) { e.ReplyEdit = appendEdit(nil, "", "a\r\nPING") })},
		{want: "edit does not fit", frame: changed(func(e *wire.DataEvent) { e.HeaderEdit = []byte{1, 0, 0} })},
		{want: "priority 10", frame: changed(func(e *wire.DataEvent) { e.Profile.Priority = 10 })},
		{want: "255 hops", frame: changed(func(e *wire.DataEvent) { e.Profile.Via = slices.Repeat([]string{"n"}, event.MaxHops) })},
		{want: "times do not match", frame: changed(func(e *wire.DataEvent) { e.Profile = nil })},
		{want: "times do not match", frame: changed(func(e *wire.DataEvent) { e.TimesUs = nil })},
		{want: "numbers do not match", frame: changed(func(e *wire.DataEvent) { e.Routes = nil })},
		{want: "numbers do not match", frame: changed(func(e *wire.DataEvent) { e.SeqSteps = nil })},
		{want: `"a b"`, frame: changed(func(e *wire.DataEvent) { e.Routes[0].Path = []string{"a b"} })},
		{want: "queue group", frame: changed(func(e *wire.DataEvent) { e.Routes[0].Queues = []string{"a b"} })},
		{want: "claims 4 bytes, 5 of them", frame: changed(func(e *wire.DataEvent) { e.HeaderInBody = 5 })},
		{want: "an event claims", frame: changed(func(e *wire.DataEvent) { e.PieceOf, e.Size = 1, MaxPayloadBytes+1 })},
		{want: "exceed its size", frame: changed(func(e *wire.DataEvent) { e.PieceOf, e.Size = 1, 3 })},
	} {
		if err := newDuplex(t, false).inject(c.frame, new(Inbox)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error that says %q", err, c.want)
		}
	}
}

func TestEventsBeforeTheLinkIsUpAreRefused(t *testing.T) {
	frame := frameOf(firstEvent(func(*wire.DataEvent) {}))
	var in Inbox
	if err := New(0, Options{}).Receive(0, wire.Wrap(nil, "from", 1, frame), &in); err == nil {
		t.Error("a new link took an event")
	}
	if err := newDuplex(t, false).inject(frame, &in); err != nil || len(in.Events) != 1 {
		t.Errorf("a link that is up got %d events and %v, want one", len(in.Events), err)
	}
}

func TestAnEndlessQMEventIsRefused(t *testing.T) {
	d := newDuplex(t, false)
	piece := &wire.Frame{QmEvent: randomBytes[:MaxMessageBytes/2], More: true}
	for total := 0; d.inject(piece, new(Inbox)) == nil; {
		if total += len(piece.QmEvent); total > MaxQMEventBytes {
			t.Fatalf("the link holds %d bytes of one QMEvent", total)
		}
	}
}

// FuzzReceive gives a busy link two inputs, each a frame or else a whole message.
func FuzzReceive(f *testing.F) {
	whole := frameOf(firstEvent(func(*wire.DataEvent) {}))
	f.Add(wire.Bytes(whole), wire.Wrap(nil, "to", 1, whole))
	f.Add(wire.Bytes(frameOf(firstEvent(func(e *wire.DataEvent) { e.PieceOf, e.Size, e.HeaderInBody = 1, 6, 5 }))),
		wire.Bytes(frameOf(&wire.DataEvent{PieceOf: 1, Body: []byte("!!")})))
	f.Add(wire.Bytes(&wire.Frame{Batch: zstdEncoder().EncodeAll(whole.Batch, nil), Zstd: true}),
		wire.Bytes(&wire.Frame{QmEvent: wire.Bytes(qmWithText([]byte("bye")))}))
	f.Add(wire.Bytes(&wire.Frame{Batch: new(streamWriter).compress(whole.Batch), Streamed: uint32(len(whole.Batch))}), wire.Bytes(whole))
	f.Add(wire.Bytes(&wire.Frame{Acked: 3, SentUs: 1 << 60}), wire.Bytes(&wire.Frame{Acked: 4, HeldUs: 1 << 60, Probe: true}))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d := newDuplex(t, false)
		d.push(4, randomBytes[:20000])
		var in Inbox
		for _, message := range [][]byte{first, second} {
			for range 3 {
				d.from.Next(d.now, nil)
			}
			if frame := new(wire.Frame); frame.UnmarshalVT(message) == nil && frame.Acked+frame.SentUs+uint64(len(frame.Batch)+len(frame.QmEvent)) > 0 {
				message = wire.Wrap(nil, "to", 1, frame)
			}
			if d.now += 20 * ms; d.from.Receive(d.now, message, &in) != nil {
				return
			}
			for _, c := range in.Events {
				if subject.CheckLiteral(c.Subject) != nil || c.Reply != "" && subject.CheckLiteral(c.Reply) != nil ||
					c.Priority < 0 || c.Priority > qos.MaxPriority || len(c.Targets) == 0 ||
					len(c.Via) == 0 || len(c.TimesUS) != 2*len(c.Via) || c.Taken > d.now || c.Validity < 0 {
					t.Fatalf("the link let through %+v", *c.Event)
				}
			}
			if w := d.from.Window(); w.InFlight() < 0 || w.PieceBytes() <= 0 {
				t.Fatalf("%d bytes are in flight, in pieces of %d", w.InFlight(), w.PieceBytes())
			}
		}
		d.from.Next(d.now, nil)
	})
}
