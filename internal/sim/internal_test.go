package sim

import (
	"cmp"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/topology"
	"github.com/weir-mesh/weir/placement"
)

var pair = topology.Topology{Nodes: []string{"a", "b"}, Links: []topology.Link{{A: "a", B: "b", Delay: time.Millisecond}}}

func TestAlarmsRingInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var (
			c      clock
			alarms [20]alarm
			due    = map[int]time.Duration{}
		)
		for i := range alarms {
			alarms[i].ring = func() {
				for other, at := range due {
					if at < c.now {
						t.Fatalf("alarm %d rang at %v, before %d at %v", i, c.now, other, at)
					}
				}
				if at, ok := due[i]; !ok || at != c.now {
					t.Fatalf("alarm %d rang at %v, and was set for %v (%v)", i, c.now, at, ok)
				}
				delete(due, i)
			}
		}
		which, wait := rapid.IntRange(0, len(alarms)-1), rapid.Int64Range(0, 50)
		t.Repeat(map[string]func(*rapid.T){
			"set": func(t *rapid.T) {
				i := which.Draw(t, "alarm")
				due[i] = c.now + time.Duration(wait.Draw(t, "wait"))
				c.set(&alarms[i], due[i])
			},
			"stop": func(t *rapid.T) {
				i := which.Draw(t, "alarm")
				c.stop(&alarms[i])
				delete(due, i)
			},
			"ring": func(*rapid.T) { c.ringNext(c.now + 3) },
		})
		if len(c.queue) != len(due) {
			t.Fatalf("the queue holds %d, want %d", len(c.queue), len(due))
		}
	})
}

func TestBruteForceTellsWrongAnswers(t *testing.T) {
	sites := []placement.Site{
		{Name: "far", Position: placement.Point{90}}, {Name: "near", Position: placement.Point{10}},
		{Name: "left", Position: placement.Point{0, -20}}, {Name: "right", Position: placement.Point{0, 20}},
	}
	for _, c := range []struct {
		k     int
		names []string
		want  bool
	}{
		{1, []string{"near"}, true},
		{2, []string{"near", "right"}, true},
		{9, []string{"near", "left", "right", "far"}, true},
		{1, []string{"left"}, false},
		{1, []string{"nobody"}, false},
		{2, []string{"near"}, false},
		{2, []string{"near", "near"}, false},
		{3, []string{"near", "left", "far"}, false},
	} {
		if got := areNearest(sites, placement.Point{}, c.k, c.names); got != c.want {
			t.Errorf("%v as the %d nearest: got %v, want %v", c.names, c.k, got, c.want)
		}
	}
}

func TestOriginIsAPointLikeAnyOther(t *testing.T) {
	m := New(pair, Options{})
	_, err := m.Settle(t.Context())
	pings := []ping{{from: m.nodes[0]}, {from: m.nodes[1]}}
	if err = cmp.Or(err, m.pingAll(t.Context(), pings)); err != nil {
		t.Fatal(err)
	}
	for _, p := range pings {
		if sites := m.reach().sites().around(p.from); !p.endedNearest(sites) {
			t.Errorf("it took the path %v, want it to end at the nearest of %v", p.path, sites)
		}
	}
}

func TestSpreadTakesNearestRanks(t *testing.T) {
	var figures []Figure
	for i := range 20 {
		figures = append(figures, Figure(20-i))
	}
	if got, want := spreadOf(figures), (Spread{Mean: 10.5, Median: 10, P95: 19, Max: 20}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestCablesCountWhatLinksCount(t *testing.T) {
	m := New(pair, Options{})
	a := m.nodes[0]
	counted := func() uint64 { return a.core.Status(a.enter()).Links[0].SentBytes }
	_, err := m.Settle(t.Context())
	before := counted()
	_, idleErr := m.Idle(t.Context(), time.Minute)
	if err = cmp.Or(err, idleErr); err != nil {
		t.Fatal(err)
	}
	if c := m.cables[0]; c.sent[c.side(a)].bytes != counted()-before {
		t.Errorf("the cable counts %d bytes, and the link %d", c.sent[c.side(a)].bytes, counted()-before)
	}
}

func TestOutagesLeaveNoSocketsBehind(t *testing.T) {
	m := New(pair, Options{})
	c := m.cables[0]
	for i, outage := range slices.Repeat([]time.Duration{time.Second, 6 * time.Second, time.Minute}, 3) {
		n := m.nodes[i%2]
		n.stop(crashed)
		err := m.Wait(t.Context(), outage)
		n.start()
		if err = cmp.Or(err, m.Wait(t.Context(), 40*time.Second)); err != nil || len(c.sockets) != 2 || c.believed != [2]bool{true, true} {
			t.Fatalf("after outage %d: %v, %d sockets, up at %v; want one working connection", i, err, len(c.sockets), c.believed)
		}
	}
}
