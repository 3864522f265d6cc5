package mesh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/reorder"
	"github.com/weir-mesh/weir/internal/thin"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// sourceSlack outlasts the finding of another path. timeSlack delays every event, so it is shorter.
	sourceSlack = 3 * time.Second
	timeSlack   = time.Second
	// An event dated further ahead of its node's clock does not hold up the order by time.
	maxAhead = time.Minute
)

// receiver is a private subscription at its own node. An event passes its
// stages in turn: the latency bound, the choice of sources, the order, the
// thinning, and the last look at its age.
type receiver struct {
	*subscription
	openedAt  time.Duration
	advise    func(api.Verdict)
	advice    bucket
	sightings map[sightingKey]*sighting
	// rivals holds the sightings of each subject, if the subscription wants only the best.
	rivals map[string][]*sighting
	// starving counts the sightings that are rejected for want of bandwidth.
	starving    int
	largestBody int
	vetting
	// durable is nil unless it is, and upstream holds what publishers' nodes keep for it.
	durable  *durable
	upstream map[string]*upstream
	// pool is nil unless it requires a share.
	pool *pool

	order        *reorder.Buffer[waiter]
	gate         *thin.Gate[waiter]
	thinned      qos.Verdict
	wake, lonely timer.Timer
}

// waiter is an event within a receiver. Without an arrival it only fills a gap in the order.
type waiter struct {
	*arrival
	from *sighting
}

func (n *Node) newReceiver(s *subscription, advise func(api.Verdict)) *receiver {
	r := &receiver{
		subscription: s, openedAt: n.now, advise: advise, gate: thin.New[waiter](s.need), thinned: thinned(s.need),
		sightings: map[sightingKey]*sighting{}, rivals: map[string][]*sighting{},
	}
	switch {
	case s.IsDurable(): // its queue keeps the order
	case s.need.Order == qos.BySource:
		r.order = reorder.New[waiter](cmp.Or(s.need.Slack, sourceSlack), true)
	case s.need.Order == qos.ByTime:
		r.order = reorder.New[waiter](cmp.Or(s.need.Slack, timeSlack), false)
	}
	if r.vetting = newVetting(s); s.need.Share != "" {
		r.pool = n.newPool(r)
	}
	r.wake.Fire = func() { n.advance(r) }
	r.lonely.Fire = func() {
		if len(r.sightings)+len(r.upstream) == 0 && r.advise != nil {
			r.advise(n.noPublisher(r))
		}
	}
	n.timers.By(&r.lonely, n.now+max(lonelyAfter, overdue(s.need.Period)))
	return r
}

func (r *receiver) nameInUse() error {
	if r.Device {
		return fmt.Errorf("the subscription %q on this node is an MQTT client's; choose another name", r.Name)
	}
	if d := r.durable; d != nil && !d.attached() {
		return fmt.Errorf("the durable subscription %q is to %s, with %s; ask for the same, choose another name, or first drop it and its %s with `weir sub rm %s`",
			r.Name, r.Subject, r.flags(), events(d.queue.Len()), r.Name)
	}
	return fmt.Errorf("a subscription named %q is running on this node already; stop it, or choose another name", r.Name)
}

func (r *receiver) flags() string {
	var flags []string
	require := r.need.Values()
	for _, name := range slices.Sorted(maps.Keys(require)) {
		if name == "share" && r.roams() {
			flags = append(flags, "through a cluster")
		} else {
			flags = append(flags, fmt.Sprintf("--%s %q", name, require[name]))
		}
	}
	return strings.Join(flags, " ")
}

func (n *Node) closeReceiver(r *receiver) {
	if r.order != nil {
		r.order.Release(event.Never, func(w waiter) {
			if w.arrival != nil {
				n.release(w.arrival)
			}
		})
	}
	for r.gate != nil && r.gate.Due() != event.Never {
		n.release(r.gate.Pass(n.now).arrival)
	}
	if r.advise = nil; r.pool != nil {
		n.depart(r)
	}
	for _, s := range r.sightings {
		n.forgetSighting(s)
	}
	n.timers.Stop(&r.wake)
	n.timers.Stop(&r.lonely)
}

func (n *Node) receive(r *receiver, a *arrival, ordinal uint64) {
	if r == nil || r.durable != nil && (!r.Device || r.Away) {
		return
	}
	s := n.sight(r, a.Event)
	r.largestBody = max(r.largestBody, len(a.Body))
	w := waiter{from: s}
	if _, v := n.vet(r, a.Event); v.Cause != "" {
		a.withhold(holdOf(v), v.Reason)
		n.trouble(s, v)
	} else if n.inTime(r, s, a) && n.chosen(s, a) {
		w.arrival = a
		a.holders++
	}
	switch {
	case r.order == nil || a.Kept && r.need.Order == qos.BySource: // its flow has kept the order
		n.thin(w)
	case r.need.Order == qos.BySource:
		n.putInOrder(w, reorder.Item[waiter]{Value: w, Stream: a.Stream(), Number: int64(ordinal), Bytes: a.Size(), Born: a.Taken})
	case w.arrival != nil:
		happened, ok := attrs.TimeOf(a.Event, attrs.Of(a.Event).Time)
		n.putInOrder(w, reorder.Item[waiter]{Value: w, Number: happened.UnixMicro(), Bytes: a.Size(), Outlier: !ok || a.Aged < -maxAhead})
	}
	if r.order != nil || r.gate != nil {
		n.advance(r)
	}
}

