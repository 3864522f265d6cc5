package link

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/sched"
	"github.com/weir-mesh/weir/internal/testenv"
	"github.com/weir-mesh/weir/internal/wire"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

type failer interface{ Fatalf(string, ...any) }

// duplex joins two links by a wire of no limit, on which a message takes a millisecond each way.
type duplex struct {
	t        failer
	now      time.Duration
	from, to *Link
	queue    *sched.Queue
	sent     []event.Copy
	// What has come to the far end.
	messages [][]byte
	events   []event.Copy
	qmEvents []*wire.QMEvent
}

func newDuplex(t failer, compress bool) *duplex {
	d := &duplex{t: t, queue: sched.New(1<<30, func(_ event.Copy, why drop.Reason) { t.Fatalf("an event was dropped as %v", why) })}
	d.from = New(0, Options{Source: "from", Compress: compress, Sent: func(c event.Copy, _ time.Duration) { d.sent = append(d.sent, c) }})
	d.to = New(0, Options{Source: "to"})
	d.from.Attach("far", d.queue, new(Counts))
	d.to.Attach("near", nil, new(Counts))
	for !d.from.clock.known || !d.to.clock.known {
		d.exchange()
	}
	return d
}

// exchange passes at most one message each way.
func (d *duplex) exchange() {
	var in Inbox
	for _, way := range [][2]*Link{{d.from, d.to}, {d.to, d.from}} {
		message, _ := way[0].Next(d.now, nil)
		if d.now += ms; message == nil {
			continue
		}
		if way[1] == d.to {
			d.messages = append(d.messages, bytes.Clone(message))
		}
		if err := way[1].Receive(d.now, message, &in); err != nil || len(message) > MaxMessageBytes {
			d.t.Fatalf("a message of %d bytes: %v", len(message), err)
		}
		clear(message) // the receiver may keep no part of it
		if d.events = append(d.events, in.Events...); in.QMEvent != nil {
			d.qmEvents = append(d.qmEvents, in.QMEvent)
		}
	}
}

func (d *duplex) settle() {
	for limit := d.now + time.Minute; d.queue.Len() > 0 || d.from.Backlog() > 0 || !d.from.Settled(); d.exchange() {
		if d.now > limit {
			d.t.Fatalf("the link is stuck with %d events queued", d.queue.Len())
		}
	}
}

var farEnd = []event.Target{{Route: &event.Route{Path: []string{"far"}, Plain: true}, Seq: 1}}

func (d *duplex) push(priority int, body []byte) {
	e := &event.Event{Profile: event.Profile{Instance: 1, Priority: priority}, Subject: "s", Body: body, Taken: d.now, Arrived: d.now}
	d.queue.Push(d.now, event.Copy{Event: e, Targets: farEnd}, event.Never)
}

var (
	randomBytes = func() []byte {
		b := make([]byte, api.MaxEventBytes)
		_, _ = rand.NewChaCha8([32]byte{1}).Read(b)
		return b
	}()
	headerLines = func() (b []byte) {
		for i := range 2000 {
			b = fmt.Appendf(b, "ce-name%d: %d\r\n", i%7, i*i)
		}
		return b
	}()
)

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func drawBytes(t *rapid.T, label string, sizes ...int) []byte {
	source := randomBytes
	if rapid.Bool().Draw(t, label+" compresses") {
		source = headerLines
	}
	return source[rapid.IntRange(0, 40).Draw(t, label+" offset"):][:oneOf(t, label+" size", sizes...)]
}

