package restrict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/operators"
)

// Misfit is a restriction that an operator breaks, or that a node does not meet.
type Misfit struct {
	// Restriction follows the operator's name, as in "requires the label gpu=yes", and Level completes "set at …".
	Restriction, Level string
	// Found says what there is instead, if that is not plain.
	Found string
	// Passing is set if it only lacks free memory, so that the operator can go on there until it has moved.
	Passing bool
}

// Explain words it for an operator.
func (m Misfit) Explain(o *operators.Operator) string {
	text := "operator " + o.ID + " " + m.Restriction
	if m.Level != "" {
		text += " (set at " + m.Level + ")"
	}
	if m.Found != "" {
		text += ", and " + m.Found
	}
	return text
}

// Check finds what makes a query wrong on any node: a level that widens one above it, or a value that a rule forbids.
func (t *Terms) Check() error {
	above := t.levels[:len(t.levels)-1]
	if err := narrows(t.levels[len(above)], above); err != nil {
		return err
	}
	own := operators.Rule{Lifetime: t.query.Lifetime, IdleTimeout: t.query.IdleTimeout}
	for _, l := range t.levels {
		for i := range l.rules {
			if what := widens(&own, &l.rules[i]); what != "" && t.bindsQuery(&l.rules[i]) {
				return widening(UserLevel, what, l.name)
			}
		}
	}
	for i := range t.query.Operators {
		o := &t.query.Operators[i]
		if found := breaches(o, t.levels); len(found) > 0 {
			return fmt.Errorf("%s; change the query, or ask whoever set that", found[0].Explain(o))
		}
		var err error
		eachRule(t.levels, o, func(level string, r *operators.Rule) {
			if what := widensRequire(o.Require, r.Require); what != "" && err == nil {
				err = widening("operator "+o.ID, what, level)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// breaches does not depend on the node.
func breaches(o *operators.Operator, levels []level) (found []Misfit) {
	asked := askedOf(o)
	eachRule(levels, o, func(level string, r *operators.Rule) {
		add := func(restriction, has string) {
			found = append(found, Misfit{Restriction: restriction, Level: level, Found: has})
		}
		if r.Deny {
			add("may not be of the type "+o.Type, "")
		}
		for _, c := range r.Params {
			if value := o.Param(c.Name); takes(o, c.Name) && !c.Admits(value) {
				add(fmt.Sprintf("must have %s %s", c.Name, describe(c)), "it has "+cmp.Or(fmt.Sprintf("%.64s", value), "none"))
			}
		}
		if has := departure(o, r.Presets); has != "" {
			add("must take the preset "+strings.Join(r.Presets, " or ")+" as it is", has)
		}
		if limit, value := overLimit(asked, r.Limits); limit != "" {
			add("may have "+limit+" at most", "it asks for "+value)
		}
	})
	return found
}

var builtIn = operators.Types()

func descriptorOf(o *operators.Operator) *operators.Descriptor {
	if d := o.Added(); d != nil {
		return d
	}
	return &builtIn[slices.IndexFunc(builtIn, func(d operators.Descriptor) bool { return d.Type == o.Type })]
}

func takes(o *operators.Operator, param string) bool {
	return slices.ContainsFunc(descriptorOf(o).Params, func(p operators.Param) bool { return p.Name == param })
}

// departure says how an operator strays from some presets, if its type has any.
func departure(o *operators.Operator, allowed []string) string {
	presets, chosen := descriptorOf(o).Presets, o.Param("preset")
	if len(allowed) == 0 || len(presets) == 0 {
		return ""
	}
	i := slices.IndexFunc(presets, func(p operators.Preset) bool { return p.Name == chosen })
	if i < 0 || !slices.Contains(allowed, chosen) {
		return "it takes " + cmp.Or(chosen, "none")
	}
	for _, s := range presets[i].Params {
		if !(operators.Choice{Values: []string{s.Value}}).Admits(o.Param(s.Name)) {
			return "it changes " + s.Name
		}
	}
	return ""
}

// overLimit words the first limit that is exceeded, and the value that does so.
func overLimit(l, most operators.Limits) (limit, value string) {
	switch {
	case exceeds(l.MemoryBytes, most.MemoryBytes):
		return "memory " + units.FormatSize(most.MemoryBytes), units.FormatSize(l.MemoryBytes)
	case exceeds(l.CPU, most.CPU):
		return fmt.Sprint("cpu ", most.CPU), fmt.Sprint(l.CPU)
	case exceeds(l.Timeout, most.Timeout):
		return "timeout " + units.FormatDuration(most.Timeout), units.FormatDuration(l.Timeout)
	}
	return "", ""
}

func describe(c operators.Choice) string {
	switch {
	case len(c.Values) > 0:
		return fmt.Sprintf("%.200s", strings.Join(c.Values, " or "))
	case c.Min == "":
		return "at most " + c.Max
	case c.Max == "":
		return "at least " + c.Min
	}
	return "from " + c.Min + " to " + c.Max
}

// lifeMisfits holds a query's life against a host's rules. A host cannot shorten it: that would stop the query everywhere.
func (t *Terms) lifeMisfits(levels []level) (found []Misfit) {
	check := func(key string, has, most Span) {
		if most.Length > 0 && (has.Length == 0 || has.Length > most.Length) {
			found = append(found, Misfit{Restriction: fmt.Sprintf("must be in a query whose %s is %s at most", key, units.FormatDuration(most.Length)), Level: most.Level})
		}
	}
	lifetime, idle := t.Life()
	mostLifetime, mostIdle := t.lifeBy(levels)
	check("lifetime", lifetime, mostLifetime)
	check("idle-timeout", idle, mostIdle)
	return found
}
