package link

import (
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
)

// watchAges checks that each event that comes to an end is charged its true age, and returns their ages.
func watchAges(t *testing.T, s *sim, to *end) *[]time.Duration {
	ages := new([]time.Duration)
	to.got = func(c event.Copy) {
		got, want := s.clock(to)-c.Taken, s.now-time.Duration(c.UnixNano)
		if (got - want).Abs() > 3*ms {
			t.Errorf("an event was charged %v, want %v", got, want)
		}
		*ages = append(*ages, got)
	}
	return ages
}

func reading(body []byte, validity time.Duration) event.Event {
	return event.Event{Profile: event.Profile{Instance: 1, Validity: validity}, Subject: "reading", Body: body}
}

func TestAgeIsRightWhateverTheClocksSay(t *testing.T) {
	s := newSim(t, path{bitsPerSecond: 1e6, delay: 100 * ms})
	s.b.drift, s.step = 100e-6, ms
	atA, atB := watchAges(t, s, s.a), watchAges(t, s, s.b)
	sizes := []int{10, 50000, 10, 10}
	for _, size := range sizes {
		s.publish(s.a, reading(s.body(size), 0))
		s.publish(s.b, reading(s.body(size), 0))
		s.run(30*time.Second, nil)
	}
	if len(*atA) != len(sizes) || len(*atB) != len(sizes) {
		t.Errorf("got the ages %v and %v, want %d each", *atA, *atB, len(sizes))
	}
}

func TestAStallIsChargedToTheEventsInIt(t *testing.T) {
	for name, bothWays := range map[string]bool{"one way": false, "both ways": true} {
		t.Run(name, func(t *testing.T) {
			s := newSim(t, uplink)
			ages := watchAges(t, s, s.b)
			s.a.out.stalled, s.b.out.stalled = true, bothWays
			s.publish(s.a, reading(nil, time.Second))
			s.run(8*time.Second, nil)
			s.a.out.stalled, s.b.out.stalled = false, false
			s.run(time.Second, nil)
			s.publish(s.a, reading(nil, time.Second))
			s.run(time.Second, nil)
			if got := *ages; len(got) != 2 || got[0] < 8*time.Second || got[1] > 25*ms {
				t.Errorf("got the ages %v, want one of 8s and a fresh one", got)
			}
		})
	}
}

func TestAgeIncludesEarlierHops(t *testing.T) {
	d := newDuplex(t, false)
	d.queue.Push(d.now, event.Copy{Targets: farEnd, Event: &event.Event{
		Profile: event.Profile{Instance: 1, Via: []string{"origin"}}, Subject: "s", TimesUS: []uint64{300e3, 40e3}, Arrived: d.now - 5*ms,
	}}, event.Never)
	d.settle()
	if got, want := d.events[0].Arrived-d.events[0].Taken, (300+40+5+1)*ms; got != want {
		t.Errorf("the age is %v from the times %v, want %v", got, d.events[0].TimesUS, want)
	}
}

func TestAnEventThatCannotArriveInTimeIsNotSent(t *testing.T) {
	s := newSim(t, path{bitsPerSecond: 1e6, delay: 100 * ms})
	ages := watchAges(t, s, s.b)
	s.publish(s.a, reading(nil, 90*ms))
	s.publish(s.a, reading(nil, 110*ms))
	s.run(time.Second, nil)
	if expired := s.a.dropped[drop.Expired]; len(*ages) != 1 || expired != 1 {
		t.Errorf("%d events came and %d expired, want one each", len(*ages), expired)
	}
}

func TestAnIdleLinkCostsLittle(t *testing.T) {
	s := newSim(t, uplink)
	s.step = 10 * ms
	s.run(time.Minute, nil)
	const spell = 5 * time.Minute
	before := s.a.counts.SentBytes
	s.run(spell, func() {
		if now := s.clock(s.b); now-s.b.HeardAt() > ProbeEvery+100*ms || s.b.Silent(now) {
			t.Fatalf("at %v the idle link looks dead", s.now)
		}
	})
	got := float64(8*(s.a.counts.SentBytes-before)) / spell.Seconds()
	t.Logf("%.0f bit/s each way", got)
	if got > 250 {
		t.Error("want at most 250 bit/s")
	}
}

func TestTheEndsOfAnIdleLinkTakeTurnsToProbe(t *testing.T) {
	s := newSim(t, path{bitsPerSecond: 1e6, delay: 20 * ms, jitter: ms})
	s.step = ms
	s.run(2*time.Minute, nil)
	before := s.a.sent + s.b.sent
	s.run(20*ProbeEvery, func() {
		for _, e := range []*end{s.a, s.b} {
			if now := s.clock(e); now-e.HeardAt() > ProbeEvery+100*ms {
				t.Fatalf("an end has heard nothing for %v", now-e.HeardAt())
			}
		}
	})
	if frames := s.a.sent + s.b.sent - before; frames > 44 {
		t.Errorf("got %d frames in 20 intervals, want about a probe and its answer in each", frames)
	}
}
