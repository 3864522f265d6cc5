package filter

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/expr-lang/expr/ast"
)

const dataName = "the data"

func (c *compiler) identifier(n *ast.IdentifierNode, mayLack bool) term {
	data := term{name: dataName, kind: unknown, eval: func(r *run) (value, error) { return r.in.readData() }}
	switch n.Value {
	case "null":
		return constant("null", value{})
	case "event":
		return term{name: "event", kind: object, eval: func(r *run) (value, error) { return r.in.readAttributes() }}
	case "data":
		c.readsData = true
		return data
	}
	c.readsData = true
	c.ownBytes += int64(len(n.Value))
	return c.access(clip(n.Value, 64), data, constant(strconv.Quote(n.Value), textOf(n.Value)), mayLack)
}

func (c *compiler) member(n *ast.MemberNode, mayLack bool) term {
	owner, key := c.lenient(n.Node, mayLack), c.term(n.Property)
	if owner.kind != list {
		c.expect(n, owner, object)
	}
	name := owner.name
	if name == dataName {
		name = "data"
	}
	if s, ok := n.Property.(*ast.StringNode); ok && s.Value != "" && !strings.ContainsFunc(s.Value, isNoLetter) {
		name += "." + s.Value
	} else {
		name += "[" + key.name + "]"
	}
	return c.access(clip(name, 64), owner, key, mayLack)
}

func isNoLetter(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' }

// access reads a member of an object, or an item of a list.
func (c *compiler) access(name string, owner, key term, mayLack bool) term {
	c.priceLookup()
	keyName := key.name
	if key.kind == unknown {
		keyName = "named by " + keyName
	}
	return term{name: name, kind: unknown, eval: func(r *run) (value, error) {
		from, k, err := both(r, owner, key)
		switch {
		case err != nil, from.kind == null && mayLack:
			return value{}, err
		case from.kind == list && k.kind == number:
			v, ok := itemAt(from.items, k.number)
			if !ok && !mayLack {
				err = noItem(owner.name, keyName)
			}
			return v, err
		case k.kind == number:
			return value{}, wrongKind(owner.name, from.kind, list)
		case from.kind != object:
			return value{}, wrongKind(owner.name, from.kind, object)
		case k.kind != text:
			return value{}, wrongKind(key.name, k.kind, text)
		}
		v, ok, err := r.lookup(from, k.text)
		if err == nil && !ok && !mayLack {
			err = missing(owner.name, keyName, from)
		}
		return v, err
	}}
}

func (c *compiler) priceLookup() {
	c.price.perItem += itemWork
	c.price.perByte++
}

// lookup pays for the keys that it may compare: those of the same length.
func (r *run) lookup(from value, key string) (value, bool, error) {
	work := len(from.items) * itemWork
	for i := range from.items {
		if len(from.items[i].key) == len(key) {
			work += len(key)
		}
	}
	if err := r.spend(work, 1); err != nil {
		return value{}, false, err
	}
	v, ok := from.member(key)
	return v, ok, nil
}

// itemAt counts a negative index from the end.
func itemAt(items []value, index float64) (value, bool) {
	if index < 0 {
		index += float64(len(items))
	}
	if index < 0 || index >= float64(len(items)) || index != math.Trunc(index) {
		return value{}, false
	}
	return items[int(index)], true
}

func noItem(owner, index string) error { return fmt.Errorf("%s has no item %s", owner, index) }

func both(r *run, left, right term) (a, b value, err error) {
	if a, err = left.eval(r); err == nil {
		b, err = right.eval(r)
	}
	return a, b, err
}

func bothAs(r *run, left, right term, want kind) (a, b value, err error) {
	if a, err = left.as(r, want); err == nil {
		b, err = right.as(r, want)
	}
	return a, b, err
}
