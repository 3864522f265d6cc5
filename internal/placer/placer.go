// Package placer chooses the node for each step of a query, so that the query costs the network least.
//
// Every node of the Graph is a candidate, so the caller adds one by adding its links. The result is
// the optimum for a tree whose best nodes have room. Fan-out, steps that run together and nodes that
// fill up are met by local search. The same input always gives the same result.
package placer

import (
	"errors"
	"fmt"
	"slices"
)

// Each of these comes inside an *Error.
var (
	ErrInvalid     = errors.New("is not valid")
	ErrNotAllowed  = errors.New("has no node to run on")
	ErrUnreachable = errors.New("cannot be reached")
)

// Error says why a step cannot be placed.
type Error struct {
	Step int
	Name string
	Kind error
	Why  string
}

func (e *Error) Error() string { return fmt.Sprintf("operator %q %v: %s", e.Name, e.Kind, e.Why) }
func (e *Error) Unwrap() error { return e.Kind }

// Step is one operator. Steps refer to each other by index, and may come in any order.
type Step struct {
	// Name is only for errors.
	Name string
	// Rate is its output in bytes a second.
	Rate   float64
	Inputs []int
	// Pin is the node that it must run on, if any. The graph need not know that node.
	Pin string
	// With lists the steps that must run on the same node, and Apart those that must not.
	With, Apart []int
	// Allowed binds a pinned step too. Nil allows every node.
	Allowed func(node string) bool
	// Now is where it runs, if it does. It stays there unless another node is better.
	Now string
}

// Room is counted in operators.
type Room struct {
	// Load includes the steps whose Now is this node.
	Load, Capacity int
}

// Placement is where a query runs.
type Placement struct {
	// Nodes has one for each step.
	Nodes []string
	Cost  Cost
	// Overfilled lists, sorted, the nodes that were given a step though they had no room for it.
	Overfilled []string
}

// Place finds a node for each step. A node that rooms leaves out has room. A step
// goes to a full node only if no allowed node has room, and then to the least loaded for its capacity.
// Of equal nodes it takes the one where it runs now, and then the one furthest upstream.
func (g *Graph) Place(steps []Step, rooms map[string]Room) (Placement, error) {
	if err := check(steps); err != nil {
		return Placement{}, err
	}
	if len(steps) == 0 {
		return Placement{}, nil
	}
	placed, err := g.placeFreely(steps, rooms)
	if err != nil {
		return Placement{}, err
	}
	return g.keepApart(branch{steps, placed}, rooms)
}

// placeFreely ignores Apart.
func (g *Graph) placeFreely(steps []Step, rooms map[string]Room) (Placement, error) {
	if node, ok := oneNode(steps, rooms); ok {
		return Placement{Nodes: slices.Repeat([]string{node}, len(steps))}, nil
	}
	p, err := newProblem(g, steps, rooms)
	if err != nil {
		return Placement{}, err
	}
	best := p.solve()
	result := Placement{Nodes: make([]string, len(steps)), Overfilled: best.overfilled()}
	for i, u := range p.unitOf {
		result.Nodes[i] = p.graph.names[best.at[u]]
	}
	result.Cost, err = p.graph.Cost(steps, result.Nodes)
	return result, err
}

// maxRate keeps sums finite.
const maxRate = 1e100

func check(steps []Step) error {
	missing := func(i int) bool { return i < 0 || i >= len(steps) }
	for i, s := range steps {
		if usable := s.Rate >= 0 && s.Rate <= maxRate; !usable {
			return refuse(steps, i, ErrInvalid, fmt.Sprintf("its rate is %v bytes a second", s.Rate))
		}
		if slices.ContainsFunc(s.Inputs, missing) || slices.ContainsFunc(s.With, missing) || slices.ContainsFunc(s.Apart, missing) {
			return refuse(steps, i, ErrInvalid, "it refers to an operator that is not in the query")
		}
	}
	return nil
}

func refuse(steps []Step, i int, kind error, why string) error {
	return &Error{Step: i, Name: steps[i].Name, Kind: kind, Why: why}
}

// oneNode finds the node that has every pin and can take the whole query, which then costs nothing.
func oneNode(steps []Step, rooms map[string]Room) (node string, ok bool) {
	for _, s := range steps {
		if node == "" {
			node = s.Pin
		}
	}
	arriving := 0
	for _, s := range steps {
		if node == "" || s.Pin != "" && s.Pin != node || s.Now != "" && s.Now != node || !s.allows(node) {
			return "", false
		}
		if s.Now == "" {
			arriving++
		}
	}
	room, known := rooms[node]
	return node, !known || len(steps) <= room.Capacity && room.fits(arriving)
}

func (s Step) allows(node string) bool { return s.Allowed == nil || s.Allowed(node) }
