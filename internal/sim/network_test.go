package sim_test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/mesh"
	"github.com/weir-mesh/weir/internal/sim"
)

// square has a short way from a to c by b, and a long one by d.
const square = "a,b,delay_ms\na,b,1.000001\nb,c,2\na,d,10\nd,c,10\n"

func deliveries(t *testing.T, csv, text string) (got []sim.Delivery, o sim.Outcome) {
	t.Helper()
	_, o = play(t, table(t, csv), sim.Options{Seed: 1, Delivered: func(d sim.Delivery) { got = append(got, d) }}, text)
	return got, o
}

func pathsOf(s sim.Subscription) string {
	var paths []string
	for _, p := range s.Paths {
		paths = append(paths, strings.Join(p.Nodes, ""))
	}
	return strings.Join(paths, " ")
}

func TestSameSeedGivesSameReport(t *testing.T) {
	t.Parallel()
	layout := generated(t, "geo", 20, 1)
	plan := sim.Plan{Subscribers: 5, Idle: 10 * time.Second, Script: scriptOf(t, layout, `
		0s subscribe n9 a.> --name kept --delivery exactly-once
		0s subscribe n15 a.* --max-latency 1s
		1s publish n2 a.b --count 100 --rate 10 --size 3KiB --delivery at-least-once --paths 2
		1s loss 2%
		3s crash 20%
		6s partition 30%
		9s restart
		9s heal
		9s leave 10%`)}
	run := func(seed uint64) sim.Report {
		r, err := sim.New(layout, sim.Options{Seed: seed, Horizon: 4, Stores: true}).Run(t.Context(), plan)
		check(t, errors.Join(err, r.Err()))
		return r
	}
	first := run(7)
	if again := run(7); !reflect.DeepEqual(first, again) {
		t.Errorf("seed 7 gave\n%+v\nand then\n%+v", first, again)
	}
	if reflect.DeepEqual(first.Nodes, run(8).Nodes) {
		t.Error("seeds 7 and 8 gave the same nodes")
	}
}

func TestEventTakesExactlyItsPathsDelay(t *testing.T) {
	got, _ := deliveries(t, square, "0s subscribe c x.> --name s\n1s publish a x.y hello --source pump --count 2")
	want := sim.Delivery{Node: "c", Name: "s", Source: "pump", Subject: "x.y", Number: 2, Data: "hello", Latency: 3_000_001, Path: []string{"a", "b", "c"}}
	if len(got) != 2 || !reflect.DeepEqual(got[1], want) {
		t.Errorf("got %+v, want two, ending with %+v", got, want)
	}
}

func TestLinkHasItsRate(t *testing.T) {
	// The padding has six bits of noise in a byte, so 100 kB take 6 to 8 s at 100 kbit/s.
	got, _ := deliveries(t, "a,b,delay_ms,mbit\na,b,5,0.1\n", "0s subscribe b x\n1s publish a x --size 100kB")
	if len(got) != 1 || len(got[0].Data) != 100_000 || got[0].Latency < 6*time.Second || got[0].Latency > 12*time.Second {
		t.Errorf("got %.20v, want 100 kB after 6 to 12 s", got)
	}
}

func TestEventsAvoidACostlyLink(t *testing.T) {
	_, o := deliveries(t, "a,b,delay_ms,cost\na,b,1,5\na,c,9,\nc,b,9,\n", "0s subscribe b x\n1s publish a x")
	if got := pathsOf(o.Subscriptions[0]); got != "acb" {
		t.Errorf("the path is %s, want acb", got)
	}
}

func TestFlowFollowsFaults(t *testing.T) {
	for faults, want := range map[string]string{
		"5s cut a b":                      "abc adc",
		"5s cut b c closed":               "abc adc",
		"5s crash b":                      "abc adc",
		"5s leave b":                      "abc adc",
		"5s partition b":                  "abc adc",
		"5s delay a b 90ms":               "abc adc",
		"0s cut a b closed\n5s heal":      "adc abc",
		"0s crash b\n10s restart":         "adc abc",
		"5s join e a 100us c 100us":       "abc aec",
		"0s cut a b\n0s heal a b":         "abc",
		"5s cut a d\n6s crash d\n7s heal": "abc",
	} {
		t.Run(faults, func(t *testing.T) {
			t.Parallel()
			layout := table(t, square)
			_, o := play(t, layout, sim.Options{Seed: 1, Horizon: 64}, "0s subscribe c x\n3s publish a x --count 300 --rate 5\n"+faults)
			if s := o.Subscriptions[0]; pathsOf(s) != want || s.Published != 300 || s.Missing > 10 || s.Received+s.Missing != 300 || s.Doubled > 0 {
				t.Errorf("got %+v, want nearly all of 300 events by %s", s, want)
			}
		})
	}
}

