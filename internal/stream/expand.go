package stream

import "github.com/weir-mesh/weir/operators"

type spec struct{}

// Expand returns the steps of one run of a valid query, each after its inputs.
// Publishers gives, by a source's id, the nodes on which its publishers are, in
// the order in which they appeared. A source that is pinned ignores it.
func Expand(q *operators.Query, b Binding, publishers map[string][]string) []*Step {
	var steps []*Step
	keys := map[string][]string{}
	for i := range q.Operators {
		o := &q.Operators[i]
		s := Step{Key: o.ID, Operator: o, Node: o.Node, Subject: b.Fill(o.Param("subject")), query: q}
		nodes := []string{o.Node}
		if s.IsSource() && o.Node == "" {
			nodes = publishers[o.ID]
		}
		for port, in := range o.In {
			for _, key := range keys[in] {
				s.Inputs = append(s.Inputs, Input{key, port})
			}
		}
		for _, node := range nodes {
			if s.Node = node; s.IsSource() {
				s.Key = o.ID + "@" + node
			}
			s.Signature = hashOf([]byte(q.Name + " " + string(b) + " " + s.Key))
			steps, keys[o.ID] = append(steps, new(s)), append(keys[o.ID], s.Key)
		}
	}
	return steps
}

// Estimate is the step's output in bytes a second, given that of each of its
// Inputs. It is the user's rate, where there is one.
func (s *Step) Estimate(inputs []float64) float64 { return max(s.Operator.Rate, 100) }
