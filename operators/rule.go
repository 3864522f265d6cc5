package operators

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/identity"
	"github.com/weir-mesh/weir/internal/yamldoc"
)

// Rule restricts where and how operators run. docs/restrictions.md is the manual.
type Rule struct {
	// Types are those that it binds, each as [Operator.Is] takes it. With none it binds all but sources and sinks.
	Types []string
	// Deny forbids them altogether.
	Deny    bool
	Require Require
	Limits  Limits
	Params  []Choice
	// Presets, if there are any, are those of which an operator must take one, unchanged.
	Presets []string
	// Lifetime and IdleTimeout bound those of a query that has such an operator, or with no Types of every query.
	Lifetime, IdleTimeout time.Duration
}

// Choice is the values that a parameter may have: those in a list, or else in a range, either end of which may be empty.
type Choice struct {
	Name     string
	Values   []string
	Min, Max string
}

// The words that stand for several types.
const (
	allBuiltIn = "built-in"
	allAdded   = "added"
)

const leastLife, mostLife = time.Second, 100 * 8760 * time.Hour

// Is reports whether the operator is of a type: NAME, NAME@VERSION, NAME@DIGEST, or one of the words built-in and added.
func (o *Operator) Is(kind string) bool {
	if o.added == nil {
		return kind == o.Type || kind == allBuiltIn
	}
	return kind == allAdded || o.added.answersTo(kind)
}

// checkType refuses what is probably a misspelt built-in type, since the restriction would then bind nothing.
func checkType(kind string) error {
	name, which, marked := strings.Cut(kind, "@")
	known := append(builtInNames(), allBuiltIn, allAdded)
	if slices.Contains(known, kind) {
		return nil
	}
	if nearest, ok := yamldoc.Nearest(name, known); ok && !marked {
		return fmt.Errorf("unknown type %.64q; did you mean %q? For an added type of that name write %.64s@*", name, nearest, name)
	}
	if marked && which != "*" && !validVersion.MatchString(which) && !validDigestPrefix.MatchString(which) {
		return fmt.Errorf("%.100q has no version or digest after the @; write one such as 1.2.0 or sha256:3f9a01c47be2", kind)
	}
	return checkTypeName(name)
}

func readRules(list *yamldoc.Node) (rules []Rule, f *fault) {
	f = readItems(list, func(doc *yamldoc.Node) *fault {
		var r Rule
		f := readMap(doc, "{types: [aggregate], parameters: {window: {max: 1h}}}", r.readKey)
		if rules = append(rules, r); f != nil {
			return f
		}
		return r.check()
	})
	return rules, f
}

func (r *Rule) readKey(n *yamldoc.Node) (f *fault) {
	switch n.Key {
	case "types":
		r.Types, f = readList(n, checkType)
	case "deny":
		r.Deny, f = readBool(n)
	case "require":
		r.Require, f = readRequire(n)
	case "limits":
		r.Limits, f = readLimits(n)
	case "parameters":
		f = readMap(n, "{window: {min: 1s, max: 1h}, fn: [avg, max]}", r.readChoice)
	case "presets":
		r.Presets, f = readList(n, identity.CheckName)
	case "lifetime":
		r.Lifetime, f = readDuration(n, leastLife, mostLife)
	case "idle-timeout":
		r.IdleTimeout, f = readDuration(n, leastLife, mostLife)
	default:
		f = faultIn("", unknown("key", n.Key, []string{"types", "deny", "require", "limits", "parameters", "presets", "lifetime", "idle-timeout"}))
	}
	return f
}