func TestLossDelaysEventsAndDropsNone(t *testing.T) {
	got, o := deliveries(t, "a,b,delay_ms\na,b,10\n", "0s subscribe b x\n1s loss 10%\n1s publish a x --count 200 --rate 2")
	inOrder := slices.IsSortedFunc(got, func(a, b sim.Delivery) int { return a.Number - b.Number })
	if s := o.Subscriptions[0]; s.Received != 200 || !inOrder || s.MaxLatencyMS < 230 || s.MeanLatencyMS > 100 {
		t.Errorf("got %+v, in order: %v; want all 200 in order, a few of them a retransmission late", s, inOrder)
	}
}

func TestGuaranteedEventsOutliveCrashesAtBothEnds(t *testing.T) {
	_, o := deliveries(t, square, `
		0s  subscribe c x --name kept --delivery exactly-once
		0s  subscribe c x
		1s  publish a x --count 1000 --rate 100 --size 2KiB --delivery exactly-once
		3s  crash c
		8s  crash a
		10s restart a
		20s restart c`)
	taken, kept, plain := o.Publications[0].Taken, o.Subscriptions[0], o.Subscriptions[1]
	if taken < 795 || taken > 801 || kept.Published != taken || kept.Missing != 0 || kept.Doubled != 0 {
		t.Errorf("%d were taken, and the durable subscription has %+v; want those of 8 s, each once", taken, kept)
	}
	if plain.Missing == 0 {
		t.Errorf("the ordinary subscription has %+v, want it to miss what came while its node was down", plain)
	}
}

func TestSubscriberIsToldWhatIsHeldBack(t *testing.T) {
	_, o := deliveries(t, square, "0s subscribe c x --max-latency 1ms\n0s subscribe c x --where 'value > 7'\n1s publish a x --count 10")
	if s := o.Subscriptions[0]; s.Missing != 10 || len(s.Reasons) == 0 {
		t.Errorf("got %+v, want 10 missing and a reason", s)
	}
	if s := o.Subscriptions[1]; s.Received != 3 {
		t.Errorf("got %+v, want the 3 that pass the filter", s)
	}
}

func TestRecoveryWaitsUntilASilentCutIsNoticed(t *testing.T) {
	_, o := deliveries(t, square, "0s cut a b\n1m cut a d\n1m100ms heal\n2m crash 100%")
	cut, split, end := o.Recoveries[0], o.Recoveries[1], o.Recoveries[3]
	if second := sim.Seconds(time.Second); cut.Interrupted || cut.WholeAfter < second || cut.After < second || cut.Parts != 1 {
		t.Errorf("got %+v, want a second at least for the link to fall silent", cut)
	}
	if !split.Interrupted || split.Settled || split.Parts != 2 {
		t.Errorf("got %+v, want two parts, and no time to settle", split)
	}
	if end.Running != 0 || len(end.Picked) != 4 {
		t.Errorf("got %+v, want no node left", end)
	}
}

func TestRoutesLeaveUnconnectedPairsEmpty(t *testing.T) {
	var got []string
	score, err := settled(t, table(t, "a,b,delay_ms\na,b,1\nc,d,1\n"), sim.Options{}).Routes(t.Context(), func(r sim.Route) error {
		got = append(got, r.From+r.To+":"+strings.Join(r.Path, ""))
		return nil
	})
	check(t, err)
	if want := "ab:ab ac: ad: ba:ba bc: bd: ca: cb: cd:cd da: db: dc:dc"; strings.Join(got, " ") != want || score != (sim.Score{Tried: 4, Right: 4}) {
		t.Errorf("got %v and %+v, want %s", got, score, want)
	}
}

func TestMeasuringDoesNotSwampAThinLink(t *testing.T) {
	layout := generated(t, "line", 8, 1)
	layout.Links[3].BitsPerSecond, layout.Links[3].Delay = 9600, 300*time.Millisecond
	surveyWhole(t, settled(t, layout, sim.Options{Seed: 1}))
}

func TestLoadArrives(t *testing.T) {
	r, err := sim.New(generated(t, "geo", 20, 1), sim.Options{}).Run(t.Context(), sim.Plan{Subscribers: 20})
	check(t, errors.Join(err, r.Err()))
	if s := r.Summary; s.Load.Received != 20*3*3 || s.Mean.Subscriptions.Entries < 20 {
		t.Errorf("got %+v and %+v, want 180 events, and 20 subscriptions at each node", s.Load, s.Mean.Subscriptions)
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	plan := sim.Plan{Idle: 1000 * time.Hour, Done: func(string) { cancel() }}
	if _, err := sim.New(table(t, square), sim.Options{}).Run(ctx, plan); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
}

// With so many links a node looks at the idle ones seldom, and passes few records on.
func TestADenseMeshRoutesRoundSilentCuts(t *testing.T) {
	long(t)
	_, o := play(t, generated(t, "full", 12, 1), sim.Options{Seed: 1, Horizon: mesh.DefaultHorizon}, `
		0s subscribe n1 x
		30s publish n0 x --count 200 --rate 10
		35s cut n0 n1 silent
		36s cut n2 n3 silent
		40s crash n4`)
	if s := o.Subscriptions[0]; s.Received != 200 || s.MaxLatencyMS > 1500 {
		t.Errorf("got %+v, want all 200 within 1.5 s", s)
	}
}
