package operators

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/yamldoc"
)

const (
	operatorsKey = "operators"
	typesKey     = "types"
)

// commonKeys are those that an operator of any type may have.
var commonKeys = []string{"type", "in", "node", "with", "apart", "rate", "qos", "require", "limits"}

// Parse reads and checks the queries in a YAML or JSON file: one in each document,
// or a list of them. An error starts with the file's name and the line.
//
// Besides the built-in types, a query may use those that are given, and those that it holds under the key types.
func Parse(file string, r io.Reader, added ...Descriptor) ([]*Query, error) {
	var queries []*Query
	var known catalog
	for _, d := range added {
		known = append(known, &d)
	}
	lines := map[string]int{}
	for doc, err := range yamldoc.Documents(r) {
		if err != nil {
			return nil, syntaxError(file, err)
		}
		for _, n := range doc.Items() {
			q, f := readQuery(n, known)
			if f == nil {
				f = q.check()
			}
			if f == nil && lines[q.Name] != 0 {
				f = faultIn("name", fmt.Sprintf("the query on line %d is named %q too; rename one", lines[q.Name], q.Name))
			}
			if f != nil {
				return nil, f.locate(file, n)
			}
			queries, lines[q.Name] = append(queries, q), n.Line
		}
	}
	if len(queries) == 0 {
		return nil, faultIn("", "the file holds no query; write one with name and operators").locate(file, &yamldoc.Node{Line: 1})
	}
	return queries, nil
}

func readQuery(doc *yamldoc.Node, known catalog) (q *Query, f *fault) {
	if doc.Kind != yamldoc.Map {
		return nil, faultIn("", "a query is "+doc.Describe()+"; write a map with name and operators")
	}
	if n := doc.Member(typesKey); n != nil {
		f = readItems(n, func(item *yamldoc.Node) *fault {
			known = append(slices.Clip(known), new(Descriptor))
			return known[len(known)-1].read(item)
		})
		if f != nil {
			return nil, f.under(typesKey)
		}
	}
	q = &Query{}
	for _, n := range doc.Children {
		switch n.Key {
		case "name":
			q.Name, f = readText(n)
		case "qos":
			q.QoS, f = readSorted(n, "{priority: 9}")
		case operatorsKey:
			q.Operators, f = readOperators(n, known)
		case "domain":
			q.Domain, f = readChecked(n, identity.CheckName)
		case restrictionsKey:
			q.Restrictions, f = readRules(n)
		case "lifetime":
			q.Lifetime, f = readDuration(n, leastLife, mostLife)
		case "idle-timeout":
			q.IdleTimeout, f = readDuration(n, leastLife, mostLife)
		case typesKey:
		default:
			f = faultIn("", unknown("key", n.Key, []string{"name", operatorsKey, "qos", "domain", restrictionsKey, "lifetime", "idle-timeout"}))
		}
		if f != nil {
			return nil, f.under(n.Key)
		}
	}
	return q, nil
}

func readOperators(all *yamldoc.Node, known catalog) ([]Operator, *fault) {
	if f := needMap(all, `{level: {type: source, subject: plant.level}, …}`); f != nil {
		return nil, f
	}
	operators := make([]Operator, len(all.Children))
	for i, n := range all.Children {
		if f := operators[i].read(n, known); f != nil {
			return nil, f.under(n.Key)
		}
	}
	return operators, nil
}

func (o *Operator) read(doc *yamldoc.Node, known catalog) *fault {
	if f := needMap(doc, "{type: filter, in: level, where: value < 20}"); f != nil {
		return f
	}
	kind := doc.Member("type")
	if kind == nil || kind.Text == "" {
		return faultIn("type", "it has no type; give one of "+strings.Join(builtInNames(), ", "))
	}
	d := describe(kind.Text)
	if d == nil {
		var f *fault
		if d, f = known.resolve(kind.Text); f != nil {
			return f.under("type")
		}
		o.added = d
	}
	o.ID, o.Type = doc.Key, d.Type
	for _, n := range doc.Children {
		if f := o.readKey(d, n); f != nil {
			return f.under(n.Key)
		}
	}
	sortSettings(o.Params)
	return nil
}

func (o *Operator) readKey(d *Descriptor, n *yamldoc.Node) (f *fault) {
	switch n.Key {
	case "type":
	case "in":
		for _, item := range n.Items() {
			if item.Text == "" {
				return faultIn("", "an input is "+item.Describe()+"; give an operator's id, or a list such as [level, pressure]")
			}
			o.In = append(o.In, item.Text)
		}
	case "node":
		o.Node, f = readText(n)
	case "with":
		o.With, f = readText(n)
	case "apart":
		o.Apart, f = readList(n, identity.CheckName)
	case "limits":
		o.Limits, f = readLimits(n)
	case "rate":
		var err error
		if o.Rate, err = strconv.ParseFloat(n.Text, 64); err != nil || !(o.Rate > 0 && o.Rate <= maxRate) {
			return faultIn("", fmt.Sprintf("rate is %s; give the bytes a second as a number above 0, up to %g", n.Describe(), maxRate))
		}
	case "qos":
		o.QoS, f = readSorted(n, "{priority: 9}")
	case "require":
		o.Require, f = readRequire(n)
	default:
		f = o.readParam(d, n)
	}
	return f
}

func (o *Operator) readParam(d *Descriptor, n *yamldoc.Node) *fault {
	p := d.param(n.Key)
	switch {
	case p == nil && n.Kind == yamldoc.Null && strings.ContainsAny(n.Key, ` )]"'`):
		return faultIn("", fmt.Sprintf("%.64q is read as a key, since a comma ends a value inside { }; put the whole value in quotes", n.Key))
	case p == nil:
		return faultIn("", unknown("parameter", n.Key, append(d.paramNames(), commonKeys...)))
	case p.Kind == Fields:
		members, f := readSettings(n, "{celsius: (value - 32) / 1.8}")
		for _, member := range members {
			o.Params = append(o.Params, Setting{p.Name + "." + member.Name, member.Value})
		}
		return f
	}
	value, f := readText(n)
	o.Params = append(o.Params, Setting{p.Name, value})
	return f
}

func (d *Descriptor) paramNames() []string {
	return namesOf(d.Params, func(p Param) string { return p.Name })
}
