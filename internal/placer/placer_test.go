package placer_test

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-mesh/weir/internal/placer"
)

const ms = time.Millisecond

// line is a-b-c-d, and the node z with no link.
func line(delay time.Duration) *placer.Graph {
	return placer.NewGraph([]placer.Link{{A: "a", B: "b", Delay: delay}, {A: "b", B: "c", Delay: delay}, {A: "c", B: "d", Delay: delay}}, "z")
}

// chain runs from a source on d, of 100 bytes a second, through one step to a sink on a.
func chain(middle placer.Step) []placer.Step {
	middle.Name, middle.Inputs = "middle", []int{0}
	return []placer.Step{{Name: "source", Rate: 100, Pin: "d"}, middle, {Name: "sink", Inputs: []int{1}, Pin: "a"}}
}

func only(nodes ...string) func(string) bool {
	return func(node string) bool { return slices.Contains(nodes, node) }
}

func TestOneStepFindsItsNode(t *testing.T) {
	type rooms = map[string]placer.Room
	for name, c := range map[string]struct {
		step       placer.Step
		rooms      rooms
		want       string
		overfilled []string
	}{
		"a filter is at its source":     {step: placer.Step{Rate: 10}, want: "d"},
		"so is one that is silent":      {want: "d"},
		"a filter moves to its source":  {step: placer.Step{Rate: 99, Now: "b"}, want: "d"},
		"what grows is at the sink":     {step: placer.Step{Rate: 101}, want: "a"},
		"a tie goes upstream":           {step: placer.Step{Rate: 100}, want: "d"},
		"a tie stays":                   {step: placer.Step{Rate: 100, Now: "b"}, want: "b"},
		"it leaves a node that is gone": {step: placer.Step{Rate: 100, Now: "gone"}, want: "d"},
		"it leaves a node cut off":      {step: placer.Step{Rate: 100, Now: "z"}, want: "d"},
		"with the sink":                 {step: placer.Step{Rate: 10, With: []int{2}}, want: "a"},
		"the nearest allowed":           {step: placer.Step{Rate: 10, Allowed: only("a", "b", "z")}, want: "b"},
		"the source takes the room":     {step: placer.Step{Rate: 10}, rooms: rooms{"d": {4, 5}}, want: "c"},
		"its own load is no hindrance":  {step: placer.Step{Rate: 10, Now: "d"}, rooms: rooms{"d": {4, 5}}, want: "d"},
		"a pin overfills":               {step: placer.Step{Pin: "b"}, rooms: rooms{"b": {5, 5}}, want: "b", overfilled: []string{"b"}},
		"no limit":                      {step: placer.Step{Rate: 10}, rooms: rooms{"d": {4, math.MaxInt}}, want: "d"},
		"the least loaded": {
			step: placer.Step{Rate: 10, Allowed: only("b", "c")}, rooms: rooms{"b": {11, 10}, "c": {3, 2}}, want: "b", overfilled: []string{"b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, delay := range []time.Duration{0, 7 * ms} {
				if p := place(t, line(delay), chain(c.step), c.rooms); p.Nodes[1] != c.want || !slices.Equal(p.Overfilled, c.overfilled) {
					t.Errorf("with links of %v: got %+v, want %s and %v overfilled", delay, p, c.want, c.overfilled)
				}
			}
		})
	}
}

