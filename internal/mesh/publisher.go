package mesh

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/qos"
)

const (
	// maxPublishers bounds the pairs of source and subject that are watched.
	maxPublishers      = 1 << 18
	rememberPublishers = time.Hour

	// A publisher that promises no period is silent after so many of its longest
	// recent gaps, but no sooner than minPatience. Until it has shown its habits, after firstPatience.
	patienceGaps  = 3
	minPatience   = time.Second
	firstPatience = 5 * time.Second

	// staleAfter is the age at which the timeliness of an event without a validity is 0.
	staleAfter = time.Minute
	// maxLostSlots bounds how much one long gap weighs on completeness.
	maxLostSlots = 10
)

// publisher is one source's events on one subject, at their own node.
type publisher struct {
	source, subject string
	hash            uint64
	// group is that of its latest confidential event.
	group          string
	period         time.Duration
	heardAt        time.Duration
	events, scores int
	longestGap     time.Duration
	// slots is the recent mean of the periods that pass from one event to the next.
	slots float64
	// quality is the recent mean of its scores, and noise that of their change.
	quality, noise, lastScore float64
	silent                    bool
	watch                     timer.Timer
	bindings                  []*binding
}

// overdue is the gap at which a period counts as missed. It leaves room for jitter.
func overdue(period time.Duration) time.Duration {
	return period + max(min(period, max(time.Second, period/10)), 20*time.Millisecond)
}

func (p *publisher) patience() time.Duration {
	switch {
	case p.period > 0:
		return overdue(p.period)
	case p.events < 3:
		return max(firstPatience, patienceGaps*p.longestGap)
	}
	return max(minPatience, patienceGaps*p.longestGap)
}

// hear notes an event whose publisher or subscribers ask for more than delivery.
func (n *Node) hear(e *event.Event, o *Offered, redundant, timely bool) *judgement {
	p := n.publisherOf(e, o)
	gap := n.now - p.heardAt
	if p.events > 0 && !p.silent {
		p.longestGap = max(gap, p.longestGap-p.longestGap/16)
	} else if p.events > 0 {
		p.longestGap = min(gap, 2*p.patience())
	}
	if p.events > 0 && o.Period > 0 {
		p.slots += (min(max(math.Round(float64(gap)/float64(o.Period)), 1), maxLostSlots) - p.slots) / 16
	}
	p.events++
	p.group = cmp.Or(e.Group, p.group)
	p.period, p.heardAt, p.silent = o.Period, n.now, false
	if o.Period > 0 || redundant {
		if p.watch.Fire == nil {
			p.watch.Fire = func() { n.watchPublisher(p) }
		}
		n.timers.By(&p.watch, n.now+p.patience())
	}

	j := n.newJudgement(e, p, &o.Offer)
	j.offer.Validity = e.Validity // with expirytime folded in
	if !timely {
		return j
	}
	if happened, ok := attrs.TimeOf(e, o.Time); ok {
		e.Aged = min(max(o.Wall.Sub(happened), -event.Century), event.Century)
	}
	if j.offer.Quality == (qos.Quality{}) {
		horizon := staleAfter
		if e.Validity > 0 {
			horizon = e.Validity
		}
		j.offer.Quality = qos.MeasuredQuality(hundredths(1/p.slots), hundredths(1-float64(e.Aged)/float64(horizon)))
	}
	p.score(j.offer.Quality.Score())
	return j
}

func hundredths(x float64) float64 { return math.Round(100*x) / 100 }

func (p *publisher) score(score float64) {
	if p.scores++; p.scores > 1 {
		p.noise += (math.Abs(score-p.lastScore) - p.noise) / float64(min(p.scores-1, 8))
	}
	p.quality += (score - p.quality) / float64(min(p.scores, 4))
	p.lastScore = score
}

func (n *Node) publisherOf(e *event.Event, o *Offered) *publisher {
	series := e.Series()
	if p := n.publishers[series]; p != nil {
		return p
	}
	for series, p := range n.publishers {
		if len(n.publishers) < maxPublishers {
			break
		}
		n.forgetPublisher(series, p)
	}
	p := &publisher{source: n.sourceOf(e, o.Source), subject: e.Subject, hash: e.Publisher, slots: 1}
	n.publishers[series] = p
	return p
}

func (n *Node) watchPublisher(p *publisher) {
	if deadline := p.heardAt + p.patience(); n.now < deadline {
		n.timers.By(&p.watch, deadline)
		return
	}
	p.silent = true
	if p.period > 0 {
		n.notify(Notice{Kind: PeriodMissed, Source: p.source, Subject: p.subject, Reason: missedPeriod(p.period).Reason})
	}
	for _, b := range p.bindings {
		n.dropSpare(b)
		n.tell(b)
	}
}

func missedPeriod(period time.Duration) qos.Verdict {
	return qos.Verdict{
		State: qos.Rejected, Rule: qos.PS, Cause: "missed-period",
		Reason: "it missed its period of " + period.String() + ": no event came for " + overdue(period).String(),
	}
}

func (n *Node) forgetPublisher(series uint64, p *publisher) {
	delete(n.publishers, series)
	n.timers.Stop(&p.watch)
	for _, b := range slices.Clone(p.bindings) {
		n.unbind(b)
	}
}

func (n *Node) forgetPublishers() {
	for series, p := range n.publishers {
		if n.now-p.heardAt > max(rememberPublishers, 2*p.patience()) {
			n.forgetPublisher(series, p)
		}
	}
	for stream, b := range n.allowances {
		if b.full(n.now) {
			delete(n.allowances, stream)
		}
	}
}

// exceeds reports whether an event takes its publisher over the bandwidth that
// it declared. The publisher may save up a second's worth.
func (n *Node) exceeds(e *event.Event, bytesPerSecond int64) bool {
	b := n.allowances[e.Stream()]
	if b == nil {
		if len(n.allowances) >= maxPublishers {
			clear(n.allowances)
		}
		b = new(bucket)
		n.allowances[e.Stream()] = b
	}
	return !b.spend(n.now, time.Duration(float64(len(e.Body))/float64(bytesPerSecond)*float64(time.Second)), time.Second)
}
