package qos

import (
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/group"
)

// The four rules decide, in this order, whether a publisher's events go to a
// subscription. The first two run at the publisher's node, for each event. The
// other two run at the subscriber's, among the publishers that are left, if it
// wants only the best of them.

// RuleGD (Rule_gd) is guaranteed delivery: every matching subscription is
// notified, and whatever prevents that is reported.
func RuleGD(offer Offer, path Path) Verdict {
	switch {
	case !path.Exists:
		return reject(GD, "route", "no route leads from the publisher's node to the subscriber's")
	case path.LeavesGroup:
		return reject(GD, "confidentiality", "its events are kept within group %s, and the subscriber's node is not in it", offer.Confidentiality)
	case offer.Validity > 0 && offer.Validity < path.Delay:
		return reject(GD, "validity", "its events are valid for %v, but the path takes %v", brief(offer.Validity), brief(path.Delay))
	}
	return Verdict{}
}

// RulePS (Rule_ps) is publish and subscribe: the offer, over this path, meets
// the requirement, and the event passes the filter.
func RulePS(offer Offer, need Requirement, path Path, event Facts) Verdict {
	switch {
	case offer.Delivery < need.Delivery:
		return reject(PS, "delivery", "it offers delivery %v, but %v is required", offer.Delivery, need.Delivery)
	case need.Confidential != "" && offer.Confidentiality == "":
		return reject(PS, "confidential", "its events are not confidential, but they are required to be kept within group %s", need.Confidential)
	case need.Confidential != "" && !group.Within(offer.Confidentiality, need.Confidential):
		return reject(PS, "confidential", "its events are kept within group %s, but group %s is required", offer.Confidentiality, need.Confidential)
	case need.Period > 0 && offer.Period == 0:
		return reject(PS, "period", "it promises no period, but %v is required; give the publisher or its topic a period", need.Period)
	case need.Period > 0 && offer.Period > need.Period:
		return reject(PS, "period", "it offers a period of %v, but %v is required", offer.Period, need.Period)
	case !offer.Quality.reaches(need.MinQuality):
		return reject(PS, "min-quality", "its quality is %v, but min-quality is %v", offer.Quality, need.MinQuality)
	case path.Bandwidth < need.MinBandwidth:
		return reject(PS, "min-bandwidth", "the path's bandwidth is %s, but min-bandwidth is %s", rate(path.Bandwidth), rate(need.MinBandwidth))
	case need.MaxLatency > 0 && path.Delay > need.MaxLatency && need.MinBandwidth > 0:
		return reject(PS, "max-latency", "the path's latency is %v, but max-latency is %v, and no faster path has the min-bandwidth of %s",
			brief(path.Delay), need.MaxLatency, rate(need.MinBandwidth))
	case need.MaxLatency > 0 && path.Delay > need.MaxLatency:
		return reject(PS, "max-latency", "the path's latency is %v, but max-latency is %v", brief(path.Delay), need.MaxLatency)
	case need.MaxAge > 0 && event.Age+path.Delay > need.MaxAge:
		return reject(PS, "max-age", "its events are %v old on arrival, but max-age is %v", brief(event.Age+path.Delay), need.MaxAge)
	case event.FilterFault != nil:
		return reject(PS, "filter-fault", "the filter fails on its data: %v", event.FilterFault)
	case event.FilteredOut:
		return reject(PS, "where", "its events do not pass the filter %.200s", need.Where)
	}
	return Verdict{}
}

// RuleApp (Rule_app) is the application's: of two publishers, the better
// information quality wins. It returns the verdict on the first, which stands
// by if it is worse by more than the margin.
func RuleApp(publisher, rival Candidate, margin float64) Verdict {
	if publisher.Quality < rival.Quality-margin {
		return standby(App, "quality", "its quality is %.3g, and that of %s is %.3g", publisher.Quality, rival.Name, rival.Quality)
	}
	return Verdict{}
}

// RuleNet (Rule_net) is the network's: of two publishers that RuleApp leaves
// tied, the cheaper path wins, and at the same cost the nearer. It returns the
// verdict on the first, which stands by if it is farther by more than the margin.
func RuleNet(publisher, rival Candidate, margin time.Duration) Verdict {
	switch own, other := publisher.Path, rival.Path; {
	case own.Cost > other.Cost:
		return standby(Net, "cost", "its path costs %d, and that of %s costs %d", own.Cost, rival.Name, other.Cost)
	case own.Cost == other.Cost && own.distance() > other.distance()+margin:
		return standby(Net, "distance", "its path takes %v over %d links, and that of %s %v over %d",
			brief(own.Delay), own.Links, rival.Name, brief(other.Delay), other.Links)
	}
	return Verdict{}
}

func reject(rule Rule, cause, format string, values ...any) Verdict {
	return Verdict{State: Rejected, Rule: rule, Cause: cause, Reason: fmt.Sprintf(format, values...)}
}

func standby(rule Rule, cause, format string, values ...any) Verdict {
	return Verdict{State: Standby, Rule: rule, Cause: cause, Reason: fmt.Sprintf(format, values...)}
}
