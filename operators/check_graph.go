package operators

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func (q *Query) checkGraph() *fault {
	for _, check := range [...]func() *fault{q.checkInputs, q.order, q.checkLoops, q.checkEnds, q.checkTokens, q.checkPins} {
		if f := check(); f != nil {
			return f
		}
	}
	return nil
}

// others lists the ids of all operators but one.
func (q *Query) others(but string) []string {
	return slices.DeleteFunc(namesOf(q.Operators, func(o Operator) string { return o.ID }), func(id string) bool { return id == but })
}

func (q *Query) checkInputs() *fault {
	for i := range q.Operators {
		o := &q.Operators[i]
		for port, id := range o.In {
			switch from := q.Operator(id); {
			case from == nil:
				return faultIn("in", unknown("input", id, q.others(o.ID))).of(o)
			case from.descriptor().Output == "":
				return faultIn("in", fmt.Sprintf("the input %q is a %s, which has no output; read from what feeds it", id, from.Type)).of(o)
			case o.Type == "union" && slices.Contains(o.In[:port], id):
				return faultIn("in", fmt.Sprintf("the input %q comes twice; keep one", id)).of(o)
			}
		}
	}
	return nil
}

// walk lists the operators, each after those that it reads. It stops at a
// cycle, which it returns in the direction of the events, with both ends the same.
func (q *Query) walk(reads func(*Operator) []string) (ordered []Operator, cycle []string) {
	done := make(map[string]bool, len(q.Operators))
	ordered = make([]Operator, 0, len(q.Operators))
	var path []string
	var visit func(o *Operator) bool
	visit = func(o *Operator) bool {
		if done[o.ID] {
			return true
		}
		if i := slices.Index(path, o.ID); i >= 0 {
			cycle = slices.Concat(path[i:], []string{o.ID})
			slices.Reverse(cycle)
			return false
		}
		path = append(path, o.ID)
		for _, id := range reads(o) {
			if !visit(q.Operator(id)) {
				return false
			}
		}
		path, ordered, done[o.ID] = path[:len(path)-1], append(ordered, *o), true
		return true
	}
	for i := range q.Operators {
		if !visit(&q.Operators[i]) {
			break
		}
	}
	return ordered, cycle
}

func (q *Query) order() *fault {
	ordered, cycle := q.walk(func(o *Operator) []string { return o.In })
	if cycle != nil {
		return faultIn("in", fmt.Sprintf("it is part of a cycle, %s; remove one of those inputs", strings.Join(cycle, " → "))).of(q.Operator(cycle[0]))
	}
	q.Operators = ordered
	return nil
}

// checkLoops finds a cycle that passes through the mesh.
func (q *Query) checkLoops() *fault {
	_, cycle := q.walk(func(o *Operator) (ids []string) {
		if o.Type != "source" {
			return o.In
		}
		for i := range q.Operators {
			if sink := &q.Operators[i]; sink.Type == "sink" && feeds(sink, o) {
				ids = append(ids, sink.ID)
			}
		}
		return ids
	})
	for i, id := range cycle {
		if o := q.Operator(id); o.Type == "sink" {
			return faultIn("subject", fmt.Sprintf("the source %q would take what it publishes, which makes a cycle, %s; publish on a subject outside %s",
				cycle[i+1], strings.Join(cycle, " → "), q.Operator(cycle[i+1]).Param("subject"))).of(o)
		}
	}
	return nil
}

func (q *Query) checkEnds() *fault {
	for i := range q.Operators {
		o := &q.Operators[i]
		if o.Type != "sink" && !slices.ContainsFunc(q.Operators[i+1:], func(later Operator) bool { return slices.Contains(later.In, o.ID) }) {
			return faultIn("", fmt.Sprintf("it leads to no sink; add one with in: %s, or remove it", o.ID)).of(o)
		}
	}
	return nil
}

func (q *Query) checkPins() *fault {
	// Operators that are tied by with share the end of their chains.
	ends := map[*Operator]*Operator{}
	pinned := map[*Operator]*Operator{}
	for i := range q.Operators {
		o := &q.Operators[i]
		end := o
		for steps := 0; end.With != ""; steps++ {
			next := q.Operator(end.With)
			if next == nil {
				return faultIn("with", "with names an "+unknown("operator", end.With, q.others(end.ID))).of(end)
			}
			if steps == len(q.Operators) {
				return faultIn("with", "with leads back to the operator itself; name another, or remove it").of(end)
			}
			end = next
		}
		if other := pinned[end]; other != nil && o.Node != "" && o.Node != other.Node {
			return faultIn("node", fmt.Sprintf("it is pinned to %q, but with ties it to %q, which is pinned to %q; remove a node or a with",
				o.Node, other.ID, other.Node)).of(o)
		}
		if ends[o] = end; o.Node != "" {
			pinned[end] = cmp.Or(pinned[end], o)
		}
	}
	for i := range q.Operators {
		o := &q.Operators[i]
		for _, id := range o.Apart {
			switch other := q.Operator(id); {
			case other == nil:
				return faultIn("apart", "apart names an "+unknown("operator", id, q.others(o.ID))).of(o)
			case ends[other] == ends[o], pinned[ends[o]] != nil && pinned[ends[other]] != nil && pinned[ends[o]].Node == pinned[ends[other]].Node:
				return faultIn("apart", fmt.Sprintf("it must run apart from %q, and also on the same node; remove apart, or a node or a with", id)).of(o)
			}
		}
		if o.Type == "source" && o.With != "" && pinned[ends[o]] == nil {
			return faultIn("with", fmt.Sprintf("a source runs where its publishers are; give %q the key with: %s instead", o.With, o.ID)).of(o)
		}
	}
	return nil
}