func TestRefusalNamesTheStepAndWhy(t *testing.T) {
	for why, c := range map[string]struct {
		step placer.Step
		want error
	}{
		"none of the 5 known nodes":                {placer.Step{Allowed: only()}, placer.ErrNotAllowed},
		`pinned to "b", which does not meet`:       {placer.Step{Pin: "b", Allowed: only("c")}, placer.ErrNotAllowed},
		`runs with "source" on "d"`:                {placer.Step{With: []int{0}, Allowed: only("c")}, placer.ErrNotAllowed},
		`pinned to "b", but runs with "source"`:    {placer.Step{Pin: "b", With: []int{0}}, placer.ErrNotAllowed},
		`no route is known to its node "z"`:        {placer.Step{Allowed: only("z")}, placer.ErrUnreachable},
		`no route is known to its node "stranger"`: {placer.Step{Pin: "stranger"}, placer.ErrUnreachable},
		"its rate is NaN":                          {placer.Step{Rate: math.NaN()}, placer.ErrInvalid},
		"its rate is -1":                           {placer.Step{Rate: -1}, placer.ErrInvalid},
		"not in the query":                         {placer.Step{With: []int{3}}, placer.ErrInvalid},
	} {
		_, err := line(ms).Place(chain(c.step), nil)
		if !errors.Is(err, c.want) || !strings.HasPrefix(err.Error(), `operator "middle"`) || !strings.Contains(err.Error(), why) {
			t.Errorf("got %v, want %q and %q", err, c.want, why)
		}
	}
}

func TestQueryOnOneNodeNeedsNoLinks(t *testing.T) {
	steps := chain(placer.Step{Rate: 10})
	steps[0].Pin = "a"
	for _, rooms := range []map[string]placer.Room{nil, {"a": {}}} {
		p := place(t, placer.NewGraph(nil), steps, rooms)
		if !slices.Equal(p.Nodes, []string{"a", "a", "a"}) || p.Cost != (placer.Cost{}) || len(p.Overfilled) != len(rooms) {
			t.Errorf("with the rooms %v: got %+v, want all on a at no cost", rooms, p)
		}
	}
}

func wantBytes(t *testing.T, got placer.Cost, want float64) {
	t.Helper()
	if math.Abs(got.Bytes-want) > 1e-9 {
		t.Errorf("got the cost %v, want %v", got.Bytes, want)
	}
}

func TestTakersOnOneNodeShareTheirInput(t *testing.T) {
	// Each alone is better at the source, but the three together send more than they take.
	steps := []placer.Step{{Rate: 100, Pin: "d"}, {Inputs: []int{2, 3, 4}, Pin: "a"}}
	for range 3 {
		steps = append(steps, placer.Step{Rate: 40, Inputs: []int{0}})
	}
	wantBytes(t, place(t, line(10*ms), steps, nil).Cost, 100*0.03)
}

func TestCostAtSinkKeepsPinsAndTheirCompanions(t *testing.T) {
	for want, step := range map[float64]placer.Step{3: {Rate: 10}, 0.3: {Rate: 10, With: []int{0}}, 1.2: {Rate: 10, Pin: "c"}} {
		got, err := line(10*ms).CostAtSink(chain(step), "a")
		if err != nil {
			t.Fatal(err)
		}
		wantBytes(t, got, want)
	}
}

func TestRoutesAvoidLinksWithACost(t *testing.T) {
	g := placer.NewGraph([]placer.Link{{A: "a", B: "c", Delay: ms, Cost: 1}, {A: "a", B: "b", Delay: time.Second}, {A: "b", B: "c", Delay: time.Second}})
	if got, ok := g.Delay("a", "c"); !ok || got != 2*time.Second {
		t.Errorf("got the delay %v, %v, want 2s", got, ok)
	}
	if got, want := g.Between([]string{"c", "a", "stranger"}), []string{"a", "b", "c"}; !slices.Equal(got, want) {
		t.Errorf("got the route %v, want %v", got, want)
	}
}

func TestFewestBytesCrossALinkWithACost(t *testing.T) {
	// By delay alone the join is better on a, but then twice as much crosses a-c.
	steps := []placer.Step{{Rate: 100, Pin: "a"}, {Rate: 200, Pin: "c"}, {Rate: 10, Inputs: []int{0, 1}, Allowed: only("a", "d")}, {Inputs: []int{2}, Pin: "a"}}
	for cost, want := range []string{"a", "d"} {
		g := placer.NewGraph([]placer.Link{{A: "a", B: "c", Delay: ms, Cost: int64(cost)}, {A: "c", B: "d", Delay: 300 * ms}})
		if got := place(t, g, steps, nil).Nodes[2]; got != want {
			t.Errorf("at the cost %d: got %s, want %s", cost, got, want)
		}
	}
}
