package sched

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/testenv"
)

const (
	ms   = time.Millisecond
	kib  = 1 << 10
	huge = 1 << 30
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

var (
	north = []event.Target{{Route: &event.Route{Path: []string{"north"}, Plain: true}}}
	south = []event.Target{{Route: &event.Route{Path: []string{"south"}, Plain: true}}}
	zeros = make([]byte, 1<<20)
)

// spec describes an event. The first letter of its name is its subject, and so its publisher.
type spec struct {
	name                 string
	priority, size       int
	maxLatency, validity time.Duration
	supersede, marker    bool
	targets              []event.Target
}

// copyAt keeps the name in Reply, which the queue only weighs.
func (s spec) copyAt(now time.Duration) event.Copy {
	e := &event.Event{
		Profile: event.Profile{Priority: s.priority, MaxLatency: s.maxLatency, Validity: s.validity, Supersede: s.supersede, Marker: s.marker},
		Subject: s.name[:1], Reply: s.name, Taken: now, Arrived: now,
	}
	e.Body = zeros[:max(0, s.size-e.Size())]
	if s.targets == nil {
		s.targets = north
	}
	return event.Copy{Event: e, Targets: s.targets}
}

// bench is a queue with a clock and a log of its drops.
type bench struct {
	*Queue
	t     *testing.T
	now   time.Duration
	drops []string
}

func newBench(t *testing.T, limitBytes int) *bench {
	b := &bench{t: t}
	b.Queue = New(limitBytes, func(c event.Copy, why drop.Reason) { b.drops = append(b.drops, c.Reply+":"+why.String()) })
	return b
}

func (b *bench) push(specs ...spec) {
	for _, s := range specs {
		c := s.copyAt(b.now)
		b.Push(b.now, c, c.Expires())
	}
}

func (b *bench) sendWhole() *Item {
	it := b.Next(b.now, huge)
	b.Sent(it, it.Size(), true)
	return it
}

func (b *bench) sendPiece() *Item {
	it := b.Next(b.now, quantumBytes)
	b.Sent(it, quantumBytes, false)
	return it
}

// expect empties the queue.
func (b *bench) expect(sent, drops string) {
	b.t.Helper()
	var names []string
	for b.Len() > 0 {
		names = append(names, b.sendWhole().Reply)
	}
	if got := strings.Join(names, " "); got != sent {
		b.t.Errorf("sent %q, want %q", got, sent)
	}
	if got := strings.Join(b.drops, " "); got != drops {
		b.t.Errorf("dropped %q, want %q", got, drops)
	}
	if b.Bytes() != 0 || b.Top() != -1 || b.Next(b.now, huge) != nil {
		b.t.Errorf("the empty queue has %d bytes and top priority %d", b.Bytes(), b.Top())
	}
}

func TestOrderAndDrops(t *testing.T) {
	for name, c := range map[string]struct {
		pushed      []spec
		sent, drops string
	}{
		"higher priority first": {
			pushed: []spec{{name: "a"}, {name: "b", priority: 9}, {name: "c", priority: 4}},
			sent:   "b c a",
		},
		"a short queue keeps the order of arrival": {
			pushed: []spec{{name: "a1", size: kib}, {name: "a2", size: kib}, {name: "b"}, {name: "a3"}},
			sent:   "a1 a2 b a3",
		},
		"earliest deadline first": {
			pushed: []spec{{name: "a"}, {name: "b", maxLatency: 30 * ms}, {name: "c", maxLatency: 10 * ms}, {name: "d", maxLatency: 20 * ms}},
			sent:   "c d b a",
		},
		"a deadline does not pass a higher priority": {
			pushed: []spec{{name: "a", maxLatency: ms}, {name: "b", priority: 1}},
			sent:   "b a",
		},
		"a deadline does not pass its own publisher": {
			pushed: []spec{{name: "a1", maxLatency: time.Second}, {name: "a2", maxLatency: ms}},
			sent:   "a1 a2",
		},
		"a newer value takes the old one's place": {
			pushed: []spec{{name: "a1", supersede: true}, {name: "b"}, {name: "a2", supersede: true}, {name: "a3", supersede: true}},
			sent:   "a3 b", drops: "a1:superseded a2:superseded",
		},
		"a newer value brings its own deadline": {
			pushed: []spec{{name: "b"}, {name: "a1", supersede: true}, {name: "a2", supersede: true, maxLatency: ms}},
			sent:   "a2 b", drops: "a1:superseded",
		},
		"a newer value keeps its own priority": {
			pushed: []spec{{name: "a1", priority: 5, supersede: true}, {name: "b", priority: 3}, {name: "a2", priority: 1, supersede: true}},
			sent:   "b a2", drops: "a1:superseded",
		},
		"only an event that allows it is superseded": {
			pushed: []spec{{name: "a1"}, {name: "a2", supersede: true}},
			sent:   "a1 a2",
		},
		"a value for other subscribers supersedes nothing, and is not passed": {
			pushed: []spec{{name: "a1", supersede: true}, {name: "a2", targets: south}, {name: "a3", supersede: true}},
			sent:   "a1 a2 a3",
		},
		"a marker supersedes nothing": {
			pushed: []spec{{name: "a1", supersede: true}, {name: "a2", marker: true}},
			sent:   "a1 a2",
		},
		"a full queue sheds the lowest and oldest": {
			pushed: []spec{
				{name: "a", priority: 2, size: kib}, {name: "b", priority: 1, size: kib}, {name: "c", priority: 1, size: kib},
				{name: "d", priority: 2, size: kib}, {name: "e", priority: 9, size: 3 * kib},
			},
			sent: "e d", drops: "b:shed c:shed a:shed",
		},
		"a full queue sheds a newcomer that is lowest": {
			pushed: []spec{{name: "a", priority: 2, size: 4 * kib}, {name: "b", priority: 1}},
			sent:   "a", drops: "b:shed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, 4*kib)
			b.push(c.pushed...)
			b.expect(c.sent, c.drops)
		})
	}
}

