package window

import "time"

const (
	// trialSpan, or a round trip if that is longer, is what a rate is measured
	// over. Two in a row must agree, to outlast the burst that a shaper allows.
	trialSpan     = 250 * time.Millisecond
	maxTrialSpans = 25
	// A trial offers trialPace times its goal, and ends early at trialEnough times.
	trialPace   = 1.6
	trialEnough = 1.25
	// On a link that has been measured, it starts at trialStep times that, and
	// rises only as the link keeps up. So a link that is still thin is barely disturbed.
	trialStep = 1.1
	// sustained is how long a link must be full for its rate to count as measured.
	sustained = time.Second
)

// trial finds out whether a link carries a rate, by filling it for a moment.
type trial struct {
	// goal is 0 while there is none. step is the rate that is being tried on the way to it.
	goal, step float64
	began      time.Duration
	from       mark
	spans      int
	previous   float64
	// measured is the result of the last trial, or of the last long spell under load.
	measured  float64
	busySince mark
	// queuedRounds counts those since then with a queue, less those without.
	queuedRounds int
}

// Try starts a trial of a rate in bytes a second. While TrialPace is not zero,
// the caller offers at least that much.
func (w *Window) Try(now time.Duration, goal float64) {
	w.trial = trial{goal: goal, step: goal, began: now, measured: w.trial.measured}
	w.clearRounds, w.capacity.known = fastest, false
	if known := w.trial.measured; known > 0 {
		w.trial.step, w.pace, w.clearRounds = min(goal, trialStep*known), min(w.pace, known), 0
	}
}

// TrialPace is in bytes a second, and zero if no trial is running.
func (w *Window) TrialPace() float64 { return trialPace * min(w.trial.step, w.trial.goal) }

// TrialOpen reports whether more padding may be in flight. It bounds the queue
// that padding can put before real events.
func (w *Window) TrialOpen() bool {
	return w.inFlight == 0 || float64(w.inFlight) < w.TrialPace()*(w.unqueued+w.aim()).Seconds()
}

// Measured is a rate that the link has been seen to sustain, or zero. The link
// carries no more, unless a trial found it to be enough.
func (w *Window) Measured() float64 { return w.trial.measured }

func (w *Window) watchTrial() {
	t := &w.trial
	switch {
	case t.goal == 0 || w.acked.sent < t.began:
		return
	case t.from.bytes == 0:
		t.from = w.acked
		return
	case w.acked.received-t.from.received < max(trialSpan, w.smoothed):
		return
	}
	rate := w.acked.rateSince(t.from)
	t.spans++
	levelled := w.capacity.known && t.spans > 2 && rate < 1.1*t.previous && t.previous < 1.2*rate
	if t.step < t.goal && rate >= trialEnough*t.step {
		t.step, t.spans = min(t.goal, trialStep*rate), 0
	} else if min(rate, t.previous) >= trialEnough*t.goal || levelled || t.spans == maxTrialSpans {
		t.goal, t.measured = 0, (rate+t.previous)/2
	}
	t.from, t.previous = w.acked, rate
}

// watchLoad measures a link that has had more to send than it could for a
// while, and a queue in most rounds.
func (t *trial) watchLoad(last mark, idleAt time.Duration, queued bool) {
	if idleAt >= t.busySince.sent {
		t.busySince, t.queuedRounds = last, 0
		return
	}
	if t.queuedRounds--; queued {
		t.queuedRounds += 2
	}
	if last.received-t.busySince.received >= sustained {
		if t.queuedRounds > 0 {
			t.measured = last.rateSince(t.busySince)
		}
		t.busySince, t.queuedRounds = last, 0
	}
}
