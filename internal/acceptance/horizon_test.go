package acceptance

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weir-mesh/weir/broker"
	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/lab"
	"github.com/weir-mesh/weir/internal/netem"
	"github.com/weir-mesh/weir/internal/testmesh"
	"github.com/weir-mesh/weir/internal/testmesh/horizon"
	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/qos"
)

// TestBeyondTheHorizon is not parallel, as one of its tests sets the environment.
func TestBeyondTheHorizon(t *testing.T) {
	horizon.Zero(t,
		TestMaxLatencyTakesTheFastSide,
		TestMinBandwidthTakesTheWideSide,
		TestSubscribersOnDifferentPathsEachGetEveryEventOnce,
		TestWhatNoPathKeepsIsRejectedUntilOneCan,
		TestThinPathIsRejectedUntilItWidens,
		TestSlowPathRejectsWarnsOrExpires,
		TestEventThatQueuedPastMaxLatencyIsDropped,
		TestCostlyLinkIsUsedOnlyWhenNothingElseWillDo,
		TestTwoPathsSurviveTheLossOfEither,
		TestBestSourceWinsAndTheOthersAreMuted,
		TestStandbyTakesOverAndGivesWayAgain,
		TestTwoSourcesOfThree,
		TestCheaperSourceBeatsTheNearer,
		TestEachSubjectHasItsOwnBestSource,
		TestNoPublisherAndNoRouteAreExplained,
		TestAnyNodeSaysWhy,
		TestRequirementOutlivesAReconnect,
		TestEndedSubscriptionStopsItsTraffic,
		TestAnOutsiderCarriesWhatItCannotRead,
		TestALongerPathInsideTheGroupIsPreferred,
		TestOrderByTimeMergesPublishers,
		TestOrderBySourceHoldsBackAnEventThatOvertook,
		TestPriorityRanksTheSubscriptionsOfANode,
		TestFilterKeepsUnwantedBytesOffTheLink,
		TestSubscribersOfOneNodeShareOneCopy,
		TestNodesGetOnlyWhatTheirOwnSubscribersWant,
		TestFilterThatFailsOnTheDataIsExplained,
	)
}

// startChain starts a line of nodes that map only their neighbours.
func startChain(t *testing.T, names ...string) mesh {
	t.Helper()
	var links []topology.Link
	for i, name := range names[1:] {
		links = append(links, link(names[i], name, 2*time.Millisecond))
	}
	return start(t, lab.Options{Configure: func(c *broker.Config) { c.Horizon = new(0) }}, links...)
}

func TestAFarNodeTracesARelaysDrop(t *testing.T) {
	m := startChain(t, "field", "mast", "relay", "control", "office", "home")
	sub := m.subscribe("control", "frames", "x", qos.Requirement{})
	m.sensor("field", "/camera", "x", nil).sendValues(0)
	sub.expect("0")

	// The burst takes eight seconds to leave the relay, and is valid for three.
	m.Link("relay", "control").SetShape(netem.Shape{Delay: 2 * time.Millisecond, BitsPerSecond: 256e3})
	m.sensor("field", "/camera", "x", offer{"validity": "3s"}).send(ramp(1, 251, 1024)...)
	testmesh.Eventually(t, "a drop at the relay", func() bool { return m.status("relay").Dropped["expired"] > 0 })

	if path := lab.PathTo(m.status("home"), "relay"); path != nil {
		t.Fatalf("home has the route %v, want the relay beyond its horizon", path)
	}
	var reply api.TraceReply
	testmesh.Eventually(t, "a trace that every node answers", func() bool {
		var err error
		reply, err = api.Call[api.TraceReply](testmesh.Context(t), m.Conn("home"), api.SubjectTrace, api.TraceRequest{Subject: "x"})
		must(t, err)
		return len(reply.Unanswered) == 0
	})
	if !slices.ContainsFunc(reply.Events, func(e api.TracedEvent) bool {
		return e.Outcome == api.OutcomeDropped && e.Reason == "expired" && e.Hops[len(e.Hops)-1].Node == "relay"
	}) {
		t.Errorf("the relay's drop is not among %+v", reply.Events)
	}
}

func TestAFirstRequestToAFarNodeIsAnswered(t *testing.T) {
	m, ctx := startChain(t, "field", "mast", "relay", "gate", "control"), testmesh.Context(t)
	for _, delivery := range guarantees {
		subject := "ask." + delivery.String()
		responder := m.subscribe("control", delivery.String(), subject, qos.Requirement{Delivery: delivery})
		responded := make(chan error, 1)
		go func() {
			request, err := responder.Next(ctx)
			if err == nil {
				err = request.Respond(ctx, sensor{source: "/responder"}.event("reply", []byte("2")))
			}
			responded <- err
		}()
		// Each asks from a node of its own, so that each is the first.
		asker := m.sensor(m.Names()[delivery-qos.AtMostOnce], "/asker", subject, offer{"delivery": delivery.String()})
		reply, err := asker.client.Request(ctx, subject, asker.event("request", []byte("1")))
		if must(t, errors.Join(err, <-responded)); string(reply.Event.Data()) != "2" {
			t.Errorf("%v: got the reply %v", delivery, reply.Event)
		}
	}
}

func TestAProbeSetAtOneEndQuietensBoth(t *testing.T) {
	// By default each end probes twice in this time.
	const silence = 11 * time.Second
	m := start(t, lab.Options{Configure: func(c *broker.Config) {
		if c.Name == "metered" {
			c.Probe = 10 * time.Minute
		}
	}}, link("dialled", "metered", time.Millisecond), link("metered", "dialling", time.Millisecond))
	var carried int64
	since := time.Now()
	testmesh.Eventually(t, fmt.Sprint("the links to be silent for ", silence), func() bool {
		var now int64
		for _, peer := range []string{"dialled", "dialling"} {
			now += m.Carried("metered", peer) + m.Carried(peer, "metered")
		}
		if now != carried {
			carried, since = now, time.Now()
		}
		return time.Since(since) > silence
	})
	for _, node := range m.Names() {
		if links := m.status(node).Links; slices.ContainsFunc(links, func(l api.Link) bool { return !l.Up }) {
			t.Errorf("%s has the links %+v, want them up", node, links)
		}
	}
}
