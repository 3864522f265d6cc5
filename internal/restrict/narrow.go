package restrict

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/units"
	"github.com/weir-mesh/weir/operators"
)

// Every level's rules hold, whatever a lower one says. One that says more is refused all the
// same, or its author would believe in a freedom that nobody has.

// CheckNode finds a domain that widens the system level.
func CheckNode(r *operators.Restrictions) error {
	for _, d := range r.Domains {
		if err := narrows(domainLevel("", d), []level{systemLevel("", r)}); err != nil {
			return err
		}
	}
	return nil
}

func narrows(lower level, above []level) error {
	for i := range lower.rules {
		for _, upper := range above {
			for j := range upper.rules {
				if what := widens(&lower.rules[i], &upper.rules[j]); what != "" && covers(upper.rules[j].Types, lower.rules[i].Types) {
					return widening(lower.name, what, upper.name)
				}
			}
		}
	}
	return nil
}

func widening(lower, what, upper string) error {
	return fmt.Errorf("%s goes beyond %s (set at %s); a level may only narrow those above it", lower, what, upper)
}

// covers reports whether a rule for some types plainly binds all that one for others does.
func covers(upper, lower []string) bool {
	if len(upper) == 0 {
		return !slices.Contains(lower, "source") && !slices.Contains(lower, "sink")
	}
	return len(lower) > 0 && subset(lower, upper)
}

func subset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(one string) bool { return !slices.Contains(all, one) })
}

// widens words the first bound of the upper rule that the lower goes beyond.
func widens(lower, upper *operators.Rule) string {
	if limit, _ := overLimit(lower.Limits, upper.Limits); limit != "" {
		return "the limit of " + limit
	}
	for _, c := range lower.Params {
		for _, most := range upper.Params {
			stated := slices.DeleteFunc(slices.Concat(c.Values, []string{c.Min, c.Max}), func(value string) bool { return value == "" })
			if c.Name == most.Name && slices.ContainsFunc(stated, func(value string) bool { return !most.Admits(value) }) {
				return c.Name + " " + describe(most)
			}
		}
	}
	switch {
	case exceeds(lower.Lifetime, upper.Lifetime):
		return "the lifetime of " + units.FormatDuration(upper.Lifetime)
	case exceeds(lower.IdleTimeout, upper.IdleTimeout):
		return "the idle-timeout of " + units.FormatDuration(upper.IdleTimeout)
	case len(upper.Presets) > 0 && !subset(lower.Presets, upper.Presets):
		return "the presets " + strings.Join(upper.Presets, ", ")
	}
	return widensRequire(lower.Require, upper.Require)
}

// widensRequire has nothing to say of groups, since a node may be in any two.
func widensRequire(lower, upper operators.Require) string {
	for _, label := range upper.Labels {
		if slices.ContainsFunc(lower.Labels, func(l operators.Setting) bool { return l.Name == label.Name && l.Value != label.Value }) {
			return "the label " + label.Name + "=" + label.Value
		}
	}
	switch {
	case len(upper.Nodes) > 0 && !subset(lower.Nodes, upper.Nodes):
		return fmt.Sprintf("the nodes %.200s", strings.Join(upper.Nodes, ", "))
	case lower.FreeMemoryBytes > 0 && lower.FreeMemoryBytes < upper.FreeMemoryBytes:
		return "the free-memory of " + units.FormatSize(upper.FreeMemoryBytes)
	}
	return ""
}
