package placer_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-mesh/weir/internal/placer"
	"github.com/weir-mesh/weir/internal/testenv"
)

func TestMain(m *testing.M) {
	testenv.SeedProperties()
	os.Exit(m.Run())
}

// puzzle is small enough to try every assignment.
type puzzle struct {
	nodes []string
	links []placer.Link
	steps []placer.Step
	rooms map[string]placer.Room
}

type features struct{ fanOut, with, rooms, apart bool }

// dice draws a number below n.
type dice func(n int) int

func drawn(t *rapid.T) dice {
	return func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "roll") }
}

func newPuzzle(roll dice, f features) puzzle {
	z := puzzle{nodes: []string{"a", "b", "c", "d", "e"}[:2+roll(4)], rooms: map[string]placer.Room{}}
	node := func() string { return z.nodes[roll(len(z.nodes))] }
	split := roll(8) == 7
	for i, a := range z.nodes {
		for j, b := range z.nodes[:i] {
			if roll(3) == 0 || j == i-1 && !split {
				z.links = append(z.links, placer.Link{A: a, B: b, Delay: time.Duration(roll(20)) * time.Millisecond, Cost: int64(roll(12) / 11)})
			}
		}
		if f.rooms && roll(4) < 3 {
			z.rooms[a] = placer.Room{Load: roll(3), Capacity: roll(7)}
		}
	}
	taken := map[int]bool{}
	count := 2 + roll(6)
	for i := range count {
		s := placer.Step{Name: string(rune('A' + i)), Rate: float64(roll(10) * (1 + 9*roll(2)))}
		for in := range i {
			if (f.fanOut || !taken[in]) && roll(3) == 0 || !taken[in] && i == count-1 {
				s.Inputs, taken[in] = append(s.Inputs, in), true
			}
		}
		if last := i == count-1; last && split || (last || len(s.Inputs) == 0) && roll(8) < 7 || roll(8) == 7 {
			s.Pin = node()
		}
		if roll(4) == 3 && (s.Pin == "" || roll(8) == 7) {
			banned := []string{node(), node()}
			s.Allowed = func(n string) bool { return !slices.Contains(banned, n) }
		}
		if f.with && roll(6) == 5 {
			s.With = []int{roll(count)}
		}
		if f.apart && i > 0 && roll(3) == 2 {
			s.Apart = []int{roll(i)}
		}
		if roll(4) == 3 {
			s.Now = node()
		}
		z.steps = append(z.steps, s)
	}
	z.rooms = z.roomsAfter(make([]string, count), z.now())
	return z
}

func (z puzzle) graph() *placer.Graph { return placer.NewGraph(z.links, z.nodes...) }

func (z puzzle) now() []string {
	var nodes []string
	for _, s := range z.steps {
		nodes = append(nodes, s.Now)
	}
	return nodes
}

func (z puzzle) roomsAfter(from, to []string) map[string]placer.Room {
	rooms := map[string]placer.Room{}
	for name, r := range z.rooms {
		r.Load += count(to, name) - count(from, name)
		rooms[name] = r
	}
	return rooms
}

func count(nodes []string, name string) int {
	n := 0
	for _, node := range nodes {
		if node == name {
			n++
		}
	}
	return n
}

// obeys checks pins, companions and requirements, as far as nodes goes.
func (z puzzle) obeys(nodes []string) bool {
	for i, node := range nodes {
		s := z.steps[i]
		if s.Pin != "" && s.Pin != node || s.Allowed != nil && !s.Allowed(node) ||
			slices.ContainsFunc(s.With, func(w int) bool { return w < len(nodes) && nodes[w] != node }) ||
			slices.ContainsFunc(s.Apart, func(other int) bool { return nodes[other] == node }) {
			return false
		}
	}
	return true
}

func (z puzzle) overfilled(nodes []string) []string {
	var over []string
	for name, r := range z.roomsAfter(z.now(), nodes) {
		if r.Load > r.Capacity && slices.Contains(nodes, name) {
			over = append(over, name)
		}
	}
	slices.Sort(over)
	return over
}

