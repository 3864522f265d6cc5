package yamldoc

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

const schemaURL = "urn:weir:schema"

// jsonNumber has a short exponent, since the validator computes with exact fractions.
var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$`)

// Schema checks documents. The title of each of its subschemas completes the
// remedy "give …" for a value that fails it.
type Schema struct {
	root  *jsonschema.Schema
	byURL map[string]*jsonschema.Schema
}

// Compile reads a JSON Schema that refers to no other.
func Compile(source string) (*Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(source))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource(schemaURL, document); err != nil {
		return nil, err
	}
	root, err := compiler.Compile(schemaURL)
	if err != nil {
		return nil, err
	}
	s := &Schema{root, map[string]*jsonschema.Schema{}}
	s.index(root)
	return s, nil
}

func (s *Schema) index(part *jsonschema.Schema) {
	if part == nil || s.byURL[part.Location] != nil {
		return
	}
	s.byURL[part.Location] = part
	additional, _ := part.AdditionalProperties.(*jsonschema.Schema)
	for _, child := range append(slices.Collect(maps.Values(part.Properties)), part.Ref, part.Items2020, additional) {
		s.index(child)
	}
}

// Check returns the document's first fault as an *Error. An unknown key comes
// before others, since a misspelt one causes them.
func (s *Schema) Check(doc *Node) error {
	err := s.root.Validate(doc.json())
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err
	}
	return slices.MinFunc(s.faults(doc, failure), func(a, b fault) int {
		return cmp.Or(a.rank-b.rank, a.line-b.line, strings.Compare(a.message, b.message))
	}).asError()
}

type fault struct {
	rank, line int
	message    string
}

func (f fault) asError() error { return faultAt(f.line, f.message) }

func (s *Schema) faults(doc *Node, failure *jsonschema.ValidationError) []fault {
	var faults []fault
	for _, cause := range failure.Causes {
		faults = append(faults, s.faults(doc, cause)...)
	}
	if len(faults) > 0 {
		return faults
	}
	n, name := doc.find(failure.InstanceLocation)
	part := cmp.Or(s.byURL[failure.SchemaURL], &jsonschema.Schema{})
	remedy := "give " + cmp.Or(part.Title, "a value that the schema allows")
	switch k := failure.ErrorKind.(type) {
	case *kind.AdditionalProperties:
		first := n.Children[slices.IndexFunc(n.Children, func(member *Node) bool { return part.Properties[member.Key] == nil })]
		return []fault{{0, first.Line, unknownKey(first.Key, slices.Sorted(maps.Keys(part.Properties)))}}
	case *kind.Required:
		return []fault{{1, n.Line, fmt.Sprintf("%s has no %s; %s", name, strings.Join(k.Missing, " or "), remedy)}}
	}
	return []fault{{1, n.Line, fmt.Sprintf("%s is %s; %s", name, n.Describe(), remedy)}}
}

func unknownKey(key string, known []string) string {
	if nearest, ok := Nearest(key, known); ok {
		return fmt.Sprintf("unknown key %.64q; did you mean %q?", key, nearest)
	}
	return fmt.Sprintf("unknown key %.64q; the keys here are %s", key, strings.Join(known, ", "))
}

// Nearest finds the known word that was probably meant.
func Nearest(word string, known []string) (string, bool) {
	if len(known) == 0 {
		return "", false
	}
	fold := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	folded := fold(strings.ToLower(fmt.Sprintf("%.64s", word)))
	distance := func(candidate string) int {
		if len(folded) >= 3 && folded != fold(candidate) && strings.HasPrefix(fold(candidate), folded) {
			return 1 // an abbreviation
		}
		return levenshtein.ComputeDistance(folded, fold(candidate))
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	return nearest, distance(nearest) <= max(2, len(nearest)/3)
}

// find follows a path that the validator reported, and names what is there.
func (n *Node) find(path []string) (*Node, string) {
	name := "the file"
	for _, step := range path {
		if n.Kind == Map {
			n, name = n.Member(step), fmt.Sprintf("%.64s", step)
			continue
		}
		i, _ := strconv.Atoi(step)
		n, name = n.Children[i], fmt.Sprintf("item %d of %s", i+1, name)
	}
	return n, name
}

// Describe words the value for an error.
func (n *Node) Describe() string {
	switch n.Kind {
	case Null:
		return "empty"
	case List:
		return "a list"
	case Map:
		return "a map"
	}
	return fmt.Sprintf("%.64q", n.Text)
}

// json returns the value in the validator's terms.
func (n *Node) json() any {
	switch n.Kind {
	case Null:
		return nil
	case Bool:
		return strings.EqualFold(n.Text, "true")
	case Number:
		if jsonNumber.MatchString(n.Text) {
			return json.Number(n.Text)
		}
	case List:
		items := make([]any, len(n.Children))
		for i, item := range n.Children {
			items[i] = item.json()
		}
		return items
	case Map:
		members := make(map[string]any, len(n.Children))
		for _, member := range n.Children {
			members[member.Key] = member.json()
		}
		return members
	}
	return n.Text
}
