package link

import (
	"testing"
	"time"
)

const (
	ms         = time.Millisecond
	alarmEvery = 50 * ms
)

// allowance is half the delay again, 5 ms, and the time to send 1,500 bytes.
func allowance(p path) time.Duration {
	return p.delay*3/2 + 5*ms + time.Duration(1500*8/p.bitsPerSecond*float64(time.Second))
}

func (o outcome) check(t *testing.T, p99 time.Duration, share float64) {
	t.Helper()
	t.Logf("alarm p99 %v, worst %v; bulk %.1f%%", o.p99, o.worst, 100*o.share)
	if o.p99 > p99 || o.share < share {
		t.Errorf("want a p99 of at most %v and a share of at least %.0f%%", p99, 100*share)
	}
}

func TestAlarmsPassBulkOnAnyLink(t *testing.T) {
	for name, c := range map[string]struct {
		path       path
		alarmEvery time.Duration
		share      float64
	}{
		"10 Mbit 20 ms":  {path{bitsPerSecond: 10e6, delay: 20 * ms}, alarmEvery, 0.9},
		"1 Mbit 150 ms":  {path{bitsPerSecond: 1e6, delay: 150 * ms}, alarmEvery, 0.85},
		"100 Mbit 5 ms":  {path{bitsPerSecond: 100e6, delay: 5 * ms}, alarmEvery, 0.9},
		"64 kbit 300 ms": {path{bitsPerSecond: 64e3, delay: 300 * ms}, time.Second, 0.7},
		"2 Mbit 1 ms":    {path{bitsPerSecond: 2e6, delay: ms}, alarmEvery, 0.8},
		"20 Mbit 300 ms": {path{bitsPerSecond: 20e6, delay: 300 * ms}, alarmEvery, 0.8},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSim(t, c.path)
			warmUp := 3 * time.Second
			if c.path.bitsPerSecond*c.path.delay.Seconds() > 1e6 {
				warmUp = 15 * time.Second
			}
			s.overload(warmUp, c.alarmEvery, s.a)
			s.overload(25*time.Second, c.alarmEvery, s.a).check(t, allowance(c.path), c.share)
		})
	}
}

// With no delay to hide behind, an alarm waits for the pieces ahead of it.
func TestAlarmsPassBulkOnAThinShortLink(t *testing.T) {
	s := newSim(t, path{bitsPerSecond: 50e3, delay: ms})
	s.overload(3*time.Second, time.Second, s.a)
	const piece = 92 * ms // 512 bytes and their frame
	s.overload(25*time.Second, time.Second, s.a).check(t, 3*piece, 0.75)
}

var uplink = path{bitsPerSecond: 10e6, delay: 20 * ms}

func TestAlarmsAreQuickWhileTheLinkIsLearned(t *testing.T) {
	s := newSim(t, uplink)
	o := s.overload(2*time.Second, alarmEvery, s.a)
	o.p99 = o.worst
	o.check(t, 100*ms, 0.75)
}

// The news of a queue is a round trip old, and a pace that grew meanwhile would add much to it.
func TestAlarmsAreQuickWhileALongLinkIsLearned(t *testing.T) {
	for _, p := range []path{
		{bitsPerSecond: 1e6, delay: 150 * ms}, {bitsPerSecond: 1.3e6, delay: 150 * ms},
		{bitsPerSecond: 1e6, delay: 150 * ms, jitter: 15 * ms}, {bitsPerSecond: 5e6, delay: 300 * ms},
	} {
		s := newSim(t, p)
		o := s.overload(30*p.delay, alarmEvery, s.a)
		o.p99 = o.worst
		o.check(t, allowance(p)*9/8, 0.4)
	}
}

// Whether a pulse is the one that finds the rate hangs on a few bytes, so one rate shows little.
func TestNoRateOfALongLinkIsOvershotByFar(t *testing.T) {
	for _, delay := range []time.Duration{150 * ms, 300 * ms} {
		for rate := 0.5e6; rate < 12e6; rate *= 1.17 {
			p := path{bitsPerSecond: rate, delay: delay}
			s := newSim(t, p)
			if worst := s.overload(30*delay, alarmEvery, s.a).worst; worst > allowance(p)*4/3 {
				t.Errorf("at %.0f bit/s and %v an alarm took %v", rate, delay, worst)
			}
		}
	}
}

