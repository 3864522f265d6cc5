// Package operators reads and checks queries, and describes the types of
// operator that they are made of. docs/queries.md is the manual.
package operators

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/qos"
)

// ErrInvalid is wrapped by the error for a query, or a change to one, that is refused.
var ErrInvalid = errors.New("invalid query")

// ErrUnknownType is wrapped too if the cause is a type that is neither built in nor among those that [Parse] was given.
var ErrUnknownType = errors.New("unknown type of operator")

// Query is a graph of operators. One that comes from [Parse] or [Query.Set] is
// valid, and must not be changed.
type Query struct {
	Name string
	// Operators are in the file's order, except that each comes after its inputs.
	Operators []Operator
	// QoS holds attributes of a [qos.Offer], sorted by name.
	QoS []Setting
	// Domain puts it under that domain's rules, and Restrictions are those of its application.
	Domain       string
	Restrictions []Rule
	// Lifetime stops it so long after its submission, and IdleTimeout so long after its last event. Zero is never.
	Lifetime, IdleTimeout time.Duration
}

// Operator is one vertex of a query.
type Operator struct {
	ID, Type string
	// In lists the operators that feed it, in the order of its ports.
	In []string
	// Params are those that were given, sorted by name. The members of a
	// parameter such as set are named set.FIELD, and keep the file's order.
	Params []Setting
	// Node pins it to a node, and With to the node of another operator.
	Node, With string
	// Apart lists the operators that must run on other nodes.
	Apart   []string
	Require Require
	Limits  Limits
	// Rate is its expected output in bytes a second, or 0 if none was given.
	Rate float64
	// QoS overrides the query's for its output.
	QoS []Setting

	added *Descriptor
}

// Setting is a named value in its text form.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Operator returns the operator with that id, or nil.
func (q *Query) Operator(id string) *Operator {
	i := slices.IndexFunc(q.Operators, func(o Operator) bool { return o.ID == id })
	if i < 0 {
		return nil
	}
	return &q.Operators[i]
}

// Offer is the QoS of an operator's output: its own over the query's. For an
// id that no operator has, it is the query's.
func (q *Query) Offer(id string) qos.Offer {
	offer := qos.Offer{Priority: qos.DefaultPriority}
	settings := q.QoS
	if o := q.Operator(id); o != nil && len(o.QoS) > 0 {
		settings = slices.Concat(settings, o.QoS)
	}
	for _, s := range settings {
		_ = offer.Set(s.Name, s.Value) // Parse has checked it
	}
	return offer
}

// Param is a parameter's value: the one given, else its preset's, else its default.
func (o *Operator) Param(name string) string {
	if value, ok := lookup(o.Params, name); ok {
		return value
	}
	d := o.descriptor()
	if d == nil {
		return ""
	}
	chosen, _ := lookup(o.Params, presetKey)
	for _, preset := range d.Presets {
		if value, ok := lookup(preset.Params, name); ok && preset.Name == chosen {
			return value
		}
	}
	if p := d.param(name); p != nil {
		return p.Default
	}
	return ""
}

// sortSettings keeps the order among the members of one parameter.
func sortSettings(settings []Setting) {
	slices.SortStableFunc(settings, func(a, b Setting) int { return strings.Compare(a.param(), b.param()) })
}

// param is the name without the member that follows a dot.
func (s Setting) param() string {
	name, _, _ := strings.Cut(s.Name, ".")
	return name
}

func lookup(settings []Setting, name string) (string, bool) {
	for _, s := range settings {
		if s.Name == name {
			return s.Value, true
		}
	}
	return "", false
}
