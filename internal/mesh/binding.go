package mesh

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/signing"
	"github.com/weir-mesh/weir/internal/thin"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// maxBindings bounds the pairs of publisher and subscription at one node.
	maxBindings = 1 << 19
	// maxOrdinals bounds the publishers that are numbered for one subscription.
	maxOrdinals = 1 << 16
)

// sender is what a publisher's node keeps for a subscription with requirements.
type sender struct {
	filter   *filter.Program
	signers  []signing.PublicKey
	gate     *thin.Gate[held]
	opens    timer.Timer
	bindings map[uint64]*binding // by series
	// ordinals holds each stream's last number. Should they be forgotten,
	// firstOrdinal jumps past them all.
	ordinals                     map[uint64]uint64
	firstOrdinal, highestOrdinal uint64
	deadbandReason               string
	thinned, filteredOut         qos.Verdict
	// route is that of its latest event.
	route *event.Route
}

// binding is one publisher's standing with one subscription, at the publisher's node.
type binding struct {
	subscription *subscription
	publisher    *publisher
	series       uint64
	way          *way // nil until the rules have run
	// spare is its latest event while it is muted, for a failover.
	spare      *parcel
	mutedUntil time.Duration
	// value is the last that passed the deadband.
	value    float64
	hasValue bool
	standing
}

// held is an event that waits for its turn with one subscription.
type held struct {
	*parcel
	by *binding
}

// parcel is an event that subscriptions with requirements have looked at. It
// is counted once: when it is sent, or else when the last of them lets it go.
type parcel struct {
	*event.Event
	holders []*binding
	// parked counts the nodes for which it waits to be judged.
	parked  int
	counted bool
	why     drop.Hold
	detail  string
}

// withhold keeps the reason of the subscription with which the event got furthest.
func (p *parcel) withhold(why drop.Hold, detail string) {
	if why >= p.why {
		p.why, p.detail = why, detail
	}
}

func (n *Node) account(p *parcel) {
	if !p.counted && len(p.holders) == 0 && p.parked == 0 {
		p.counted = true
		n.withheld(p.Event, p.why, p.detail)
	}
}

func (p *parcel) letGo(b *binding) {
	p.holders = slices.DeleteFunc(p.holders, func(holder *binding) bool { return holder == b })
}

func (n *Node) newSender(s *subscription) *sender {
	out := &sender{gate: thin.New[held](s.need), bindings: map[uint64]*binding{}, ordinals: map[uint64]uint64{}, thinned: thinned(s.need)}
	out.signers = signersOf(s.need)
	out.opens.Fire = func() { n.openGate(s) }
	out.deadbandReason = fmt.Sprintf("changes of less than the deadband of %v are held back", s.need.Deadband)
	if s.need.Where != "" && s.fault == nil {
		out.filter, s.fault = n.filters.Condition(s.need.Where)
	}
	return out
}

func thinned(need qos.Requirement) qos.Verdict {
	var limits []string
	values := need.Values()
	if need.MaxBandwidth > 0 {
		values["max-bandwidth"] = units.FormatSize(need.MaxBandwidth) + "/s"
	}
	for _, name := range [...]string{"every", "max-rate", "max-bandwidth"} {
		if values[name] != "" {
			limits = append(limits, name+" "+values[name])
		}
	}
	return qos.Verdict{Rule: qos.PS, Cause: "thinned", Reason: "it is thinned to " + strings.Join(limits, " and ")}
}

func (s *sender) nextOrdinal(stream uint64) uint64 {
	if s.ordinals[stream] == 0 && len(s.ordinals) >= maxOrdinals {
		clear(s.ordinals)
		s.firstOrdinal = s.highestOrdinal
	}
	next := max(s.ordinals[stream], s.firstOrdinal) + 1
	s.ordinals[stream], s.highestOrdinal = next, max(s.highestOrdinal, next)
	return next
}

// share lets a subscription's events have one Route for as long as theirs agree.
func (s *sender) share(route event.Route) *event.Route {
	if s.route == nil || !s.route.Equal(&route) || s.route.Need != route.Need {
		s.route = new(route)
	}
	return s.route
}