// inTime applies max-latency and warn-latency. Waits that the subscription asked for do not count.
func (n *Node) inTime(r *receiver, s *sighting, a *arrival) bool {
	latency := n.now - a.Taken
	switch {
	case r.gate == nil && r.need.Sources == 0:
	case len(a.TimesUS) == 0:
		latency = 0
	default:
		// So much of the wait at its own node may have been for its turn.
		latency -= min(wire.Duration(a.TimesUS[0]), r.longestTurn(s))
	}
	tooLate := r.need.MaxLatency > 0 && latency > r.need.MaxLatency
	flag, bound := "warn-latency", r.need.WarnLatency
	if tooLate {
		flag, bound = "max-latency", r.need.MaxLatency
	}
	if bound == 0 || latency <= bound {
		return true
	}
	s.late++
	a.late = fmt.Sprintf("an event took %v, but %s is %v", latency.Round(100*time.Microsecond), flag, bound)
	reason := a.late
	if tooLate = tooLate && r.durable == nil; tooLate {
		a.why, a.detail, reason = drop.Late, a.late, reason+", so it was dropped"
	}
	n.trouble(s, qos.Verdict{Rule: qos.PS, Cause: flag, Reason: reason})
	return !tooLate
}

// longestTurn bounds the wait of an event at its own node for thinning or for a failover.
func (r *receiver) longestTurn(s *sighting) time.Duration {
	if r.need.Sources > 0 && s.delivered == s.deliveredWhenChosen {
		return event.Never
	}
	// Each series may have a turn before this one.
	var seconds float64
	if r.need.MaxRate > 0 {
		seconds = 1 / r.need.MaxRate
	}
	if r.need.MaxBandwidth > 0 {
		seconds = max(seconds, float64(r.largestBody)/float64(r.need.MaxBandwidth))
	}
	return r.need.Every + time.Duration(min(seconds*float64(len(r.sightings)), event.Century.Seconds())*float64(time.Second))
}

func (n *Node) putInOrder(w waiter, item reorder.Item[waiter]) {
	r := w.from.receiver
	if w.arrival != nil && w.Validity > 0 {
		item.Deadline = w.Expires() - 2*lastMile(w.Event)
	}
	if r.order.Put(n.now, item, n.thin) || w.arrival == nil {
		return
	}
	w.why, w.detail = drop.Overtaken, fmt.Sprintf("an event came too late for the order by %s; raise the slack", r.need.Order)
	n.trouble(w.from, qos.Verdict{Rule: qos.PS, Cause: "order", Reason: w.detail})
	n.release(w.arrival)
}

// thin repeats the thinning of the publishers' nodes, each of which knows only its own events.
func (n *Node) thin(w waiter) {
	s, r := w.from, w.from.receiver
	switch {
	case w.arrival == nil:
	case r.gate == nil:
		n.handOver(w)
	default:
		if displaced, ok := r.gate.Put(n.now, s.number, w, len(w.Body)); ok {
			displaced.withhold(drop.Thinned, r.thinned.Reason)
			n.release(displaced.arrival)
			n.trouble(s, r.thinned)
		}
		n.openReceiverGate(r)
	}
}

func (n *Node) openReceiverGate(r *receiver) {
	for r.gate.Due() <= n.now {
		n.handOver(r.gate.Pass(n.now))
	}
}

// advance lets go of what has waited long enough.
func (n *Node) advance(r *receiver) {
	if r.order != nil {
		r.order.Release(n.now, n.thin)
		n.timers.By(&r.wake, r.order.Due())
	}
	if r.gate != nil {
		n.openReceiverGate(r)
		n.timers.By(&r.wake, r.gate.Due())
	}
}

func (n *Node) handOver(w waiter) {
	defer n.release(w.arrival)
	s, why := w.from, drop.Expired
	if n.stale(w.Event) {
		w.why = why
	} else if reason := n.tooOld(s, w.Event); reason != "" {
		w.withhold(drop.Rejected, reason)
		return
	} else {
		why = n.driver.DeliverTo(w.Event, s.receiver.Id)
		n.settle(w.arrival, why)
	}
	if why != drop.None {
		n.trouble(s, qos.Verdict{Rule: qos.GD, Cause: why.String(), Reason: n.dropReason(event.Copy{Event: w.Event}, "", why)})
	} else {
		n.noteDelivery(s)
		n.noteJob(s.receiver, w.Event)
	}
}

// tooOld applies max-age, and says why an event fails it.
func (n *Node) tooOld(s *sighting, e *event.Event) (reason string) {
	if age, most := e.Aged+n.now-e.Taken, s.receiver.need.MaxAge; most > 0 && age > most {
		reason = fmt.Sprintf("an event was %v old on arrival, but max-age is %v", age.Round(time.Millisecond), most)
		n.trouble(s, qos.Verdict{Rule: qos.PS, Cause: "max-age", Reason: reason})
	}
	return reason
}

func (n *Node) noteDelivery(s *sighting) {
	if s.delivered++; s.receiver.pool != nil {
		n.noteHanded(s.receiver.pool, s.group)
	}
	if s.deliveredAt = n.now; s.advised != (advice{}) {
		n.advise(s)
	}
}
