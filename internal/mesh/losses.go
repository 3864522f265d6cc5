package mesh

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/attrs"
	"github.com/weir-mesh/weir/internal/drop"
	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

type dropKey struct {
	subscription, series uint64
	why                  drop.Reason
}

// reportLoss is Rule_gd for what befalls one event: the subscriptions that it was for hear of it.
func (n *Node) reportLoss(c event.Copy, why drop.Reason, reason func() string) {
	for _, t := range c.Targets {
		to := n.name()
		if len(t.Path) > 0 {
			to = t.Path[len(t.Path)-1]
		}
		for _, id := range slices.Concat(t.Subscriptions, t.Ordered) {
			if id == edges { // an edge mends its own gaps
				continue
			}
			key := dropKey{id, c.Series(), why}
			if at, ok := n.dropsTold[key]; ok && n.now-at < dropsEvery || !n.dropReports.spend(n.now, dropReportCost, dropReportBurst) {
				continue
			}
			n.dropsTold[key] = n.now
			n.post(&wire.Routed{To: to, Path: t.Path, Kind: &wire.Routed_Report{Report: &wire.Report{
				Binding: &wire.Binding{Subscription: id, Publisher: c.Publisher, Subject: c.Subject}, Source: n.sourceOf(c.Event, attrs.Of(c.Event).Source),
				Rule: string(qos.GD), Cause: why.String(), Reason: reason(),
				DroppedOn: append(slices.Clip(c.Via), n.name()), Path: t.Path,
			}}})
		}
	}
}

func (n *Node) dropReason(c event.Copy, link string, why drop.Reason) string {
	where := "at node " + n.name()
	if link != "" {
		where += ", waiting for the link to " + link
	}
	switch {
	case why == drop.Expired:
		return fmt.Sprintf("events expire %s; their validity is %v", where, c.Validity.Round(time.Millisecond))
	case why == drop.Confidential:
		return fmt.Sprintf("events that are kept within group %s are dropped %s: they cannot be passed on sealed, or opened; `weir trace` says why", c.Group, where)
	case why == drop.Shed && c.Excess:
		return fmt.Sprintf("events are shed %s: the link is busy, and the publisher is over its bandwidth", where)
	case why == drop.Shed:
		return fmt.Sprintf("events of priority %d are shed %s: the queue is full", c.Priority, where)
	}
	return fmt.Sprintf("events are dropped as %v %s", why, where)
}
