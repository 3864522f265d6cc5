package stream

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/operators"
)

// Binding gives values to a template's tokens. It is written as
// "site=north tank=7", sorted by token, and is empty for a query that is no template.
type Binding string

// Tokens lists the tokens of a query's sources, sorted. A template runs once for each Binding of them all.
func Tokens(q *operators.Query) []string {
	var tokens []string
	for i := range q.Operators {
		if o := &q.Operators[i]; o.Type == "source" {
			for part := range strings.SplitSeq(o.Param("subject"), ".") {
				if token, ok := tokenOf(part); ok {
					tokens = append(tokens, token)
				}
			}
		}
	}
	slices.Sort(tokens)
	return slices.Compact(tokens)
}

func tokenOf(part string) (string, bool) {
	if len(part) > 2 && part[0] == '{' && part[len(part)-1] == '}' {
		return part[1 : len(part)-1], true
	}
	return "", false
}

// Pattern is a source's or sink's subject with * for each token.
func Pattern(template string) string { return Binding("").Fill(template) }

// Bind returns the values that a concrete subject gives a source's tokens, and is
// not ok if it does not match. Where the source has only some of the query's
// tokens the binding is partial: it starts no run, and the subject feeds every run that Covers it.
func Bind(template, concrete string) (Binding, bool) {
	var pairs []string
	values := strings.Split(concrete, ".")
	parts := strings.Split(template, ".")
	open := parts[len(parts)-1] == ">"
	if len(values) < len(parts) || len(values) > len(parts) && !open {
		return "", false
	}
	for i, part := range parts {
		if token, ok := tokenOf(part); ok {
			pairs = append(pairs, token+"="+values[i])
		} else if part != "*" && part != ">" && part != values[i] {
			return "", false
		}
	}
	name := func(pair string) string { return pair[:strings.IndexByte(pair, '=')] }
	slices.SortFunc(pairs, func(a, b string) int { return strings.Compare(name(a), name(b)) })
	return Binding(strings.Join(pairs, " ")), true
}

// Value is a token's value, or empty.
func (b Binding) Value(token string) string {
	for pair := range strings.SplitSeq(string(b), " ") {
		if name, value, _ := strings.Cut(pair, "="); name == token {
			return value
		}
	}
	return ""
}

// Complete reports whether it binds all these tokens.
func (b Binding) Complete(tokens []string) bool {
	return !slices.ContainsFunc(tokens, func(token string) bool { return b.Value(token) == "" })
}

// Covers reports whether it gives every token of part the same value.
func (b Binding) Covers(part Binding) bool {
	for pair := range strings.SplitSeq(string(part), " ") {
		if name, value, ok := strings.Cut(pair, "="); ok && b.Value(name) != value {
			return false
		}
	}
	return true
}

// Fill puts its values in a subject, and * for a token that it lacks.
func (b Binding) Fill(template string) string {
	if !strings.Contains(template, "{") {
		return template
	}
	parts := strings.Split(template, ".")
	for i, part := range parts {
		if token, ok := tokenOf(part); ok {
			parts[i] = cmp.Or(b.Value(token), "*")
		}
	}
	return strings.Join(parts, ".")
}
