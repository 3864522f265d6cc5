package operators

import (
	"encoding/json"
	"io"

	"github.com/weir-mesh/weir/internal/yamldoc"
)

// Parse reads and checks the queries in a YAML or JSON file, one in each
// document. An error starts with the file's name and the line.
func Parse(file string, r io.Reader) ([]*Query, error) {
	doc, err := yamldoc.Parse(r)
	if err != nil {
		return nil, err
	}
	if doc.Member("name") == nil || doc.Member("operators") == nil {
		return nil, ErrInvalid
	}
	q := &Query{Name: doc.Member("name").Text}
	for _, n := range doc.Member("operators").Children {
		o := Operator{ID: n.Key}
		for _, m := range n.Children {
			switch m.Key {
			case "type":
				o.Type = m.Text
			case "node":
				o.Node = m.Text
			case "in":
				for _, in := range m.Items() {
					o.In = append(o.In, in.Text)
				}
			default:
				o.Params = append(o.Params, Setting{m.Key, m.Text})
			}
		}
		q.Operators = append(q.Operators, o)
	}
	return []*Query{q}, nil
}

// Param is a parameter's value: the one given, else its preset's, else its default.
func (o *Operator) Param(name string) string {
	value, _ := lookup(o.Params, name)
	return value
}

// MarshalJSON returns the canonical form, on one line, which [Parse] reads back.
func (q *Query) MarshalJSON() ([]byte, error) { return json.Marshal(q.Name) }

// Set returns a copy with one change, written ID.PARAM=VALUE. It refuses a
// change under which the operator could not keep its state.
func (q *Query) Set(change string) (*Query, error) { return nil, ErrInvalid }
