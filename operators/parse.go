package operators

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-mesh/weir/internal/yamldoc"
)

const operatorsKey = "operators"

// commonKeys are those that an operator of any type may have.
var commonKeys = []string{"type", "in", "node", "with", "rate", "qos", "require"}

// Parse reads and checks the queries in a YAML or JSON file: one in each document,
// or a list of them. An error starts with the file's name and the line.
func Parse(file string, r io.Reader) ([]*Query, error) {
	var queries []*Query
	lines := map[string]int{}
	for doc, err := range yamldoc.Documents(r) {
		if bad, ok := errors.AsType[*yamldoc.Error](err); ok {
			return nil, faultIn("", bad.Err.Error()).locate(file, &yamldoc.Node{Line: bad.Line})
		} else if err != nil {
			return nil, fmt.Errorf("read %s: %w", file, err)
		}
		for _, n := range doc.Items() {
			q, f := readQuery(n)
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

func readQuery(doc *yamldoc.Node) (q *Query, f *fault) {
	if doc.Kind != yamldoc.Map {
		return nil, faultIn("", "a query is "+doc.Describe()+"; write a map with name and operators")
	}
	q = &Query{}
	for _, n := range doc.Children {
		switch n.Key {
		case "name":
			q.Name, f = readText(n)
		case "qos":
			q.QoS, f = readSorted(n, "{priority: 9}")
		case operatorsKey:
			q.Operators, f = readOperators(n)
		default:
			f = faultIn("", unknown("key", n.Key, []string{"name", operatorsKey, "qos"}))
		}
		if f != nil {
			return nil, f.under(n.Key)
		}
	}
	return q, nil
}

func readOperators(all *yamldoc.Node) ([]Operator, *fault) {
	if f := needMap(all, `{level: {type: source, subject: plant.level}, …}`); f != nil {
		return nil, f
	}
	operators := make([]Operator, len(all.Children))
	for i, n := range all.Children {
		if f := operators[i].read(n); f != nil {
			return nil, f.under(n.Key)
		}
	}
	return operators, nil
}

func (o *Operator) read(doc *yamldoc.Node) *fault {
	if f := needMap(doc, "{type: filter, in: level, where: value < 20}"); f != nil {
		return f
	}
	typeNames := func() []string { return namesOf(types, func(d Descriptor) string { return d.Type }) }
	kind := doc.Member("type")
	if kind == nil || kind.Text == "" {
		return faultIn("type", "it has no type; give one of "+strings.Join(typeNames(), ", "))
	}
	d := describe(kind.Text)
	if d == nil {
		return faultIn("type", unknown("type", kind.Text, typeNames()))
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

func readRequire(doc *yamldoc.Node) (r Require, f *fault) {
	if f := needMap(doc, "{group: plant, labels: {zone: north}}"); f != nil {
		return r, f
	}
	for _, n := range doc.Children {
		switch n.Key {
		case "group":
			r.Group, f = readText(n)
		case "labels":
			r.Labels, f = readSorted(n, "{zone: north}")
		default:
			f = faultIn("", unknown("requirement", n.Key, []string{"group", "labels"}))
		}
		if f != nil {
			return r, f.under(n.Key)
		}
	}
	return r, nil
}

func readSorted(doc *yamldoc.Node, example string) ([]Setting, *fault) {
	settings, f := readSettings(doc, example)
	slices.SortFunc(settings, func(a, b Setting) int { return strings.Compare(a.Name, b.Name) })
	return settings, f
}

func readSettings(doc *yamldoc.Node, example string) (settings []Setting, f *fault) {
	if f := needMap(doc, example); f != nil {
		return nil, f
	}
	for _, n := range doc.Children {
		value, f := readText(n)
		if f != nil {
			return nil, f.under(n.Key)
		}
		settings = append(settings, Setting{n.Key, value})
	}
	return settings, nil
}

func needMap(n *yamldoc.Node, example string) *fault {
	if n.Kind == yamldoc.Map {
		return nil
	}
	return faultIn("", fmt.Sprintf("%.64s is %s; give a map such as %s", n.Key, n.Describe(), example))
}

func readText(n *yamldoc.Node) (string, *fault) {
	text := strings.TrimSpace(n.Text)
	switch {
	case n.Kind == yamldoc.Map, n.Kind == yamldoc.List:
		return "", faultIn("", fmt.Sprintf("%.64s is %s; give one value, in quotes if it starts with { or [", n.Key, n.Describe()))
	case text == "":
		return "", faultIn("", fmt.Sprintf("%.64s is empty; give it a value, or remove it", n.Key))
	}
	return text, nil
}
