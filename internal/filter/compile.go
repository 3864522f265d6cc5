package filter

import (
	"fmt"
	"strconv"

	"github.com/expr-lang/expr/ast"
)

// term is a compiled part of an expression.
type term struct {
	// name stands for it in errors.
	name string
	kind kind
	// optional is set after ?., whose null is unequal to any value rather than a fault.
	optional bool
	eval     func(*run) (value, error)
}

func (t term) as(r *run, want kind) (value, error) {
	v, err := t.eval(r)
	if err != nil {
		return value{}, err
	}
	return t.convert(v, want)
}

func (t term) convert(v value, want kind) (value, error) {
	if v.kind != want {
		if v = v.toward(want); v.kind != want {
			return value{}, wrongKind(t.name, v.kind, want)
		}
	}
	return v, nil
}

func constant(name string, v value) term {
	return term{name: clip(name, 40), kind: v.kind, eval: func(*run) (value, error) { return v, nil }}
}

// compiler turns a syntax tree into terms, and adds up their price. After the
// first refusal it descends no further, and its terms must not run.
type compiler struct {
	refused      *refusal
	terms, depth int
	patternSteps int
	inPredicate  bool
	joinsText    bool
	makesObjects bool

	price     price
	ownBytes  int64
	readsData bool
}

func (c *compiler) refuse(n ast.Node, cause, remedy string) term {
	if c.refused == nil {
		c.refused = &refusal{n.Location().From, cause, remedy}
	}
	return term{kind: unknown}
}

func (c *compiler) term(n ast.Node) term { return c.lenient(n, false) }

// typed refuses a term that can never be of the kind.
func (c *compiler) typed(n ast.Node, want kind) term {
	t := c.term(n)
	c.expect(n, t, want)
	return t
}

func (c *compiler) expect(n ast.Node, t term, want kind) {
	if t.kind == unknown || want == unknown || t.kind == want {
		return
	}
	remedy := "give " + want.String() + " here"
	if want == boolean {
		remedy = "give a condition such as value > 3.5"
	}
	c.refuse(n, wrongKind(t.name, t.kind, want).Error(), remedy)
}

// lenient compiles a term in which, if mayLack is set, a missing field is null.
// It counts visits, not nodes: the parser shares nodes in a ?: b and a < b < c.
func (c *compiler) lenient(n ast.Node, mayLack bool) term {
	c.terms++
	c.depth++
	defer func() { c.depth-- }()
	switch {
	case c.refused != nil:
		return term{kind: unknown}
	case c.terms > maxTerms:
		return c.refuse(n, fmt.Sprintf("it has more than %d terms", maxTerms), "shorten it")
	case c.depth > maxNesting:
		return c.refuse(n, fmt.Sprintf("it is nested more than %d deep", maxNesting), "flatten it")
	}
	c.price.fixed += termWork

	switch n := n.(type) {
	case *ast.NilNode:
		return constant("nil", value{})
	case *ast.BoolNode:
		return constant(strconv.FormatBool(n.Value), booleanOf(n.Value))
	case *ast.IntegerNode:
		return constant(strconv.Itoa(n.Value), integerOf(int64(n.Value)))
	case *ast.FloatNode:
		return constant(strconv.FormatFloat(n.Value, 'g', -1, 64), numberOf(n.Value))
	case *ast.StringNode:
		c.ownBytes += int64(len(n.Value))
		return constant(strconv.Quote(n.Value), textOf(n.Value))
	case *ast.ArrayNode:
		return c.list(n)
	case *ast.MapNode:
		if c.makesObjects {
			return c.object(n)
		}
	case *ast.IdentifierNode:
		return c.identifier(n, mayLack)
	case *ast.MemberNode:
		return c.member(n, mayLack)
	case *ast.ChainNode:
		t := c.lenient(n.Node, true)
		t.optional = true
		return t
	case *ast.PointerNode:
		return c.pointer(n)
	case *ast.UnaryNode:
		return c.unary(n)
	case *ast.BinaryNode:
		return c.binary(n, mayLack)
	case *ast.ConditionalNode:
		return c.conditional(n)
	case *ast.BuiltinNode:
		return c.call(n, n.Name, n.Arguments)
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok {
			return c.call(n, callee.Value, n.Arguments)
		}
		return c.refuse(n, "values have no methods", `use a function or an operator, such as lower(unit) or unit contains "a"`)
	case *ast.VariableDeclaratorNode, *ast.SequenceNode:
		return c.refuse(n, "let and ; are not supported", "write one expression")
	case *ast.SliceNode:
		return c.refuse(n, "slices are not supported", "use an index, startsWith or endsWith")
	}
	return c.refuse(n, "this kind of literal is not supported", "use numbers, strings, booleans and lists")
}

func (c *compiler) list(n *ast.ArrayNode) term {
	items := c.each(n.Nodes)
	c.price.fixed += termWork * int64(len(items))
	return term{name: "the list", kind: list, eval: func(r *run) (v value, err error) {
		v = value{kind: list, items: make([]value, len(items))}
		for i := 0; i < len(items) && err == nil; i++ {
			v.items[i], err = items[i].eval(r)
		}
		return v, err
	}}
}

func (c *compiler) each(nodes []ast.Node) []term {
	terms := make([]term, len(nodes))
	for i, n := range nodes {
		terms[i] = c.term(n)
	}
	return terms
}

func (c *compiler) conditional(n *ast.ConditionalNode) term {
	condition, yes := c.typed(n.Cond, boolean), c.term(n.Exp1)
	no := c.sibling(n.Exp2, false)
	return term{name: "the result of ? :", kind: either(yes, no), eval: func(r *run) (value, error) {
		v, err := condition.as(r, boolean)
		switch {
		case err != nil:
			return value{}, err
		case v.isTrue():
			return yes.eval(r)
		}
		return no.eval(r)
	}}
}

// sibling compiles the next link of a chain such as a || b || c, which is no nesting.
func (c *compiler) sibling(n ast.Node, mayLack bool) term {
	c.depth--
	defer func() { c.depth++ }()
	return c.lenient(n, mayLack)
}

func either(a, b term) kind {
	if a.kind == b.kind {
		return a.kind
	}
	return unknown
}
