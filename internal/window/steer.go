package window

import "time"

const (
	// correctOver is the round trips in which the pace would set the queue right.
	// With fewer than two, the delay of the feedback makes it swing.
	correctOver = 2
	// doubtfulGain bounds the cut for a queue that may not be ours.
	doubtfulGain = 0.85
	// probeGain bounds the pace over the known rate, until rounds without a queue show that to have risen.
	probeGain = 1.1
	// Above boldBytes in flight the pace grows by maxGain at most. What it
	// overshoots by is a queue, and a shaper's burst hides that for a while.
	boldBytes = 24 << 10
	maxGain   = 1.5
	// shortestJam is how long a jam must last to be more than a hiccup, on a short link.
	shortestJam = 60 * time.Millisecond
)

// growth is the pace's least gain for each round trip after so many rounds without a queue.
var growth = [...]float64{1, 1, 1, 1, 1, 1, 1.25, 1.25, 1.5, 2}

// fastest is the clearRounds of a link that may be far below its rate.
const fastest = len(growth) - 1

func (w *Window) boost() float64 {
	if w.pace*w.unqueued.Seconds() > boldBytes {
		return min(growth[w.clearRounds], maxGain)
	}
	return growth[w.clearRounds]
}

// steer moves the pace towards the one that would bring the queue to the aim.
func (w *Window) steer(s Sample, queued, elapsed time.Duration) {
	aim := w.aim()
	arriving := min(w.acked.rateSince(s.after), 2*s.pace)
	if w.queue.smoothed > aim*3/4 {
		if w.boost() > 1 {
			w.pace = min(w.pace, max(s.pace, arriving)) // what it has grown since is too much
		}
		w.clearRounds = 0
	}
	rate := max(arriving, s.pace)
	gain := min(1+float64(aim-queued)/float64(correctOver*max(elapsed, aim)), maxGain)
	// Only a queue that stands is surely ours. One that comes and goes may be a
	// hiccup on the way, so it never takes the pace far below the link's rate.
	switch standing := min(w.round.standing()-w.queue.base, queued); {
	case !w.capacity.known && queued >= aim/2, standing >= aim/2 && queued < 2*aim, standing > aim:
		if w.idleAt < s.after.sent {
			rate = max(arriving, s.pace/2) // the link was busy, so this is its own rate
		}
	case queued >= aim/2:
		rate, gain = min(rate, max(arriving, w.capacity.rate)), max(gain, doubtfulGain)
		if gain < 1 && (rate*gain > w.pace || rate*gain < doubtfulGain*w.capacity.rate) {
			return
		}
	}
	want, weight := rate*gain, min(1, 4*float64(s.Bytes)/float64(w.acked.bytes-s.after.bytes))
	if boost := w.boost(); boost > 1 && queued < aim*3/4 {
		want, weight = max(want, s.pace*boost), 1
	} else if w.capacity.known && queued < aim/2 {
		// A shaper may be paying out what it saved up, so the queue can be slow to show.
		want = min(want, max(w.pace, probeGain*w.capacity.rate))
	}
	if want > w.pace && arriving < s.pace/4 {
		return // a pace that is not used has not been tested
	}
	w.pace = max(w.pace+(want-w.pace)*weight, minPace)
}

// jam is a run of frames that all waited far too long. After a hiccup they
// arrive in a rush. If they keep trickling in, the link has slowed down, and
// they show its new rate long before a round trip is over.
type jam struct {
	from mark // zero while there is none
	// cutAt is when it last lowered the pace.
	cutAt time.Duration
}

// watchJam reports whether this frame was sent before the latest cut, and so has nothing to add to it.
func (w *Window) watchJam(now time.Duration, s Sample, queued time.Duration) bool {
	j := &w.jam
	switch {
	case queued <= 2*w.aim()+w.slack():
		j.from = mark{}
	case j.from.bytes == 0:
		j.from = w.acked
	case s.Received-j.from.received >= max(w.unqueued, shortestJam):
		// Frames that were sent as slowly as they arrive show nothing of the link.
		rate, slower := w.acked.rateSince(j.from), s.Received-j.from.received > (s.At-j.from.sent)*5/4
		if j.from = w.acked; slower && (rate < doubtfulGain*w.pace || s.At < j.cutAt) {
			w.pace, w.clearRounds, j.cutAt = max(rate, minPace), 0, now
			w.capacity = capacity{rate: rate, known: true}
		}
	}
	return s.At < j.cutAt
}