func TestALateEventLosesItsPrecedence(t *testing.T) {
	b := newBench(t, huge)
	b.push(spec{name: "a"}, spec{name: "b", maxLatency: ms}, spec{name: "c", maxLatency: 50 * ms})
	b.now = 2 * ms
	b.expect("c a b", "")
}

func TestAnOlderValueDoesNotSupersedeANewer(t *testing.T) {
	b := newBench(t, huge)
	b.now = time.Second
	b.push(spec{name: "a2", supersede: true})
	b.Push(b.now, spec{name: "a1", supersede: true}.copyAt(0), event.Never)
	b.expect("a2 a1", "")
}

func TestAStartedEventIsNotSuperseded(t *testing.T) {
	b := newBench(t, huge)
	b.push(spec{name: "a1", size: kib, supersede: true})
	b.sendPiece()
	b.push(spec{name: "a2", supersede: true})
	b.expect("a1 a2", "")
}

func TestAStartedEventIsShedOnlyForAHigherPriority(t *testing.T) {
	b := newBench(t, 4*kib)
	b.push(spec{name: "a", size: 3 * kib})
	started := b.sendPiece()
	b.push(spec{name: "b", size: 2 * kib})
	if !started.Queued() {
		t.Error("the started event made way for one of its own priority")
	}
	b.push(spec{name: "c", priority: 1, size: 2 * kib})
	b.expect("c", "b:shed a:shed")
}

func TestExpireDropsOnlyWhatHasRunOut(t *testing.T) {
	b := newBench(t, huge)
	b.push(spec{name: "a", validity: time.Second}, spec{name: "b", validity: 2 * time.Second}, spec{name: "c", validity: 3 * time.Second}, spec{name: "d"})
	for _, b.now = range []time.Duration{time.Second + 1, 3 * time.Second} {
		b.Expire(b.now)
	}
	b.expect("c d", "a:expired b:expired")
}

