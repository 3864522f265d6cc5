package courier_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/courier"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/runs"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) { testenv.SeedProperties(); m.Run() }

const day = 24 * time.Hour

func drawFlow(t *rapid.T) *flow {
	f := newFlow(path{
		bytesPerSecond: rapid.SampledFrom([]int{150, 1200, 100_000, 100_000_000}).Draw(t, "rate"),
		delay:          rapid.SampledFrom([]time.Duration{0, 20 * time.Millisecond, 300 * time.Millisecond, 8 * time.Second}).Draw(t, "delay"),
	}, rapid.IntRange(1, 400).Draw(t, "events"), rapid.SampledFrom([]int{10, 500, 20_000}).Draw(t, "size"))
	f.inOrder, f.random = rapid.Bool().Draw(t, "in order"), rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 1))
	return f
}

func TestEachEventIsAdmittedOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFlow(t)
		f.loss, f.repeat = rapid.SampledFrom([]float64{0.02, 0.3, 0}).Draw(t, "loss"), rapid.SampledFrom([]float64{0, 0.2}).Draw(t, "repeat")
		f.jitter = rapid.SampledFrom([]time.Duration{0, 50 * time.Millisecond, 3 * time.Second}).Draw(t, "jitter")
		want, expired := slices.Clone(f.waiting), map[uint64]bool{}
		for range rapid.IntRange(0, 6).Draw(t, "upsets") {
			f.run(f.now + time.Duration(rapid.IntRange(1, 20_000).Draw(t, "ms"))*time.Millisecond)
			switch rapid.IntRange(0, 3).Draw(t, "upset") {
			case 0:
				f.full = !f.full
			case 1: // the sender restarts
				f.putBack(f.sender.Recall())
				f.sender = courier.Sender{}
			case 2: // the receiver restarts
				f.receiver = courier.Receiver{}
			default:
				f.waiting = slices.DeleteFunc(f.waiting, func(n uint64) bool {
					expired[n] = !f.out[n] && f.random.IntN(3) == 0
					return expired[n]
				})
			}
		}
		if f.full = false; !f.run(30 * day) {
			t.Fatalf("%d events are stuck", len(f.waiting))
		}
		got := slices.Sorted(slices.Values(f.admitted))
		if f.inOrder && !slices.Equal(got, f.admitted) || len(slices.Compact(slices.Clone(got))) != len(got) {
			t.Fatalf("admitted %v", f.admitted)
		}
		isExpired := func(n uint64) bool { return expired[n] }
		if got, want = slices.DeleteFunc(got, isExpired), slices.DeleteFunc(want, isExpired); !slices.Equal(got, want) {
			t.Fatalf("admitted %v, want %v", got, want)
		}
	})
}

func TestSlowLinkCausesNoRepeat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := drawFlow(t)
		events := len(f.waiting)
		f.run(time.Duration(rapid.IntRange(0, 5000).Draw(t, "ms")) * time.Millisecond)
		f.freeAt = max(f.freeAt, f.now) + rapid.SampledFrom([]time.Duration{0, time.Minute, time.Hour}).Draw(t, "others take the link for")
		if !f.run(30*day) || f.sent != events {
			t.Fatalf("%d events were sent %d times, and %d are stuck", events, f.sent, len(f.waiting))
		}
	})
}

func TestWindowFitsThePath(t *testing.T) {
	for name, c := range map[string]struct {
		path
		events, eventBytes int
		longestWait        time.Duration
	}{
		"long and fat": {path{bytesPerSecond: 5_000_000, delay: 300 * time.Millisecond}, 20_000, 10_000, time.Second},
		"short":        {path{bytesPerSecond: 1_000_000, delay: time.Millisecond}, 10_000, 1000, 300 * time.Millisecond},
		"thin":         {path{bytesPerSecond: 8000, delay: 100 * time.Millisecond}, 2000, 200, 1200 * time.Millisecond},
	} {
		f := newFlow(c.path, c.events, c.eventBytes)
		least := time.Duration(c.events*(c.eventBytes+20)) * time.Second / time.Duration(c.bytesPerSecond)
		if !f.run(day) || f.now > least*12/10 || f.longestWait > c.longestWait || f.markers > 2 {
			t.Errorf("%s: it took %v, with %d markers and a queue of %v; want about %v, and a queue of %v at most", name, f.now, f.markers, f.longestWait, least, c.longestWait)
		}
	}
}

// In order, what is held behind a lost event is sent again too.
func TestLossCausesFewRepeats(t *testing.T) {
	for inOrder, percent := range map[bool]int{false: 101, true: 150} {
		const events = 5000
		f := newFlow(path{bytesPerSecond: 100_000, delay: 50 * time.Millisecond, loss: 0.002}, events, 200)
		if f.inOrder = inOrder; !f.run(day) || f.sent > events*percent/100 {
			t.Errorf("in order %v: %d events were sent %d times in %v", inOrder, events, f.sent, f.now)
		}
	}
}

func TestFullReceiverIsTriedWithOneEventAtATime(t *testing.T) {
	f := newFlow(path{bytesPerSecond: 1_000_000, delay: 10 * time.Millisecond}, 1000, 500)
	f.full = true
	f.run(time.Second)
	before := f.sent
	if f.run(61 * time.Second); f.sender.Refusal() != "full" || f.sent-before > 30 || f.sent-before < 25 {
		t.Fatalf("in a minute it tried %d times, with the refusal %q; want once in 2 s", f.sent-before, f.sender.Refusal())
	}
	if f.full = false; !f.run(64*time.Second) || f.sender.Refusal() != "" || len(f.admitted) != 1000 {
		t.Errorf("3 s after there was room, %d events are admitted, with the refusal %q", len(f.admitted), f.sender.Refusal())
	}
}

func TestBacklogLeavesTheLiveWindowOpen(t *testing.T) {
	var s courier.Sender
	for n := uint64(1); s.Open(0, true); n++ {
		s.Send(0, &event.Event{Profile: event.Profile{Backlog: true}}, n)
	}
	if !s.Open(0, false) {
		t.Error("a live event must wait for the backlog")
	}
}

func TestEarlyEventsAreBounded(t *testing.T) {
	var r courier.Receiver
	e := &event.Event{Body: make([]byte, 1<<20)}
	for n := range uint64(100) {
		r.Hold(courier.Arrival{Event: e, Target: event.Target{Seq: n + 2}})
	}
	if _, ok := r.Release(nil); ok || r.EarlyBytes() != 2*courier.MaxWindowBytes {
		t.Errorf("it holds %d bytes, and releases one: %v", r.EarlyBytes(), ok)
	}
	if a, _ := r.Release(runs.Of(1)); a.Seq != 2 {
		t.Errorf("it releases %d, want 2", a.Seq)
	}
}
