package netem

import (
	"math"
	"testing"
	"time"
)

var epoch = time.Unix(1000, 0)

// backlog returns a lane with no goroutines, and a flow whose bytes fill its FIFO at epoch.
func backlog(s Shape, bytes int) (*lane, *flow) {
	a := newLane(&Link{shape: s})
	f := newFlow(nil, a)
	a.enqueue(segment{flow: f, data: make([]byte, bytes), at: epoch})
	return a, f
}

func lastDue(f *flow) time.Duration { return f.travelling[len(f.travelling)-1].at.Sub(epoch) }

func TestRateDoesNotDependOnTimers(t *testing.T) {
	for _, rate := range []int64{50_000, 1_000_000, 10_000_000, 100_000_000} {
		a, f := backlog(Shape{Delay: 20 * time.Millisecond, BitsPerSecond: rate}, int(rate/8))
		for next := a.advance(epoch); !next.IsZero(); {
			next = a.advance(next.Add(7 * time.Millisecond))
		}
		if got := lastDue(f); math.Abs(got.Seconds()-1.02) > 1e-5 {
			t.Errorf("%d bit/s: a second's bytes were due after %v, want 1.02s", rate, got)
		}
		if got := len(f.travelling[0].data); rate <= 10_000_000 && got != mtuBytes {
			t.Errorf("%d bit/s: a packet has %d bytes, want %d", rate, got, mtuBytes)
		}
	}
}

func TestNewRateAppliesToTheFIFO(t *testing.T) {
	a, f := backlog(Shape{BitsPerSecond: 8000}, 3000)
	now, faster := epoch.Add(time.Second), Shape{BitsPerSecond: 80_000}
	a.advance(now)
	a.changeRate(now, faster)
	a.link.shape = faster
	a.advance(now.Add(time.Hour))
	if got, want := lastDue(f), 1200*time.Millisecond; got != want {
		t.Errorf("the last byte was due after %v, want %v", got, want)
	}
}

func TestJitterKeepsOrder(t *testing.T) {
	s := Shape{Delay: 20 * time.Millisecond, Jitter: 4 * time.Millisecond, BitsPerSecond: 12_000_000}
	a, f := backlog(s, 1000*mtuBytes)
	a.advance(epoch.Add(time.Hour))
	var previous time.Time
	var most time.Duration
	for i, packet := range f.travelling {
		extra := packet.at.Sub(epoch) - time.Duration(i+1)*time.Millisecond - s.Delay
		if extra < 0 || extra > s.Jitter || packet.at.Before(previous) {
			t.Fatalf("packet %d has jitter %v, and is due %v after the one before", i, extra, packet.at.Sub(previous))
		}
		previous, most = packet.at, max(most, extra)
	}
	if most < s.Jitter/2 {
		t.Errorf("the most jitter was %v, want nearly %v", most, s.Jitter)
	}
}