func TestAVictimThatHasRunOutCountsAsExpired(t *testing.T) {
	b := newBench(t, kib)
	b.push(spec{name: "a", size: kib, validity: ms})
	b.now = 2 * ms
	b.push(spec{name: "b"})
	b.expect("b", "a:expired")
}

func TestLoadTellsWhatWaits(t *testing.T) {
	b := newBench(t, huge)
	b.now = time.Second
	b.push(spec{name: "a", priority: 3, size: 1000}, spec{name: "b", priority: 4})
	b.now = 2 * time.Second
	b.push(spec{name: "c", priority: 3})
	if got := b.Load(3); got.Events != 2 || got.Bytes != 1000+minCharge || got.Since != time.Second {
		t.Errorf("got %+v, want 2 events of %d bytes since 1s", got, 1000+minCharge)
	}
}

func TestALightPublisherPassesAFlood(t *testing.T) {
	b := newBench(t, huge)
	b.push(slices.Repeat([]spec{{name: "flood", size: kib}}, 1000)...)
	b.now = fairAfter
	for range 100 {
		b.push(spec{name: "light"})
		for ahead := 0; b.sendWhole().Reply != "light"; ahead++ {
			if ahead == 1 {
				t.Fatal("the light publisher waited for more than one event of the flood")
			}
		}
		b.sendWhole()
	}
}

// shares sends half a mebibyte, and returns each name's part of it.
func (b *bench) shares() map[string]float64 {
	const total = 512 * kib
	shares := map[string]float64{}
	for sent := 0; sent < total; {
		it := b.sendWhole()
		sent += it.Size()
		shares[it.Reply] += float64(it.Size()) / total
	}
	return shares
}

func TestPublishersShareBytesNotEvents(t *testing.T) {
	b := newBench(t, huge)
	b.push(slices.Repeat([]spec{{name: "large", size: 4 * kib}}, 200)...)
	b.push(slices.Repeat([]spec{{name: "small", size: 200}}, 3000)...)
	b.now = fairAfter
	if got := b.shares()["small"]; got < 0.48 || got > 0.52 {
		t.Errorf("small events got %.3f of the bytes, want half", got)
	}
}

func TestAFloodOfDeadlinesStarvesNobody(t *testing.T) {
	b := newBench(t, huge)
	b.push(slices.Repeat([]spec{{name: "plain", size: kib}}, 600)...)
	b.push(slices.Repeat([]spec{{name: "urgent", size: kib, maxLatency: time.Hour}}, 600)...)
	// A quarter of what is left after the urgent events' first burst, an eighth of the whole.
	if got, want := b.shares()["plain"], 7.0/8/4; got < want-0.01 || got > want+0.01 {
		t.Errorf("events without a deadline got %.3f of the bytes, want %.3f", got, want)
	}
}

func TestOnlyAFewEventsAreStartedAtOnce(t *testing.T) {
	b := newBench(t, huge)
	for _, name := range "abcdefgh" {
		b.push(spec{name: string(name), size: 100 * kib})
	}
	b.now = fairAfter
	started := map[*Item]bool{}
	for range 100 {
		started[b.sendPiece()] = true
	}
	if len(started) != MaxStarted {
		t.Errorf("%d events were started, want %d", len(started), MaxStarted)
	}
}

func TestASmallEventPassesWhileTheLargeOnesCannotAllStart(t *testing.T) {
	b := newBench(t, huge)
	for _, name := range "abcde" {
		b.push(spec{name: string(name), size: 1 << 20})
	}
	b.now = fairAfter
	for range 20 {
		b.sendPiece()
	}
	b.push(spec{name: "small"})
	for range 10 {
		if b.sendPiece().Reply == "small" {
			return
		}
	}
	t.Error("it waited for more than ten pieces")
}