func TestAPathThatGetsMuchLongerIsSoonFullAgain(t *testing.T) {
	for phase := range 8 {
		s := newSim(t, uplink)
		s.overload(3*time.Second+time.Duration(phase)*137*ms, alarmEvery, s.a)
		s.a.out.delay, s.b.out.delay = 5*uplink.delay, 5*uplink.delay
		s.overload(3*time.Second, alarmEvery, s.a)
		s.overload(5*time.Second, alarmEvery, s.a).check(t, 2*allowance(s.a.out), 0.85)
	}
}

func TestANewLinkIsNotSentSecondsOfBulk(t *testing.T) {
	s := newSim(t, path{bitsPerSecond: 9600, delay: 50 * ms})
	s.step = ms
	s.overload(time.Minute, 3*time.Second, s.a, s.b).check(t, 5*time.Second, 0)
}

func TestTheWindowFollowsTheLink(t *testing.T) {
	for name, change := range map[string]func(p *path){
		"a tenth of the rate":  func(p *path) { p.bitsPerSecond /= 10 },
		"ten times the rate":   func(p *path) { p.bitsPerSecond *= 10 },
		"a little more delay":  func(p *path) { p.delay += 9 * ms },
		"five times the delay": func(p *path) { p.delay *= 5 },
		"a fifth of the delay": func(p *path) { p.delay /= 5 },
		"a touch more delay":   func(p *path) { p.delay += 6 * ms },
		"twice the delay":      func(p *path) { p.delay *= 2 },
		"half the rate":        func(p *path) { p.bitsPerSecond /= 2 },
		"jitter":               func(p *path) { p.jitter = p.delay / 5 },
		"heavy jitter":         func(p *path) { p.jitter = p.delay },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSim(t, uplink)
			s.overload(3*time.Second, alarmEvery, s.a)
			change(&s.a.out)
			change(&s.b.out)
			s.overload(3*time.Second, alarmEvery, s.a)
			s.overload(5*time.Second, alarmEvery, s.a).check(t, 2*allowance(s.a.out)+s.a.out.jitter, 0.8)
		})
	}
}

func TestTheLinkIsFullAgainSoonAfterAStall(t *testing.T) {
	for _, stall := range []time.Duration{100 * ms, 5 * time.Second} {
		s := newSim(t, uplink)
		s.overload(2*time.Second, alarmEvery, s.a)
		s.a.out.stalled = true
		s.run(stall, nil)
		s.a.out.stalled = false
		s.overload(time.Second, alarmEvery, s.a)
		s.overload(2*time.Second, alarmEvery, s.a).check(t, 2*allowance(uplink), 0.9)
	}
}

// A radio that retries, or a busy processor, holds frames up for a moment
// though the link has room.
func TestHiccupsAreNotTakenForAQueue(t *testing.T) {
	for _, p := range []path{uplink, {bitsPerSecond: 50e6, delay: 5 * ms}} {
		s := newSim(t, p)
		s.overload(time.Second, alarmEvery, s.a)
		carried, open := 0.0, 0.0
		for range 150 {
			held := []*path{&s.a.out, &s.b.out}[s.rand.IntN(2)]
			held.stalled = true
			s.run(time.Duration(s.rand.IntN(30))*ms, nil)
			held.stalled = false
			spell := p.delay + time.Duration(30+s.rand.IntN(40))*ms
			carried += s.overload(spell, 5*ms, s.a).share * spell.Seconds()
			open += spell.Seconds()
		}
		if t.Logf("bulk %.1f%%", 100*carried/open); carried/open < 0.85 {
			t.Errorf("want the link at least 85%% full between hiccups")
		}
	}
}

// An end that seldom gets the processor, like a radio that sends in slots, delays alarms whatever the link does.
func TestAnEndThatSleepsMostOfTheTimeStillFillsTheLink(t *testing.T) {
	for _, n := range []naps{{longest: 20 * ms, awake: 4 * ms}, {longest: 100 * ms, awake: 10 * ms}} {
		for _, ends := range [][2]naps{{n, {}}, {{}, n}, {n, n}} {
			s := newSim(t, uplink)
			s.a.naps, s.b.naps, s.step = ends[0], ends[1], ms
			s.overload(3*time.Second, alarmEvery, s.a)
			s.overload(8*time.Second, alarmEvery, s.a).check(t, allowance(uplink)+3*n.longest, 0.8)

			s.a.naps, s.b.naps = naps{}, naps{}
			s.overload(5*time.Second, alarmEvery, s.a)
			s.overload(2*time.Second, alarmEvery, s.a).check(t, 2*allowance(uplink), 0.8)
		}
	}
}

