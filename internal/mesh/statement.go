package mesh

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// An event counts as backlog for another node once it has waited for settleIn.
	settleIn = time.Second
	// A statement may be lost on the way, so it is sent so many times more, after repeatAfter each.
	statementRepeats = 2
	repeatAfter      = 10 * time.Second
)

// The kinds of loss.
const (
	lostExpired = iota
	lostSuperseded
	lostEvicted
	lostDamaged
	lostAbandoned
	lostDoubtful
	lostRejected
	kindsOfLoss
)

// lossCounts is wire.Losses in a form that can be compared.
type lossCounts struct {
	counts [kindsOfLoss]uint64
	lapses uint64
}

var lossNames = [kindsOfLoss]string{
	drop.Expired.String(), drop.Superseded.String(), drop.Evicted.String(), drop.Damaged.String(), drop.Abandoned.String(), "damaged_at_most", drop.Rejected.String(),
}

func countsOf(l *wire.Losses) lossCounts {
	return lossCounts{[...]uint64{l.GetExpired(), l.GetSuperseded(), l.GetEvicted(), l.GetDamaged(), l.GetAbandoned(), l.GetDoubtful(), l.GetRejected()}, l.GetLapses()}
}

func (l lossCounts) addTo(byName map[string]uint64) {
	for kind, count := range l.counts {
		if count > 0 {
			byName[lossNames[kind]] += count
		}
	}
}

// stated is what a creditor's node has been told.
type stated struct {
	waiting uint64
	held    string
	losses  lossCounts
	at      time.Duration
	repeats int
	// untold is set while news waits for a route.
	untold bool
}

// whyHeld includes what the creditor's node has said.
func (c *creditor) whyHeld() string {
	for _, f := range c.flows {
		if f != nil && f.Refusal() != "" && c.open() && c.queue.Len() > 0 {
			return fmt.Sprintf("node %s takes no more for now: %s", c.node, f.Refusal())
		}
	}
	return cmp.Or(c.held, c.barred)
}

// state tells a creditor's node of its backlog and its losses, if there is news.
// A flow that keeps up causes none.
func (n *Node) state(c *creditor) {
	if c.unreachable || !c.subscription().Private {
		return
	}
	losses, old := c.queue.Losses(), c.stated
	news := stated{held: c.whyHeld(), losses: countsOf(losses), at: n.now, repeats: statementRepeats}
	if c.queue.Len() > 0 && (old.at == longAgo || n.now-c.queue.Oldest() > settleIn) {
		news.waiting = c.queue.Len()
	}
	if news.waiting == old.waiting && news.held == old.held && news.losses == old.losses {
		if old.repeats == 0 || n.now-old.at < repeatAfter || !c.everStated {
			c.stated.untold = false
			return
		}
		news.repeats = old.repeats - 1
	}
	if c.stated.untold = c.unrouted; c.unrouted {
		return
	}
	c.stated, c.everStated = news, true
	n.post(&wire.Routed{To: c.node, Kind: &wire.Routed_Statement{Statement: &wire.Statement{
		Subscription: c.subscription().Id, Queue: c.queue.ID(), Waiting: news.waiting, Held: news.held, Losses: proto.CloneOf(losses),
	}}})
}

// upstream is what a publishers' node last said of a subscription of ours.
type upstream struct {
	*wire.Statement
	advised     lossCounts
	advisedHeld bool
}

func (u *upstream) holds() bool { return u != nil && u.Held != "" }

func (u *upstream) verdict(node string) qos.Verdict {
	waiting := "its events"
	if u.Waiting > 0 {
		waiting = events(u.Waiting)
	}
	return qos.Verdict{State: qos.Rejected, Rule: qos.PS, Cause: "held", Reason: fmt.Sprintf("node %s keeps %s waiting: %.400s", node, waiting, u.Held)}
}