// bruteForce gives the least weight of the assignments that overfill nothing, and whether there is any assignment at all.
func (z puzzle) bruteForce() (least float64, possible bool) {
	g, least := z.graph(), math.Inf(1)
	var try func(nodes []string)
	try = func(nodes []string) {
		if !z.obeys(nodes) {
			return
		}
		if len(nodes) < len(z.steps) {
			for _, node := range z.nodes {
				try(append(nodes, node))
			}
		} else if cost, err := g.Cost(z.steps, nodes); err == nil {
			if possible = true; cost.Weight < least && z.overfilled(nodes) == nil {
				least = cost.Weight
			}
		}
	}
	try(nil)
	return least, possible
}

// solve checks all that must hold of any placement, and returns its weight and the least with room, which may be infinite.
func (z puzzle) solve(t *rapid.T) (got, least float64) {
	least, possible := z.bruteForce()
	p, err := z.graph().Place(z.steps, z.rooms)
	var refusal *placer.Error
	if possible != (err == nil) || err != nil && !errors.As(err, &refusal) {
		t.Fatalf("got the error %v, and an assignment exists: %v\n%+v", err, possible, z)
	}
	if err != nil {
		return least, least
	}
	cost, err := z.graph().Cost(z.steps, p.Nodes)
	if !z.obeys(p.Nodes) || err != nil || cost != p.Cost || !slices.Equal(p.Overfilled, z.overfilled(p.Nodes)) {
		t.Fatalf("got %+v, which is not valid or costs %v, %v\n%+v", p, cost, err, z)
	}
	if p.Overfilled != nil && !math.IsInf(least, 1) {
		t.Fatalf("got %+v, though all could have room\n%+v", p, z)
	}
	slices.Reverse(z.links)
	if again, _ := z.graph().Place(z.steps, z.rooms); !reflect.DeepEqual(again, p) {
		t.Fatalf("got %+v, and with the links reversed %+v\n%+v", p, again, z)
	}
	return p.Cost.Weight, least
}

func TestTreesAreOptimal(t *testing.T) {
	for name, f := range map[string]features{"with room": {}, "with capacities": {rooms: true}, "apart": {apart: true}} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			z := newPuzzle(drawn(t), f)
			if got, least := z.solve(t); got > least*(1+1e-9) {
				t.Fatalf("got the weight %v, want %v\n%+v", got, least, z)
			}
		}))
	}
}

func TestAnyQueryIsPlacedValidly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { newPuzzle(drawn(t), features{true, true, true, true}).solve(t) })
}

func TestPlacingAgainMovesNothingButForAGain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		z := newPuzzle(drawn(t), features{true, true, true, false})
		first, err := z.graph().Place(z.steps, z.rooms)
		if err != nil {
			return
		}
		z.rooms = z.roomsAfter(z.now(), first.Nodes)
		for i, node := range first.Nodes {
			z.steps[i].Now = node
		}
		second, err := z.graph().Place(z.steps, z.rooms)
		if err != nil || !slices.Equal(first.Nodes, second.Nodes) && second.Cost.Weight >= first.Cost.Weight {
			t.Fatalf("got %+v and then %+v, %v\n%+v", first, second, err, z)
		}
	})
}

func TestLocalSearchSeldomMissesTheOptimum(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	solved, missed, worst := 0, 0, 1.0
	for solved < 1000 {
		z := newPuzzle(random.IntN, features{true, true, solved%2 == 0, false})
		least, _ := z.bruteForce()
		if math.IsInf(least, 1) {
			continue
		}
		p, err := z.graph().Place(z.steps, z.rooms)
		if err != nil {
			t.Fatal(err)
		}
		if solved++; p.Cost.Weight > least*1.001 {
			missed, worst = missed+1, max(worst, p.Cost.Weight/least)
		}
	}
	t.Logf("missed %d of %d, at worst by a factor of %.2f", missed, solved, worst)
	if missed > solved/100 {
		t.Error("want at most 1% missed")
	}
}