// An alarm waits a round trip for a lost packet ahead of it, and seldom for two. A longer queue would lengthen each wait.
func TestLostPacketsDoNotLengthenTheQueue(t *testing.T) {
	for _, p := range []path{uplink, {bitsPerSecond: 2e6, delay: 40 * ms}} {
		p.loss = 0.01
		s := newSim(t, p)
		s.overload(3*time.Second, alarmEvery, s.a)
		s.overload(time.Minute, alarmEvery, s.a).check(t, allowance(p)+4*p.delay, 0.8)
	}
}

// A shaper that allows bursts hides the queue until the allowance is used up.
func TestAlarmsPassBulkThroughATokenBucket(t *testing.T) {
	for _, burst := range []float64{16 << 10, 64 << 10, 256 << 10} {
		p := uplink
		p.burstBytes = burst
		s := newSim(t, p)
		first := s.overload(2*time.Second, alarmEvery, s.a)
		first.p99 = first.worst
		first.check(t, 70*ms+time.Duration(8*burst/p.bitsPerSecond*float64(time.Second)), 0.8)
		s.overload(25*time.Second, alarmEvery, s.a).check(t, 45*ms, 0.9)
	}
}

// What is in flight when the rate falls must drain, and nothing may be added to it.
func TestAlarmsRecoverSoonFromAnyFallInRate(t *testing.T) {
	for _, rate := range []float64{1e6, 256e3} {
		for phase := range 12 {
			s := newSim(t, uplink)
			s.overload(2*time.Second+time.Duration(phase)*830*ms, alarmEvery, s.a)
			inFlight := time.Duration(float64(8*s.a.window.Bytes()) / rate * float64(time.Second))
			s.a.out.bitsPerSecond = rate
			s.overload(inFlight*5/4+500*ms, alarmEvery, s.a)
			s.overload(5*time.Second, alarmEvery, s.a).check(t, 2*allowance(s.a.out), 0.65)
		}
	}
}

func TestBothDirectionsFull(t *testing.T) {
	s := newSim(t, uplink)
	s.overload(3*time.Second, alarmEvery, s.a, s.b)
	s.overload(25*time.Second, alarmEvery, s.a, s.b).check(t, allowance(uplink), 0.9)
}

func TestAThinWayBackDoesNotChokeOnAcknowledgements(t *testing.T) {
	s := newSim(t, uplink)
	s.b.out.bitsPerSecond = 64e3
	s.overload(5*time.Second, alarmEvery, s.a)
	s.overload(25*time.Second, alarmEvery, s.a).check(t, 2*allowance(uplink), 0.8)
}

func TestClocksThatDriftDoNotMoveTheWindow(t *testing.T) {
	for _, drift := range []float64{-200e-6, 200e-6} {
		s := newSim(t, path{bitsPerSecond: 2e6, delay: 20 * ms})
		s.b.drift, s.step = drift, ms
		s.overload(3*time.Minute, alarmEvery, s.a)
		s.overload(30*time.Second, alarmEvery, s.a).check(t, allowance(s.a.out)+2*ms, 0.8)
	}
}

func TestOnlyADirectionThatCarriesNothingIsSilent(t *testing.T) {
	s := newSim(t, uplink)
	s.overload(2*time.Second, alarmEvery, s.a)
	s.a.out.bitsPerSecond = 100e3 // seconds of a's frames now stand before its acknowledgements
	s.b.Probe(s.clock(s.b))
	s.run(10*time.Second, func() {
		if s.a.Silent(s.clock(s.a)) || s.b.Silent(s.clock(s.b)) {
			t.Fatalf("a slow link counts as silent at %v", s.now)
		}
	})

	s = newSim(t, uplink)
	s.b.out.stalled = true
	s.b.Probe(s.clock(s.b))
	s.overload(1200*ms, alarmEvery, s.a)
	if !s.b.Silent(s.clock(s.b)) {
		t.Error("b hears from a, and does not notice that a hears nothing")
	}
}
