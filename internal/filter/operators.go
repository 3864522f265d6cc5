package filter

import (
	"fmt"
	"math"
	"strings"

	"github.com/expr-lang/expr/ast"
)

var arithmetic = map[string]func(a, b float64) float64{
	"+":  func(a, b float64) float64 { return a + b },
	"-":  func(a, b float64) float64 { return a - b },
	"*":  func(a, b float64) float64 { return a * b },
	"/":  func(a, b float64) float64 { return a / b },
	"%":  remainder,
	"**": math.Pow,
	"^":  math.Pow,
}

var textTests = map[string]func(s, part string) bool{
	"contains": strings.Contains, "startsWith": strings.HasPrefix, "endsWith": strings.HasSuffix,
}

var errLongText = fmt.Errorf("+ makes a string of more than %d bytes", maxJoinedBytes)

// remainder avoids math.Mod, whose time grows with the quotient's exponent.
func remainder(a, b float64) float64 {
	const exact = 1 << 63
	if a == math.Trunc(a) && b == math.Trunc(b) && b != 0 && math.Abs(a) < exact && math.Abs(b) < exact {
		return float64(int64(a) % int64(b))
	}
	return math.FMA(-math.Trunc(a/b), b, a)
}

func (c *compiler) unary(n *ast.UnaryNode) term {
	want := number
	if n.Operator == "!" || n.Operator == "not" {
		want = boolean
	}
	operand, negative := c.typed(n.Node, want), n.Operator == "-"
	return term{name: clip(strings.Replace(n.Operator, "not", "!", 1)+operand.name, 64), kind: want, eval: func(r *run) (value, error) {
		v, err := operand.as(r, want)
		if want == boolean {
			v = booleanOf(!v.isTrue())
		} else if negative {
			v.number, v.excess = -v.number, -v.excess
		}
		return v, err
	}}
}

func (c *compiler) binary(n *ast.BinaryNode, mayLack bool) term {
	left := c.sibling(n.Left, n.Operator == "??")
	t := term{name: "the result of " + n.Operator, kind: boolean}
	switch n.Operator {
	case "&&", "and", "||", "or":
		c.expect(n.Left, left, boolean)
		t.eval = logical(left, c.typed(n.Right, boolean), n.Operator == "||" || n.Operator == "or")
	case "??":
		right := c.lenient(n.Right, mayLack)
		t.name, t.kind, t.eval = left.name, either(left, right), coalesce(left, right)
	case "==", "!=":
		t.eval = c.equality(n, left)
	case "<", "<=", ">", ">=":
		t.eval = c.ordering(n, left)
	case "in":
		t.eval = c.membership(n, left)
	case "matches":
		t.eval = c.matches(n, left)
	case "contains", "startsWith", "endsWith":
		c.expect(n.Left, left, text)
		t.eval = c.textTest(left, c.typed(n.Right, text), textTests[n.Operator])
	case "..":
		return c.refuse(n, "a range may only follow in", "write it like value in 1..10")
	default:
		return c.arithmetic(n, t.name, left, c.term(n.Right))
	}
	return t
}

func logical(left, right term, decisive bool) func(*run) (value, error) {
	return func(r *run) (value, error) {
		if v, err := left.as(r, boolean); err != nil || v.isTrue() == decisive {
			return v, err
		}
		return right.as(r, boolean)
	}
}

func coalesce(left, right term) func(*run) (value, error) {
	return func(r *run) (value, error) {
		if v, err := left.eval(r); err != nil || v.kind != null {
			return v, err
		}
		return right.eval(r)
	}
}

func (c *compiler) textTest(left, right term, test func(s, part string) bool) func(*run) (value, error) {
	c.price.perByte += 2 * textWork
	return func(r *run) (value, error) {
		a, b, err := bothAs(r, left, right, text)
		if err == nil {
			err = r.spend(len(a.text)+len(b.text), textWork)
		}
		return booleanOf(err == nil && test(a.text, b.text)), err
	}
}

func (c *compiler) arithmetic(n *ast.BinaryNode, name string, left, right term) term {
	result, operate := number, arithmetic[n.Operator]
	if operate == nil {
		return c.refuse(n, n.Operator+" is not supported", "leave it out")
	}
	if n.Operator == "+" {
		result = c.numbersOrStrings(n, left, right)
	} else {
		c.expect(n.Left, left, number)
		c.expect(n.Right, right, number)
	}
	if result != number {
		c.price.fixed += callWork
		if !c.joinsText {
			c.joinsText, c.ownBytes = true, c.ownBytes+maxJoinedBytes
		}
	}
	c.price.fixed += termWork
	notFinite := fmt.Errorf("%s is no finite number, as after a division by zero", name)
	return term{name: name, kind: result, eval: func(r *run) (value, error) {
		a, b, err := alike(r, left, right, result)
		switch {
		case err != nil:
			return value{}, err
		case a.kind == text && len(a.text)+len(b.text) > maxJoinedBytes:
			return value{}, errLongText
		case a.kind == text:
			return textOf(a.text + b.text), nil
		}
		if x := operate(a.number, b.number); finite(x) {
			return numberOf(x), nil
		}
		return value{}, notFinite
	}}
}

// numbersOrStrings returns the kind that both operands must have, if it is known.
func (c *compiler) numbersOrStrings(n *ast.BinaryNode, left, right term) kind {
	want := number
	switch {
	case left.kind == unknown && right.kind == unknown:
		return unknown
	case left.kind == text, left.kind == unknown && right.kind == text:
		want = text
	}
	c.expect(n.Left, left, want)
	c.expect(n.Right, right, want)
	return want
}

// alike evaluates two numbers or two strings.
func alike(r *run, left, right term, want kind) (a, b value, err error) {
	if want != unknown {
		return bothAs(r, left, right, want)
	}
	if a, b, err = both(r, left, right); err != nil {
		return a, b, err
	}
	if x, y := a.toward(number), b.toward(number); a.kind == text && b.kind == text && (x.kind == text || y.kind == text) {
		return a, b, nil
	}
	if a, err = left.convert(a, number); err == nil {
		b, err = right.convert(b, number)
	}
	return a, b, err
}
