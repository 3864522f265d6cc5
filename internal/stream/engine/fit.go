package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
)

// maxClosest bounds the nodes that a refusal names, and maxReasons what it says of each.
const maxClosest, maxReasons = 3, 3

// demands are all that an instance asks of the nodes that run it.
type demands struct {
	*restrict.Terms
	// within are the groups that its events are kept in, and kept is set if it has a guarantee.
	within []string
	kept   bool
}

// candidate is a node that has said what it is.
type candidate struct {
	*restrict.Node
	stored bool
}

// termsOf is for one of this node's queries. The text is what its plans carry.
func (e *Engine) termsOf(parsed *operators.Query, user string) (terms *restrict.Terms, text string) {
	carried := restrict.Carried(parsed, user, &e.config.Restrictions)
	return restrict.Bind(parsed, user, e.config.Name, &carried), carried.Canonical()
}

func (e *Engine) demandsOf(home string, q *operators.Query, p *wire.Plan) (demands, error) {
	carried, err := e.readPolicy(p.Restrictions)
	if err != nil {
		return demands{}, fmt.Errorf("it cannot read the query's restrictions; upgrade it: %w", err)
	}
	return demands{restrict.Bind(q, p.User, home, carried), p.Groups, guaranteed(q)}, nil
}

// creditMemory is a node as an operator that runs there sees it: the memory that it may use counts as free.
func (d demands) creditMemory(o *operators.Operator, n *restrict.Node) *restrict.Node {
	n = new(*n)
	n.FreeMemoryBytes += d.Limits(o, n).MemoryBytes
	return n
}

// misfits says why a node may not run a step.
func (e *Engine) misfits(d demands, s *stream.Step, c candidate, runsThere bool) []restrict.Misfit {
	n := c.Node
	if runsThere {
		n = d.creditMemory(s.Operator, n)
	}
	found := d.Misfits(s.Operator, n)
	if d.kept && !c.stored {
		found = append(found, restrict.Misfit{Restriction: "has a delivery guarantee, which needs a store", Found: "the node has none"})
	}
	// What is pinned stays, and is sent only what it may read.
	for _, within := range d.within {
		if s.Node == "" && !s.IsSink() && !e.env.Reads(n.Name, within) {
			found = append(found, restrict.Misfit{Restriction: "reads events that are kept within group " + within, Found: "the node is not in it"})
		}
	}
	return found
}

// ownMisfits is for a step that a plan puts on this node.
func (e *Engine) ownMisfits(d demands, p *wire.Plan, steps []*stream.Step, i int) []restrict.Misfit {
	found := e.misfits(d, steps[i], candidate{e.self(), e.config.Stored}, e.tasks[cmp.Or(p.Tasks[i].Was, p.Tasks[i].Id)] != nil || e.tasks[p.Tasks[i].Id] != nil)
	if tie := slices.IndexFunc(steps, func(s *stream.Step) bool { return s.Key == steps[i].With }); tie >= 0 && p.Tasks[i].Stranded && p.Tasks[tie].Node != e.config.Name {
		found = append(found, restrict.Misfit{Restriction: "must run with operator " + steps[tie].Operator.ID, Level: restrict.UserLevel, Found: "that is on node " + p.Tasks[tie].Node})
	}
	for _, other := range rivalsOf(steps, i) {
		if p.Tasks[other].Node == e.config.Name && (p.Tasks[i].Stranded || !p.Tasks[other].Stranded) {
			return append(found, apartMisfit(steps[other]))
		}
	}
	return found
}

// apartFrom lists the steps that one must not share a node with, by its own word.
func apartFrom(steps []*stream.Step, i int) (others []int) {
	for _, id := range steps[i].Operator.Apart {
		for other, s := range steps {
			if s.Operator.ID == id {
				others = append(others, other)
			}
		}
	}
	return others
}

// rivalsOf is apartFrom, by the word of either.
func rivalsOf(steps []*stream.Step, i int) []int {
	others := apartFrom(steps, i)
	for other, s := range steps {
		if slices.Contains(s.Operator.Apart, steps[i].Operator.ID) {
			with(&others, other)
		}
	}
	return others
}

func apartMisfit(other *stream.Step) restrict.Misfit {
	return restrict.Misfit{Restriction: "must run apart from operator " + other.Operator.ID, Level: restrict.UserLevel, Found: "that runs there"}
}

// unitOf lists the steps that run together with one, itself first.
func unitOf(steps []*stream.Step, i int) []int {
	unit := []int{i}
	for at := 0; at < len(unit); at++ {
		for other, s := range steps {
			if s.With == steps[unit[at]].Key || s.Key == steps[unit[at]].With {
				with(&unit, other)
			}
		}
	}
	return unit
}

// shortfall is how a node falls short of a unit.
type shortfall struct {
	node     string
	distance int
	reasons  []string
}

// shortfalls has one for each node that has said what it is, the closest first.
func (e *Engine) shortfalls(a *attempt, unit []int) (all []shortfall) {
	for _, node := range sortedKeys(a.nodes) {
		f := shortfall{node: node}
		for _, i := range unit {
			found := e.misfitsOn(a, a.steps[i], node)
			for _, m := range found {
				with(&f.reasons, m.Explain(a.steps[i].Operator))
			}
			f.distance += restrict.Distance(found)
		}
		all = append(all, f)
	}
	slices.SortStableFunc(all, func(x, y shortfall) int { return x.distance - y.distance })
	return all
}

// misfitsOn is empty for a node that has not said what it is.
func (e *Engine) misfitsOn(a *attempt, s *stream.Step, node string) []restrict.Misfit {
	c, known := a.nodes[node]
	if !known {
		return nil
	}
	key := fitKey{s.Key, node}
	found, judged := a.judged[key]
	if !judged {
		found = e.misfits(a.demands, s, c, a.former[s.Key].GetNode() == node)
		a.judged[key] = found
	}
	return found
}

type fitKey struct{ step, node string }

// explain words why no node can be had for a step. It is empty if no restriction is to blame.
func (e *Engine) explain(a *attempt, step int, pin string) string {
	unit, id := unitOf(a.steps, step), a.steps[step].Operator.ID
	closest := slices.DeleteFunc(e.shortfalls(a, unit), func(f shortfall) bool { return pin != "" && f.node != pin })
	var lines []string
	for _, f := range closest[:min(len(closest), maxClosest)] {
		if f.distance == 0 {
			f.reasons = e.clashes(a, unit, f.node)
		}
		if len(f.reasons) > 0 {
			lines = append(lines, "  node "+f.node+": "+strings.Join(f.reasons[:min(len(f.reasons), maxReasons)], "; "))
		}
	}
	switch {
	case len(lines) == 0:
		return ""
	case pin != "":
		return fmt.Sprintf("operator %s must run on node %s, which does not meet its restrictions.\n%s", id, pin, lines[0])
	}
	return fmt.Sprintf("no node meets the restrictions on operator %s. These came closest:\n%s", id, strings.Join(lines, "\n"))
}

// clashes words what keeps a unit off a node that fits it.
func (e *Engine) clashes(a *attempt, unit []int, node string) (reasons []string) {
	if a.refusals[node] != "" {
		return []string{a.refusals[node]}
	}
	for i, s := range a.steps {
		for _, other := range apartFrom(a.steps, i) {
			if slices.Contains(unit, i) || slices.Contains(unit, other) {
				m := apartMisfit(a.steps[other])
				m.Found = "both need this node"
				with(&reasons, m.Explain(s.Operator))
			}
		}
	}
	return reasons
}