func (n *Node) bindingOf(s *subscription, j *judgement) *binding {
	if s.sender == nil {
		s.sender = n.newSender(s)
	}
	if first := j.publisher.bindings; len(first) > 0 && first[0].subscription == s {
		return first[0]
	}
	series := j.Series()
	if b := s.sender.bindings[series]; b != nil {
		return b
	}
	for _, other := range s.sender.bindings {
		if n.bindings < maxBindings {
			break
		}
		n.unbind(other)
	}
	b := &binding{subscription: s, publisher: j.publisher, series: series, standing: newStanding()}
	s.sender.bindings[series] = b
	j.publisher.bindings = append(j.publisher.bindings, b)
	n.bindings++
	return b
}

func (n *Node) unbind(b *binding) {
	n.dropSpare(b)
	for p := n.ungate(b); p != nil; p = n.ungate(b) {
		n.account(p)
	}
	n.timers.Stop(&b.retell)
	b.leaveLine()
	delete(b.subscription.sender.bindings, b.series)
	b.publisher.bindings = slices.DeleteFunc(b.publisher.bindings, func(other *binding) bool { return other == b })
	n.bindings--
}

func (n *Node) closeSender(s *sender) {
	for _, b := range s.bindings {
		n.unbind(b)
	}
	n.timers.Stop(&s.opens)
}

// gate reports whether an event may go now. If not, it waits for its turn in
// place of the publisher's previous one.
func (n *Node) gate(b *binding, p *parcel) bool {
	s := b.subscription.sender
	if s.gate == nil {
		return true
	}
	p.withhold(drop.Thinned, s.thinned.Reason)
	p.holders = append(p.holders, b)
	if displaced, ok := s.gate.Put(n.now, b.series, held{p, b}, len(p.Body)); ok {
		b.object(n.now, s.thinned)
		if displaced.letGo(b); displaced.parcel != p {
			n.account(displaced.parcel)
		}
	}
	due := s.gate.Due() <= n.now && s.gate.Next().parcel == p
	if due {
		s.gate.Pass(n.now).letGo(b)
	}
	n.timers.By(&s.opens, s.gate.Due())
	return due
}

// ungate takes a binding's oldest event out of its gate, if it has one there.
func (n *Node) ungate(b *binding) *parcel {
	gate := b.subscription.sender.gate
	if gate == nil {
		return nil
	}
	h, ok := gate.Take(n.now, b.series)
	if ok {
		h.letGo(b)
	}
	return h.parcel
}

func (n *Node) openGate(s *subscription) {
	n.refresh()
	gate := s.sender.gate
	for gate.Due() <= n.now {
		h := gate.Pass(n.now)
		h.letGo(h.by)
		n.sendLate(h.by, h.parcel)
	}
	n.timers.By(&s.sender.opens, gate.Due())
}

// sendLate sends an event that has waited, by the path that there is now.
func (n *Node) sendLate(b *binding, p *parcel) {
	s := b.subscription
	if s.owner.route == nil {
		p.counted = true
		n.noRoute(p.Event, "", s.owner.name())
		return
	}
	b.way = n.wayTo(s.owner, pathNeed(s.need, p.Need()))
	if strict := (event.Need{Latency: s.need.MaxLatency, BytesPerSecond: s.need.MinBandwidth}); !keeps(b.way.measure, strict) {
		n.account(p)
		return
	}
	if p.counted {
		n.tally.Resent++
	}
	n.dispatch(p.Event, n.address(nil, p, s.owner, nil, []*binding{b}))
}

func (n *Node) dropSpare(b *binding) {
	if p := b.spare; p != nil {
		b.spare = nil
		p.letGo(b)
		n.account(p)
	}
}

// receiveLease mutes or unmutes a publisher. One that is unmuted sends its
// latest event at once, so that a failover does not wait for the next.
func (n *Node) receiveLease(from string, l *wire.Lease) {
	m := n.members[from]
	if m == nil {
		return
	}
	s := m.subscriptions[l.GetBinding().GetSubscription()]
	if s == nil || s.sender == nil {
		return
	}
	like := event.Event{Profile: event.Profile{Instance: n.self.life.Instance}, Publisher: l.GetBinding().GetPublisher(), Subject: l.GetBinding().GetSubject()}
	b := s.sender.bindings[like.Series()]
	if b == nil {
		return
	}
	b.mutedUntil = n.now + wire.Duration(l.MuteUs)
	if p := b.spare; p != nil && l.MuteUs == 0 && n.now-p.Taken < b.publisher.patience()/2 {
		n.refresh()
		b.spare = nil
		if p.letGo(b); n.gate(b, p) {
			n.sendLate(b, p)
		}
		n.account(p)
	}
}
