package filter

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/expr-lang/expr/ast"
)

const (
	maxPatternBytes = 256
	// maxPatternSteps is for all the patterns of an expression, with repeats written out.
	maxPatternSteps = 500
)

// Go folds the case of a class one character at a time, which takes
// milliseconds for a range that spans Unicode.
var (
	ignoresCase = regexp.MustCompile(`\(\?[a-zA-Z]*i`)
	wideClass   = regexp.MustCompile(`-(\\x\{|[^\x00-\x{52f}])|\\[pP]`)
)

func (c *compiler) matches(n *ast.BinaryNode, left term) func(*run) (value, error) {
	c.expect(n.Left, left, text)
	pattern, steps := c.pattern(n.Right)
	c.price.fixed += callWork + steps*patternWork
	c.price.perByte += steps * patternWork
	return func(r *run) (value, error) {
		v, err := left.as(r, text)
		if err == nil {
			err = r.spend(len(v.text)+1, steps*patternWork)
		}
		return booleanOf(err == nil && pattern.MatchString(v.text)), err
	}
}

func (c *compiler) pattern(n ast.Node) (*regexp.Regexp, int64) {
	literal, ok := n.(*ast.StringNode)
	switch {
	case !ok:
		c.refuse(n, "the pattern is not a constant", `write it as a string, such as "^pump-[0-9]+$"`)
	case len(literal.Value) > maxPatternBytes:
		c.refuse(n, fmt.Sprintf("the pattern is longer than %d bytes", maxPatternBytes), "shorten it")
	case ignoresCase.MatchString(literal.Value) && wideClass.MatchString(literal.Value):
		c.refuse(n, "the pattern ignores case in a wide Unicode class", "leave out (?i), and match lower(…)")
	}
	if c.refused != nil {
		return nil, 0
	}
	var pattern *regexp.Regexp
	steps := 1
	tree, err := syntax.Parse(literal.Value, syntax.Perl)
	if err == nil {
		steps += countSteps(tree)
		// A class such as \pL is one step, but takes long to build.
		c.patternSteps += steps + 10*strings.Count(strings.ToLower(literal.Value), `\p`)
		if c.patternSteps > maxPatternSteps {
			c.refuse(n, fmt.Sprintf("the patterns have more than %d steps", maxPatternSteps), "use fewer or smaller repeats")
			return nil, 0
		}
		pattern, err = regexp.Compile(literal.Value)
	}
	if err != nil {
		c.refuse(n, clip(err.Error(), 120), "write the pattern in RE2's syntax")
	}
	return pattern, int64(steps)
}

func countSteps(tree *syntax.Regexp) int {
	steps := 1
	if tree.Op == syntax.OpLiteral {
		steps = len(tree.Rune)
	}
	for _, part := range tree.Sub {
		steps += countSteps(part)
	}
	if tree.Op == syntax.OpRepeat {
		steps *= max(tree.Min, tree.Max, 1)
	}
	return min(steps, maxPatternSteps+1)
}