func drawCopy(t *rapid.T, now time.Duration) event.Copy {
	e := &event.Event{
		Profile: event.Profile{
			Instance: oneOf[uint64](t, "instance", 1, 1<<63+1), Via: oneOf(t, "via", nil, []string{"x"}, []string{"x", "y"}),
			Priority: oneOf(t, "priority", 4, 4, 0, 9), Marker: oneOf(t, "marker", false, false, true),
			MaxLatency: oneOf(t, "maxLatency", 0, 5*ms, time.Hour), Validity: oneOf(t, "validity", 0, time.Hour),
		},
		Subject:   oneOf(t, "subject", "a", "tank.1", "tank.2", strings.Repeat("s", 1024)),
		Reply:     oneOf(t, "reply", "", "_INBOX.1", "_INBOX.22"),
		Header:    drawBytes(t, "header", 0, 60, 200, maxRemembered, maxRemembered+1, 9000),
		Body:      drawBytes(t, "body", 0, 1, 100, 512, 640, 641, 3000, 20000),
		Publisher: rapid.Uint64Range(0, 6).Draw(t, "publisher"),
		Serial:    rapid.Uint64().Draw(t, "serial"), UnixNano: rapid.Int64().Draw(t, "time"),
		Taken: now, Arrived: now,
	}
	for i := range 2 * len(e.Via) {
		e.TimesUS = append(e.TimesUS, uint64(100+i))
	}
	c := event.Copy{Event: e}
	if id := oneOf[byte](t, "trace", 0, 1, 2); id != 0 {
		e.Trace, c.SpanID = &event.Trace{TraceID: [16]byte{15: id}, SpanID: [8]byte{9}}, [8]byte{7: id}
	}
	for range rapid.IntRange(1, 3).Draw(t, "targets") {
		c.Targets = append(c.Targets, event.Target{Seq: rapid.Uint64().Draw(t, "seq"), Route: oneOf(t, "route",
			farEnd[0].Route,
			&event.Route{Path: []string{"far", "p", "q"}, Queues: []string{"q1", "q2"}},
			&event.Route{Path: []string{"far", "p"}, Plain: true, Subscriptions: []uint64{3, 1 << 40}, Prompt: true},
		)})
	}
	return c
}

// difference names what the far end got wrong, or is empty.
func difference(got, sent event.Copy) string {
	profile := sent.Profile
	profile.Via = slices.Concat(sent.Via, []string{"near"})
	switch {
	case got.Subject != sent.Subject || got.Reply != sent.Reply:
		return "subject or reply"
	case !bytes.Equal(got.Header, sent.Header):
		return "header"
	case !bytes.Equal(got.Body, sent.Body):
		return "body"
	case !got.Equal(&profile):
		return "profile"
	case got.Publisher != sent.Publisher || got.Serial != sent.Serial || got.UnixNano != sent.UnixNano:
		return "publisher, serial or time"
	case len(got.TimesUS) != len(sent.TimesUS)+2 || !slices.Equal(got.TimesUS[:len(sent.TimesUS)], sent.TimesUS):
		return "times"
	case (got.Trace == nil) != (sent.Trace == nil) || got.Trace != nil && (got.Trace.TraceID != sent.Trace.TraceID || got.Trace.SpanID != sent.SpanID):
		return "trace"
	case !slices.EqualFunc(got.Targets, sent.Targets, func(g, s event.Target) bool {
		onward := *s.Route
		onward.Path = s.Path[1:]
		return g.Seq == s.Seq && g.Equal(&onward)
	}):
		return "targets"
	}
	return ""
}

func (d *duplex) checkArrivals(want int) {
	if len(d.sent) != want || len(d.events) != want {
		d.t.Fatalf("%d events were sent and %d came, want %d", len(d.sent), len(d.events), want)
	}
	for i, got := range d.events {
		if what := difference(got, d.sent[i]); what != "" {
			d.t.Fatalf("event %d came with the wrong %s", i, what)
		}
	}
}

func TestEventsArriveByteForByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := newDuplex(t, rapid.Bool().Draw(t, "compress"))
		d.from.batches = oneOf[uint64](t, "batches so far", 0, streamAfter)
		want := 0
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				for range rapid.IntRange(1, 3).Draw(t, "count") {
					d.queue.Push(d.now, drawCopy(t, d.now), event.Never)
					want++
				}
			},
			"exchange": func(t *rapid.T) {
				for range rapid.IntRange(1, 8).Draw(t, "count") {
					d.exchange()
				}
			},
			"wait": func(*rapid.T) { d.now += 100 * ms },
			"abandon": func(t *rapid.T) {
				if len(d.from.cutting) == 0 {
					t.Skip("nothing is in pieces")
				}
				victim := d.from.cutting[rapid.IntRange(0, len(d.from.cutting)-1).Draw(t, "victim")].item.Event
				want -= len(d.queue.Extract(func(c event.Copy) bool { return c.Event == victim }))
			},
		})
		d.push(0, nil) // the last abandonment rides with it
		d.settle()
		d.checkArrivals(want + 1)
		if len(d.to.decoder.partial) > 0 || len(d.from.cutting) > 0 {
			t.Fatalf("%d events are left in pieces at the receiver, and %d at the sender", len(d.to.decoder.partial), len(d.from.cutting))
		}
		if out, in := d.from.counts.SentEvents, d.to.counts.ReceivedEvents; out != uint64(want+1) || in != out {
			t.Fatalf("%d events count as sent and %d as received, want %d", out, in, want+1)
		}
	})
}

func TestSubjectsThatShareASlotStayApart(t *testing.T) {
	d := newDuplex(t, true)
	for i := range 4 * numSlots {
		e := &event.Event{Profile: event.Profile{Instance: 1, Supersede: i >= 2*numSlots}, Subject: fmt.Sprint("s.", i%(2*numSlots)), Header: headerLines[i:][:50]}
		d.queue.Push(d.now, event.Copy{Event: e, Targets: farEnd}, event.Never)
	}
	d.settle()
	d.checkArrivals(4 * numSlots)
}

func TestAnAlarmPassesTheLargestEvent(t *testing.T) {
	d := newDuplex(t, true)
	d.push(1, randomBytes[1:])
	d.exchange()
	d.push(9, []byte("alarm"))
	d.settle()
	d.checkArrivals(2)
	if got := d.events[0].Priority; got != 9 {
		t.Errorf("priority %d came first, want the alarm", got)
	}
}

func TestAbandonedPiecesDoNotPileUp(t *testing.T) {
	d := newDuplex(t, false)
	d.from.cuts = 1<<14 - maxPartial // so that the numbers start again
	for range 2 * maxPartial {
		d.push(4, randomBytes[1:])
		for len(d.from.cutting) == 0 || !d.from.cutting[0].item.Queued() {
			d.exchange()
		}
		d.queue.Extract(func(event.Copy) bool { return true })
	}
	if got := len(d.to.decoder.partial); got != 1 || len(d.events) > 0 {
		t.Errorf("%d events came and %d are in pieces, want none and the last", len(d.events), got)
	}
}

func TestRecallReturnsWhatIsNotAcknowledged(t *testing.T) {
	d := newDuplex(t, false)
	d.push(4, []byte("confirmed"))
	d.settle()
	for _, body := range []string{"a", "b", "c"} {
		d.push(4, []byte(body))
	}
	if lost, _ := d.from.Next(d.now, nil); lost == nil || d.from.Settled() {
		t.Fatal("nothing is in flight")
	}
	if soon, later := d.from.Silent(d.now+silentAfter), d.from.Silent(d.now+silentAfter+ms); soon || !later {
		t.Errorf("Silent is %v at a second and %v after it, want false and true", soon, later)
	}
	var got []byte
	for _, match := range []func(event.Copy) bool{func(c event.Copy) bool { return c.Body[0] == 'b' }, func(event.Copy) bool { return true }} {
		for _, c := range d.from.Recall(match) {
			got = append(got, c.Body...)
		}
	}
	if string(got) != "bac" || !d.from.Settled() {
		t.Errorf("recalled %q, and Settled is %v; want bac and true", got, d.from.Settled())
	}
}
