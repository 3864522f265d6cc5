package placertest

import (
	"encoding/json"
	"fmt"
)

type queryJSON struct {
	Name      string                  `json:"name"`
	Operators map[string]operatorJSON `json:"operators"`
}

type operatorJSON struct {
	Type    Type              `json:"type"`
	In      inputsJSON        `json:"in,omitempty"`
	Subject string            `json:"subject,omitempty"`
	Where   string            `json:"where,omitempty"`
	Set     map[string]string `json:"set,omitempty"`
	Fn      string            `json:"fn,omitempty"`
	Window  string            `json:"window,omitempty"`
	Within  string            `json:"within,omitempty"`
	Node    string            `json:"node,omitempty"`
	Rate    float64           `json:"rate,omitempty"`
}

// inputsJSON is a bare name if there is one input.
type inputsJSON []string

func (in inputsJSON) MarshalJSON() ([]byte, error) {
	if len(in) == 1 {
		return json.Marshal(in[0])
	}
	return json.Marshal([]string(in))
}

// MarshalJSON writes the query format on one line. Each query has subjects of its own, so none share an operator.
// No rewrite applies either, which would change the optimum: aggregates are medians, which cannot
// be split, and what follows a union is never a filter.
func (q Query) MarshalJSON() ([]byte, error) {
	out := queryJSON{Name: q.Name, Operators: map[string]operatorJSON{}}
	for _, o := range q.Operators {
		j := operatorJSON{Type: o.Type, Node: o.Node, Rate: o.Rate}
		for _, in := range o.Inputs {
			j.In = append(j.In, q.Operators[in].ID)
		}
		switch o.Type {
		case Source, Sink:
			j.Subject = fmt.Sprintf("%s.%s", q.Name, o.ID)
		case Filter:
			j.Where = "value != 0"
		case Map:
			j.Set = map[string]string{"scaled": "value * 2"}
		case Aggregate:
			j.Fn, j.Window = "median", "10s"
		case Join:
			j.Within, j.Set = "2s", map[string]string{"value": "left.value + right.value"}
		case Union:
		}
		out.Operators[o.ID] = j
	}
	return json.Marshal(out)
}
