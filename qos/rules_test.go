package qos_test

import (
	"errors"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/qos"
)

const ms = time.Millisecond

var path = qos.Path{Exists: true, Links: 2, Delay: 40 * ms, Bandwidth: 125_000}

// verdict is no objection if there is no cause.
func verdict(state qos.State, rule qos.Rule, cause, reason string) qos.Verdict {
	if cause == "" {
		return qos.Verdict{}
	}
	return qos.Verdict{State: state, Rule: rule, Cause: cause, Reason: reason}
}

func TestRuleGD(t *testing.T) {
	for _, c := range []struct {
		validity      time.Duration
		path          qos.Path
		cause, reason string
	}{
		{path: path},
		{validity: 40 * ms, path: path},
		{39 * ms, path, "validity", "its events are valid for 39ms, but the path takes 40ms"},
		{ms, qos.Path{Exists: true, Delay: 12_345_678}, "validity", "its events are valid for 1ms, but the path takes 12.3ms"},
		{0, qos.Path{}, "route", "no route leads from the publisher's node to the subscriber's"},
	} {
		if got, want := qos.RuleGD(qos.Offer{Validity: c.validity}, c.path), verdict(qos.Rejected, qos.GD, c.cause, c.reason); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestRuleGDKeepsEventsWithinTheirGroup(t *testing.T) {
	offer, outward := qos.Offer{Confidentiality: "plant"}, path
	outward.LeavesGroup = true
	want := verdict(qos.Rejected, qos.GD, "confidentiality", "its events are kept within group plant, and the subscriber's node is not in it")
	if got := qos.RuleGD(offer, outward); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := qos.RuleGD(offer, path); got != (qos.Verdict{}) {
		t.Errorf("within the group: got %+v", got)
	}
}

func TestRulePS(t *testing.T) {
	for name, c := range map[string]struct {
		offer         qos.Offer
		need          qos.Requirement
		event         qos.Facts
		cause, reason string
	}{
		"nothing required": {},
		"each bound just met": {
			offer: qos.Offer{Delivery: qos.AtLeastOnce, Period: time.Second, Quality: qos.OverallQuality(0.8)},
			need: qos.Requirement{
				Delivery: qos.AtLeastOnce, Period: time.Second, MinQuality: qos.OverallQuality(0.8),
				MinBandwidth: 125_000, MaxLatency: 40 * ms, MaxAge: 100 * ms,
			},
			event: qos.Facts{Age: 60 * ms},
		},
		"a warning rejects nothing": {need: qos.Requirement{WarnLatency: ms}},
		"weak delivery": {
			need:  qos.Requirement{Delivery: qos.ExactlyOnce},
			cause: "delivery", reason: "it offers delivery at-most-once, but exactly-once is required",
		},
		"the same group":                    {offer: qos.Offer{Confidentiality: "plant"}, need: qos.Requirement{Confidential: "plant"}},
		"a group inside":                    {offer: qos.Offer{Confidentiality: "plant/north"}, need: qos.Requirement{Confidential: "plant"}},
		"confidential, though not required": {offer: qos.Offer{Confidentiality: "plant"}},
		"open, which comes before the filter": {
			need: qos.Requirement{Confidential: "plant"}, event: qos.Facts{FilteredOut: true},
			cause: "confidential", reason: "its events are not confidential, but they are required to be kept within group plant",
		},
		"a wider group": {
			offer: qos.Offer{Confidentiality: "plant"}, need: qos.Requirement{Confidential: "plant/north"},
			cause: "confidential", reason: "its events are kept within group plant, but group plant/north is required",
		},
		"a group that only starts alike": {
			offer: qos.Offer{Confidentiality: "plantation"}, need: qos.Requirement{Confidential: "plant"},
			cause: "confidential", reason: "its events are kept within group plantation, but group plant is required",
		},
		"sporadic": {
			need:  qos.Requirement{Period: time.Second},
			cause: "period", reason: "it promises no period, but 1s is required; give the publisher or its topic a period",
		},
		"rare": {
			offer: qos.Offer{Period: 2 * time.Second}, need: qos.Requirement{Period: time.Second},
			cause: "period", reason: "it offers a period of 2s, but 1s is required",
		},
		"poor": {
			offer: qos.Offer{Quality: qos.OverallQuality(0.7)}, need: qos.Requirement{MinQuality: qos.OverallQuality(0.8)},
			cause: "min-quality", reason: "its quality is 0.7, but min-quality is 0.8",
		},
		"thin": {
			need:  qos.Requirement{MinBandwidth: 1_250_000},
			cause: "min-bandwidth", reason: "the path's bandwidth is 1 Mbit/s, but min-bandwidth is 10 Mbit/s",
		},
		"slow, which comes before the filter": {
			need: qos.Requirement{MaxLatency: 25 * ms}, event: qos.Facts{FilteredOut: true},
			cause: "max-latency", reason: "the path's latency is 40ms, but max-latency is 25ms",
		},
		"old once it has arrived": {
			need: qos.Requirement{MaxAge: 100 * ms}, event: qos.Facts{Age: 61 * ms},
			cause: "max-age", reason: "its events are 101ms old on arrival, but max-age is 100ms",
		},
		"filter fails": {
			event: qos.Facts{FilteredOut: true, FilterFault: errors.New("value is null, not a number")},
			cause: "filter-fault", reason: "the filter fails on its data: value is null, not a number",
		},
		"filtered out": {
			need: qos.Requirement{Where: "value % 2 > 0"}, event: qos.Facts{FilteredOut: true},
			cause: "where", reason: "its events do not pass the filter value % 2 > 0",
		},
	} {
		if got, want := qos.RulePS(c.offer, c.need, path, c.event), verdict(qos.Rejected, qos.PS, c.cause, c.reason); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestRuleApp(t *testing.T) {
	rival := qos.Candidate{Name: "gauge-2", Quality: 0.75}
	for _, c := range []struct {
		quality, margin float64
		cause, reason   string
	}{
		{quality: 1},
		{quality: 0.75},
		{quality: 0.5, margin: 0.25},
		{0.5, 0.2, "quality", "its quality is 0.5, and that of gauge-2 is 0.75"},
		{2.0 / 3, 0, "quality", "its quality is 0.667, and that of gauge-2 is 0.75"},
	} {
		if got, want := qos.RuleApp(qos.Candidate{Quality: c.quality}, rival, c.margin), verdict(qos.Standby, qos.App, c.cause, c.reason); got != want {
			t.Errorf("%+v: got %+v, want %+v", c, got, want)
		}
	}
}

func TestRuleNet(t *testing.T) {
	rival := qos.Candidate{Name: "gauge-2", Path: qos.Path{Links: 2, Delay: 40 * ms, Cost: 5}}
	for _, c := range []struct {
		path          qos.Path
		margin        time.Duration
		cause, reason string
	}{
		{path: rival.Path},
		{path: qos.Path{Links: 9, Delay: time.Second, Cost: 4}},
		{path: qos.Path{Links: 2, Delay: 45 * ms, Cost: 5}, margin: 5 * ms},
		{qos.Path{Links: 1, Cost: 6}, time.Hour, "cost", "its path costs 6, and that of gauge-2 costs 5"},
		{qos.Path{Links: 2, Delay: 46 * ms, Cost: 5}, 5 * ms, "distance", "its path takes 46ms over 2 links, and that of gauge-2 40ms over 2"},
		{qos.Path{Links: 3, Delay: 40 * ms, Cost: 5}, 0, "distance", "its path takes 40ms over 3 links, and that of gauge-2 40ms over 2"},
	} {
		if got, want := qos.RuleNet(qos.Candidate{Path: c.path}, rival, c.margin), verdict(qos.Standby, qos.Net, c.cause, c.reason); got != want {
			t.Errorf("%+v: got %+v, want %+v", c.path, got, want)
		}
	}
}

func TestNoRuleMutesBothOfTwoPublishers(t *testing.T) {
	candidates := rapid.Custom(func(t *rapid.T) qos.Candidate {
		return qos.Candidate{Quality: rapid.Float64Range(0, 1).Draw(t, "quality"), Path: qos.Path{
			Links: rapid.IntRange(0, 5).Draw(t, "links"), Cost: rapid.Int64Range(0, 2).Draw(t, "cost"),
			Delay: time.Duration(rapid.IntRange(0, 20).Draw(t, "delay")) * ms,
		}}
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := candidates.Draw(t, "a"), candidates.Draw(t, "b")
		if qos.RuleApp(a, b, 0).State == qos.Standby && qos.RuleApp(b, a, 0).State == qos.Standby ||
			qos.RuleNet(a, b, 0).State == qos.Standby && qos.RuleNet(b, a, 0).State == qos.Standby {
			t.Fatal("each stands by for the other")
		}
	})
}
