package filter

import (
	"fmt"
	"math"
	"strings"

	"github.com/expr-lang/expr/ast"
)

func (c *compiler) ordering(n *ast.BinaryNode, left term) func(*run) (value, error) {
	right := c.term(n.Right)
	want := c.numbersOrStrings(n, left, right)
	if want != number {
		c.price.perByte += textWork
	}
	holds := [...]bool{n.Operator[0] == '<', strings.HasSuffix(n.Operator, "="), n.Operator[0] == '>'}
	return func(r *run) (value, error) {
		a, b, err := alike(r, left, right, want)
		if err == nil {
			err = r.spend(min(len(a.text), len(b.text)), textWork)
		}
		return booleanOf(err == nil && holds[a.compare(b)+1]), err
	}
}

// equality takes unlike kinds for a fault, or else value != 3 would pass "3".
func (c *compiler) equality(n *ast.BinaryNode, left term) func(*run) (value, error) {
	right, wanted := c.term(n.Right), n.Operator == "=="
	if left.kind != unknown { // the one to blame goes first
		left, right = right, left
	}
	if left.kind == null || right.kind == null {
		return func(r *run) (value, error) {
			a, b, err := both(r, left, right)
			return booleanOf((a.kind == b.kind) == wanted), err
		}
	}
	if right.kind == list || right.kind == object {
		c.refuse(n, "lists and objects cannot be compared", "compare their items, or their len")
	}
	c.expect(n, left, right.kind)
	if right.kind == text || right.kind == unknown {
		c.price.perByte += textWork
	}
	return func(r *run) (value, error) {
		a, b, err := both(r, left, right)
		a, b = a.toward(b.kind), b.toward(a.kind)
		switch {
		case err != nil:
			return value{}, err
		case a.kind == null && left.optional, b.kind == null && right.optional:
			return booleanOf((a.kind == b.kind) == wanted), nil
		case b.kind == null && a.kind != null:
			return value{}, wrongKind(right.name, null, a.kind)
		case a.kind != b.kind:
			return value{}, wrongKind(left.name, a.kind, b.kind)
		case a.kind == list || a.kind == object:
			return value{}, fmt.Errorf("%s is %v, which cannot be compared", left.name, a.kind)
		}
		same, err := r.equal(a, b)
		return booleanOf(same == wanted), err
	}
}

func (r *run) equal(a, b value) (bool, error) {
	if a.kind != b.kind || a.kind == list || a.kind == object || len(a.text) != len(b.text) {
		return false, nil
	}
	err := r.spend(len(a.text), textWork)
	return err == nil && a.compare(b) == 0, err
}

func (c *compiler) membership(n *ast.BinaryNode, left term) func(*run) (value, error) {
	if bounds, ok := n.Right.(*ast.BinaryNode); ok && bounds.Operator == ".." {
		c.expect(n.Left, left, number)
		return inRange(left, c.typed(bounds.Left, number), c.typed(bounds.Right, number))
	}
	right := c.term(n.Right)
	if right.kind != object {
		c.expect(n.Right, right, list)
	}
	literal, written := n.Right.(*ast.ArrayNode)
	if written {
		c.price.fixed += termWork * int64(len(literal.Nodes))
	} else {
		c.price.perItem += termWork
	}
	c.price.perByte += 2 * textWork
	return func(r *run) (value, error) {
		a, b, err := both(r, left, right)
		switch {
		case err != nil, b.kind == null && right.optional:
			return booleanOf(false), err
		case b.kind == object && a.kind == text:
			_, found, err := r.lookup(b, a.text)
			return booleanOf(found), err
		case b.kind == object:
			return value{}, wrongKind(left.name, a.kind, text)
		case b.kind != list:
			return value{}, wrongKind(right.name, b.kind, list)
		}
		found, anyAlike, err := r.search(b.items, a)
		if err == nil && written && !anyAlike && len(b.items) > 0 && (a.kind != null || !left.optional) {
			err = wrongKind(left.name, a.kind, b.items[0].kind)
		}
		return booleanOf(found), err
	}
}

// search also reports whether any item is of the wanted one's kind.
func (r *run) search(items []value, wanted value) (found, anyAlike bool, err error) {
	err = r.spend(len(items), termWork)
	asNumber := wanted.toward(number)
	for i := 0; i < len(items) && !found && err == nil; i++ {
		v := asNumber
		if items[i].kind != number {
			v = wanted.toward(items[i].kind)
		}
		anyAlike = anyAlike || v.kind == items[i].kind
		found, err = r.equal(v, items[i])
	}
	return found, anyAlike, err
}

// inRange holds for whole numbers only, as a range is a list of them in expr.
func inRange(x, from, to term) func(*run) (value, error) {
	return func(r *run) (value, error) {
		v, err := x.as(r, number)
		if err != nil {
			return value{}, err
		}
		least, most, err := bothAs(r, from, to, number)
		return booleanOf(v.number == math.Trunc(v.number) && v.compare(least) >= 0 && v.compare(most) <= 0), err
	}
}
