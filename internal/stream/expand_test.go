package stream_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/operators"
)

func expanded(t *testing.T, body string, publishers map[string][]string) map[string]*stream.Step {
	t.Helper()
	queries, err := operators.Parse("q.yaml", strings.NewReader("name: q\noperators:\n"+body))
	if err != nil {
		t.Fatal(err)
	}
	steps := map[string]*stream.Step{}
	for _, s := range stream.Expand(queries[0], "", publishers) {
		steps[s.Key] = s
	}
	return steps
}

func TestAFilterMovesAheadOfAUnion(t *testing.T) {
	steps := expanded(t, `
  a:    {type: source, subject: a}
  b:    {type: source, subject: b}
  both: {type: union, in: [a, b]}
  high: {type: filter, in: both, where: value > 1}
  out:  {type: sink, in: high, subject: out}
`, map[string][]string{"a": {"n"}, "b": {"m"}})
	var read []string
	for _, s := range steps {
		if s.Operator.ID == "high" {
			for _, in := range s.Inputs {
				read = append(read, in.From)
			}
		}
	}
	if slices.Sort(read); !slices.Equal(read, []string{"a@n", "b@m"}) {
		t.Errorf("the filter reads %v", read)
	}
}

// A step that came between two that run could not tell what the second has taken.
func TestANewPublishersNodeOnlyAddsEdges(t *testing.T) {
	for _, pin := range []string{"", ", node: hub", ", with: a", ", with: out"} {
		body := `
  a:   {type: source, subject: a}
  sum: {type: aggregate, in: a, fn: sum, window: 1s` + pin + `}
  out: {type: sink, in: sum, subject: out}
`
		nodes := []string{"n", "m", "k"}
		for count := 1; count < len(nodes); count++ {
			after := expanded(t, body, map[string][]string{"a": nodes[:count+1]})
			for key, s := range expanded(t, body, map[string][]string{"a": nodes[:count]}) {
				if next := after[key]; next == nil || next.Signature != s.Signature || !slices.Equal(next.Inputs[:len(s.Inputs)], s.Inputs) {
					t.Errorf("%q with %d nodes: step %s has changed", pin, count, key)
				}
			}
			if part := after["sum#part@"+nodes[count]]; part == nil || part.Role != stream.Part {
				t.Errorf("%q: node %s has no part", pin, nodes[count])
			}
		}
	}
}

func TestSignaturesAreEqualAsFarAsQueriesAreAlike(t *testing.T) {
	signature := func(id, subject, where, fn string) [3]stream.ID {
		steps := expanded(t, `
  `+id+`: {type: source, subject: `+subject+`}
  f:   {type: filter, in: `+id+`, where: `+where+`}
  g:   {type: aggregate, in: f, fn: `+fn+`}
  out: {type: sink, in: g, subject: out}
`, map[string][]string{id: {"n"}})
		return [3]stream.ID{steps[id+"@n"].Signature, steps["f@n"].Signature, steps["g"].Signature}
	}
	base := signature("a", "x", "value > 1", "sum")
	for alike, other := range [][3]stream.ID{
		signature("a", "y", "value > 1", "sum"),
		signature("a", "x", "value > 2", "sum"),
		signature("a", "x", "value > 1", "max"),
		signature("renamed", "x", "value > 1", "sum"),
	} {
		for i := range other {
			if (other[i] == base[i]) != (i < alike) {
				t.Errorf("with %d steps alike, step %d is wrongly equal or unequal", alike, i)
			}
		}
	}
}
