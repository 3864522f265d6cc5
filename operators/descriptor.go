package operators

import "slices"

// presetKey is the parameter that picks one of a type's presets.
const (
	presetKey     = "preset"
	presetSummary = "values for the parameters that are not given"
)

// Descriptor says what a type of operator takes and gives.
type Descriptor struct {
	Type    string `json:"type"`
	Summary string `json:"summary"`
	// Inputs are its ports, in the order of [Operator.In].
	Inputs []Port `json:"inputs,omitempty"`
	// Output says what it emits, and is empty if nothing can read from it.
	Output  string   `json:"output,omitempty"`
	Params  []Param  `json:"parameters,omitempty"`
	Presets []Preset `json:"presets,omitempty"`

	// The rest is set only for a type that users have added.
	Version string `json:"version,omitempty"`
	// Require holds for every implementation, and Limits unless the query gives its own.
	Require Require `json:"require,omitzero"`
	Limits  Limits  `json:"limits,omitzero"`
	// Implementations are in order of preference: a node runs the first that it fits.
	Implementations []Implementation `json:"implementations,omitempty"`
}

// Port takes one input, or if Many is set two or more.
type Port struct {
	Name string `json:"name"`
	Many bool   `json:"many,omitempty"`
}

// Param describes a parameter.
type Param struct {
	Name    string `json:"name"`
	Kind    Kind   `json:"kind"`
	Summary string `json:"summary"`
	// Required is set if it must be given, or come from a preset.
	Required bool   `json:"required,omitempty"`
	Default  string `json:"default,omitempty"`
	// Min and Max bound a number, a count or a duration. Of a span they bound the duration, and MaxCount the count.
	Min      string `json:"min,omitempty"`
	Max      string `json:"max,omitempty"`
	MaxCount int    `json:"max_count,omitempty"`
	// Values lists the words that it may be. Among them, pN stands for a percentile such as p95 or p99.9.
	Values []string `json:"values,omitempty"`
	// Fixed is set if [Query.Set] cannot change it, since the state depends on it.
	Fixed bool `json:"fixed,omitempty"`
}

// Kind is the form of a parameter's value.
type Kind string

// The kinds of parameter.
const (
	Text     Kind = "text"
	Subject  Kind = "subject" // may hold tokens such as {tank}
	Number   Kind = "number"
	Count    Kind = "count"
	Duration Kind = "duration"
	// Span is a duration, or a count of events.
	Span       Kind = "span"
	Condition  Kind = "condition"
	Expression Kind = "expression"
	// Fields maps names to expressions.
	Fields Kind = "fields"
)

// Preset is a named set of values, which an operator takes with `preset: NAME`.
type Preset struct {
	Name   string    `json:"name"`
	Params []Setting `json:"parameters"`
}

// Types describes the built-in types. The caller may change the result.
func Types() []Descriptor {
	return builtIn()
}

var types = builtIn()

func builtInNames() []string { return namesOf(types, func(d Descriptor) string { return d.Type }) }

func describe(name string) *Descriptor {
	for i := range types {
		if types[i].Type == name {
			return &types[i]
		}
	}
	return nil
}

func (d *Descriptor) param(name string) *Param {
	for i := range d.Params {
		if d.Params[i].Name == name {
			return &d.Params[i]
		}
	}
	return nil
}

func namesOf[T Descriptor | Param | Port | Operator | Preset | Implementation](all []T, name func(T) string) []string {
	names := slices.Grow([]string(nil), len(all))
	for _, one := range all {
		names = append(names, name(one))
	}
	return names
}
