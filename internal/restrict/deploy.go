package restrict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/group"
	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/operators"
)

// Misfits lists why a node may not run an operator, by the query's terms and by the node's own.
func (t *Terms) Misfits(o *operators.Operator, n *Node) (found []Misfit) {
	levels := t.levelsAt(n)
	if r := n.Restrictions; !isEnd(o) && refusesToHost(r, o.Is) {
		hosts := "this one hosts none"
		if !r.HostNone {
			hosts = fmt.Sprintf("this one hosts only %.200s", strings.Join(r.Host, ", "))
		}
		found = append(found, Misfit{Restriction: "requires a node that hosts the type " + o.Type, Level: systemLevel(n.Name, r).name, Found: hosts})
	}
	eachRequire(levels, o, func(level string, r operators.Require) { found = append(found, unmet(r, level, n)...) })
	if d := o.Added(); d != nil {
		_, nearest := implementation(d, n)
		found = append(found, nearest...)
	}
	found = slices.Concat(found, breaches(o, levels), t.lifeMisfits(levels))
	// Nodes often share one file, and a restriction that two levels make is broken once.
	var distinct []Misfit
	for _, m := range found {
		if !slices.ContainsFunc(distinct, func(seen Misfit) bool { return seen.Restriction == m.Restriction }) {
			distinct = append(distinct, m)
		}
	}
	return distinct
}

// refusesToHost is given restrictions that may be nil, and what tells whether a listed type is the one in question.
func refusesToHost(r *operators.Restrictions, is func(kind string) bool) bool {
	return r != nil && (r.HostNone || len(r.Host) > 0 && !slices.ContainsFunc(r.Host, is))
}

// NeedsMemory reports whether the node's free memory has a say.
func (t *Terms) NeedsMemory(o *operators.Operator, n *Node) (needs bool) {
	eachRequire(t.levelsAt(n), o, func(_ string, r operators.Require) { needs = needs || r.FreeMemoryBytes > 0 })
	return needs || o.Added() != nil && slices.ContainsFunc(o.Added().Implementations, func(m operators.Implementation) bool { return m.Require.FreeMemoryBytes > 0 })
}

func eachRequire(levels []level, o *operators.Operator, visit func(level string, r operators.Require)) {
	eachRule(levels, o, func(level string, r *operators.Rule) { visit(level, r.Require) })
	if d := o.Added(); d != nil {
		visit(typeLevel(d), d.Require)
	}
	visit(UserLevel, o.Require)
}

func typeLevel(d *operators.Descriptor) string {
	return applicationLevel + ", by the type " + d.Type + "@" + d.Version
}

func unmet(r operators.Require, level string, n *Node) (found []Misfit) {
	add := func(restriction, has string) {
		found = append(found, Misfit{Restriction: "requires " + restriction, Level: level, Found: has})
	}
	if len(r.Nodes) > 0 && !slices.Contains(r.Nodes, n.Name) {
		add(fmt.Sprintf("the node %.200s", strings.Join(r.Nodes, " or ")), "this is another")
	}
	if r.Group != "" && !group.Member(n.Groups, r.Group) {
		add("the group "+r.Group, "the node is not in it")
	}
	for _, label := range r.Labels {
		if value, ok := n.Labels[label.Name]; !ok {
			add("the label "+label.Name+"="+label.Value, "the node has no label "+label.Name)
		} else if value != label.Value {
			add("the label "+label.Name+"="+label.Value, fmt.Sprintf("the node has %s=%.64s", label.Name, value))
		}
	}
	if n.FreeMemoryBytes < r.FreeMemoryBytes {
		add(units.FormatSize(r.FreeMemoryBytes)+" of free memory", "the node has "+units.FormatSize(n.FreeMemoryBytes))
		found[len(found)-1].Passing = true
	}
	return found
}

// Implementation is the first of an added type's that fits a node, or else the one that comes closest.
func Implementation(d *operators.Descriptor, n *Node) *operators.Implementation {
	chosen, _ := implementation(d, n)
	return chosen
}

func implementation(d *operators.Descriptor, n *Node) (chosen *operators.Implementation, misfits []Misfit) {
	for i, m := range d.Implementations {
		if found := unmet(m.Require, typeLevel(d)+" for its implementation "+m.Name, n); i == 0 || Distance(found) < Distance(misfits) {
			chosen, misfits = &d.Implementations[i], found
		}
	}
	return chosen, misfits
}

// Distance orders nodes by how close they come. It is 0 for one that fits.
func Distance(misfits []Misfit) (distance int) {
	for _, m := range misfits {
		if distance++; !m.Passing {
			distance++
		}
	}
	return distance
}

// Need is where an operator may run, in a form that tells nothing else of its query.
type Need struct {
	// All must hold, and one of Any if there are any.
	All []operators.Require `json:"all,omitempty"`
	Any []operators.Require `json:"any,omitempty"`
	// Type is left to a node that hosts only some.
	Type string `json:"type,omitempty"`
}

// Need leaves out what hosts' own rules add.
func (t *Terms) Need(o *operators.Operator) (need Need) {
	eachRequire(t.levels, o, func(_ string, r operators.Require) {
		if !r.IsZero() {
			need.All = append(need.All, r)
		}
	})
	if d := o.Added(); d != nil {
		for _, m := range d.Implementations {
			need.Any = append(need.Any, m.Require)
		}
	}
	if !isEnd(o) {
		need.Type = o.Type
	}
	return need
}

// Narrows reports whether it asks anything of a node.
func (need Need) Narrows() bool {
	return len(need.All) > 0 || len(need.Any) > 0 && !slices.ContainsFunc(need.Any, operators.Require.IsZero)
}

// Distance is that of [Terms.Misfits], or less.
func (need Need) Distance(n *Node) (distance int) {
	var found []Misfit
	for _, r := range need.All {
		for _, m := range unmet(r, "", n) {
			if !slices.Contains(found, m) {
				found = append(found, m)
			}
		}
	}
	for i, r := range need.Any {
		if d := Distance(unmet(r, "", n)); i == 0 || d < distance {
			distance = d
		}
	}
	mayHost := func(kind string) bool {
		name, _, _ := strings.Cut(kind, "@")
		return name == need.Type || kind == "added" && len(need.Any) > 0 || kind == "built-in" && len(need.Any) == 0
	}
	if need.Type != "" && refusesToHost(n.Restrictions, mayHost) {
		found = append(found, Misfit{})
	}
	return distance + Distance(found)
}