func (n *Node) receiveStatement(from string, s *wire.Statement) {
	r := n.own.receivers[s.Subscription]
	if r == nil || n.members[from] == nil || s.SizeVT() > maxReportBytes {
		return
	}
	u := r.upstream[from]
	if u == nil || u.Queue != s.Queue {
		if u = new(upstream); r.upstream == nil {
			r.upstream = map[string]*upstream{}
		}
		r.upstream[from] = u
	}
	u.Statement = s
	if r.need.MinBandwidth > 0 { // it is worth measuring the links again
		if starved := r.starving > 0 || slices.ContainsFunc(slices.Collect(maps.Values(r.upstream)), (*upstream).holds); starved != r.Starved {
			r.Starved = starved
			n.markChanged(r.Id)
		}
	}
	n.adviseLosses(r)
}

// doubtStatements follows a node's restart. It will say again what waits, but not that nothing does.
func (n *Node) doubtStatements(node string) {
	for _, r := range n.own.receivers {
		if u := r.upstream[node]; u != nil {
			u.Waiting, u.Held = 0, ""
		}
	}
}

// adviseLosses tells a subscriber of the gaps that it has not heard of.
func (n *Node) adviseLosses(r *receiver) {
	if r.advise == nil {
		return
	}
	advise := func(node string, losses *wire.Losses, advised *lossCounts) {
		if counts := countsOf(losses); counts != *advised && r.advice.spend(n.now, lossAdviceCost, adviceBurst) {
			for _, v := range lossVerdicts(node, losses, *advised) {
				r.advise(n.nodeVerdict(r, node, v))
			}
			*advised = counts
		}
	}
	if d := r.durable; d != nil {
		advise(n.name(), d.queue.Losses(), &d.advised)
	}
	for _, node := range slices.Sorted(maps.Keys(r.upstream)) {
		u := r.upstream[node]
		if advise(node, u.Losses, &u.advised); u.holds() && !u.advisedHeld {
			r.advise(n.nodeVerdict(r, node, u.verdict(node)))
		}
		u.advisedHeld = u.holds()
	}
}

// lossAdviceCost keeps a steady trickle of losses to a line a second.
const lossAdviceCost = time.Second

// lossVerdicts words the losses at a node since some were told. To be superseded is no loss.
func lossVerdicts(node string, losses *wire.Losses, told lossCounts) (verdicts []qos.Verdict) {
	add := func(cause drop.Reason, format string, values ...any) {
		verdicts = append(verdicts, qos.Verdict{Rule: qos.GD, Cause: cause.String(), Reason: fmt.Sprintf(format, values...)})
	}
	all := countsOf(losses)
	since := func(kind int) uint64 { return all.counts[kind] - min(told.counts[kind], all.counts[kind]) }
	if count := since(lostExpired); count > 0 {
		add(drop.Expired, "%s expired while waiting at node %s", events(count), node)
	}
	if count := since(lostEvicted); count > 0 {
		add(drop.Evicted, "the full store of node %s dropped %s, as the topic allows", node, events(count))
	}
	if count := since(lostDamaged); count > 0 {
		add(drop.Damaged, "%s lost to damage in the store of node %s; the latest: %.400s", events(count), node, losses.Damage)
	}
	if count := since(lostDoubtful); count > 0 {
		add(drop.Damaged, "up to %s lost to damage in the store of node %s; the latest: %.400s", events(count), node, losses.Damage)
	}
	if count := since(lostRejected); count > 0 {
		verdicts = append(verdicts, qos.Verdict{Rule: qos.PS, Cause: drop.Rejected.String(),
			Reason: fmt.Sprintf("%s rejected while the subscription had no client; the latest: %.400s", events(count), losses.Rejection)})
	}
	if all.lapses > told.lapses {
		add(drop.Abandoned, "node %s gave the subscription up while it was out of reach: it dropped %s, and kept no more until it returned", node, events(since(lostAbandoned)))
	}
	return verdicts
}

// nodeVerdict is on all the publishers of a node.
func (n *Node) nodeVerdict(r *receiver, node string, v qos.Verdict) api.Verdict {
	out := api.Verdict{Subject: r.Subject, Node: node, State: v.State.String(), Rule: string(v.Rule), Cause: v.Cause, Reason: v.Reason, Path: []string{}}
	if route := n.routeTo(node); route != nil && !route.degraded() {
		out.Path = append([]string{n.name()}, route.path...)
		slices.Reverse(out.Path)
	}
	return out
}
