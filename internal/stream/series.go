package stream

import (
	"slices"
	"time"
)

// A step ahead in time is believed at once if it is within leastJump, or gapFactor usual gaps.
const (
	leastJump = int64(10 * time.Minute)
	gapFactor = 10
	// maxGap keeps a jump of a year from ever being usual.
	maxGap    = int64(31 * 24 * time.Hour)
	maxDoubts = 4
)

// series judges the times of one publisher on one subject.
type series struct {
	id    uint64
	taken time.Duration
	// high is the greatest time that is believed, and last the latest reading's.
	high, last int64
	// gaps are high's last two steps. The lesser is the usual one, so one jump does not count.
	gaps   [2]int64
	doubts []doubt
}

// doubt is a time that is not believed yet, with the count of later readings that bear it out.
type doubt struct{ at, votes int64 }

func (s *series) tolerance() int64 { return max(leastJump, gapFactor*min(s.gaps[0], s.gaps[1])) }

// observe takes a reading's time, and the greatest that is believed of other
// series. It returns the doubted times that the reading shows to be outliers.
func (s *series) observe(t, others int64) (believed bool, outliers []int64) {
	believable := func() bool { return t <= s.high+s.tolerance() || t <= others+leastJump }
	if !believable() {
		s.vote(t)
	}
	if !believable() {
		if !slices.ContainsFunc(s.doubts, func(d doubt) bool { return d.at == t }) {
			s.doubts = append(s.doubts[max(len(s.doubts)-maxDoubts+1, 0):], doubt{at: t})
		}
		return false, nil
	}
	if t < s.high {
		return true, nil // a straggler says nothing against a jump
	}
	s.believe(t)
	for _, d := range s.doubts {
		if d.at > t+s.tolerance() {
			outliers = append(outliers, d.at)
		}
	}
	s.doubts = nil
	return true, outliers
}

// vote needs one further reading to believe the first, and two to follow a jump.
func (s *series) vote(t int64) {
	needed := int64(2)
	if s.high == NoMark {
		needed = 1
	}
	for i := range s.doubts {
		d := &s.doubts[i]
		if t != d.at && t > d.at-leastJump {
			d.votes++
		}
		if d.votes >= needed {
			s.believe(d.at)
		}
	}
	s.doubts = slices.DeleteFunc(s.doubts, func(d doubt) bool { return d.at <= s.high })
}

func (s *series) believe(t int64) {
	if t <= s.high {
		return
	}
	if s.high != NoMark {
		s.gaps = [2]int64{s.gaps[1], min(t, s.high+maxGap) - s.high}
	}
	s.high = t
}

// reached is a time that it has surely come to, if any of its readings is true.
func (s *series) reached() int64 {
	if s.high != NoMark {
		return s.high
	}
	least := int64(maxTime)
	for _, d := range s.doubts {
		least = min(least, d.at)
	}
	return least
}

func (s *series) save(w *writer) {
	w.int(s.high)
	w.uint(uint64(s.gaps[0]))
	w.uint(uint64(s.gaps[1]))
	w.count(len(s.doubts))
	for _, d := range s.doubts {
		w.int(d.at)
		w.uint(uint64(d.votes))
	}
}

func (s *series) load(r *reader) {
	s.high, s.gaps = r.mark(), [2]int64{min(r.total(), maxGap), min(r.total(), maxGap)}
	for n := r.count(); n > 0 && !r.failed; n-- {
		s.doubts = append(s.doubts, doubt{r.time(), r.total()})
	}
}