func (r *Rule) readChoice(doc *yamldoc.Node) (f *fault) {
	c := Choice{Name: doc.Key}
	defer func() { r.Params = append(r.Params, c) }()
	if doc.Kind != yamldoc.Map {
		c.Values, f = readList(doc, checkShort)
		return f
	}
	f = readMap(doc, "", func(n *yamldoc.Node) (f *fault) {
		switch n.Key {
		case "min":
			c.Min, f = readChecked(n, checkQuantity)
		case "max":
			c.Max, f = readChecked(n, checkQuantity)
		default:
			f = faultIn("", unknown("bound", n.Key, []string{"min", "max"}))
		}
		return f
	})
	if f == nil && !c.Admits(cmp.Or(c.Min, c.Max)) {
		return faultIn("", fmt.Sprintf("no value of %.64s lies in that range; give min, max or both, as numbers or as durations, with min the lesser", c.Name))
	}
	return f
}

// check holds the parameters and presets against the built-in types, if it binds no others.
func (r *Rule) check() *fault {
	var params, presets []string
	var described []*Param
	for _, kind := range r.Types {
		if describe(kind) == nil && kind != allBuiltIn {
			return nil
		}
	}
	for i := range types {
		if d := &types[i]; len(r.Types) == 0 || slices.Contains(r.Types, d.Type) || slices.Contains(r.Types, allBuiltIn) {
			for j, p := range d.Params {
				params, described = append(params, p.Name), append(described, &d.Params[j])
			}
			presets = append(presets, namesOf(d.Presets, func(p Preset) string { return p.Name })...)
		}
	}
	for _, c := range r.Params {
		if !slices.Contains(params, c.Name) {
			slices.Sort(params)
			return faultIn("", unknown("parameter", c.Name, slices.Compact(params))).under("parameters", c.Name)
		}
		for _, value := range slices.Concat(c.Values, []string{c.Min, c.Max}) {
			if value != "" && !slices.ContainsFunc(described, func(p *Param) bool { return p.Name == c.Name && p.Kind != Fields && p.admits(value) }) {
				return faultIn("", fmt.Sprintf("%s cannot be %.64q; give %s", c.Name, value, described[slices.Index(params, c.Name)].wants())).under("parameters", c.Name)
			}
		}
	}
	if i := slices.IndexFunc(r.Presets, func(name string) bool { return !slices.Contains(presets, name) }); i >= 0 {
		return faultIn("presets", unknown("preset", r.Presets[i], presets))
	}
	return nil
}

// Admits compares numbers and durations by their worth, so 60s is 1m. No range holds both a number and a duration.
func (c Choice) Admits(value string) bool {
	if len(c.Values) > 0 {
		return slices.ContainsFunc(c.Values, func(listed string) bool { return listed == value || atMost(listed, value) && atMost(value, listed) })
	}
	return value != "" && (c.Min == "" || atMost(c.Min, value)) && (c.Max == "" || atMost(value, c.Max))
}

func checkQuantity(text string) error {
	if !atMost(text, text) {
		return errors.New("a bound is a number or a duration; for other values give a list")
	}
	return nil
}

// atMost is false unless both are numbers, or both durations.
func atMost(a, b string) bool {
	x, xIsNumber := numberOf(a)
	y, yIsNumber := numberOf(b)
	if xIsNumber && yIsNumber {
		return x <= y
	}
	first, firstErr := time.ParseDuration(a)
	second, secondErr := time.ParseDuration(b)
	return firstErr == nil && secondErr == nil && first <= second
}

func (w *objectWriter) rules(key string, rules []Rule) {
	w.objects(key, len(rules), func(i int) {
		r := &rules[i]
		w.list("types", r.Types)
		w.flag("deny", r.Deny)
		w.require(r.Require)
		w.limits(r.Limits)
		if len(r.Params) > 0 {
			w.open("parameters")
			for _, c := range r.Params {
				if w.list(c.Name, c.Values); len(c.Values) == 0 {
					w.open(c.Name)
					w.text("min", c.Min)
					w.text("max", c.Max)
					w.close()
				}
			}
			w.close()
		}
		w.list("presets", r.Presets)
		w.duration("lifetime", r.Lifetime)
		w.duration("idle-timeout", r.IdleTimeout)
	})
}
