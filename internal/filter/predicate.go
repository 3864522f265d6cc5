package filter

import "github.com/expr-lang/expr/ast"

// quantifier says how many items pass a test.
type quantifier struct {
	// settled is true once further items cannot change the result.
	settled func(passed, failed int) bool
	result  func(passed, failed int) value
}

var quantifiers = map[string]quantifier{
	"any":   {func(p, _ int) bool { return p > 0 }, func(p, _ int) value { return booleanOf(p > 0) }},
	"none":  {func(p, _ int) bool { return p > 0 }, func(p, _ int) value { return booleanOf(p == 0) }},
	"all":   {func(_, f int) bool { return f > 0 }, func(_, f int) value { return booleanOf(f == 0) }},
	"one":   {func(p, _ int) bool { return p > 1 }, func(p, _ int) value { return booleanOf(p == 1) }},
	"count": {func(_, _ int) bool { return false }, func(p, _ int) value { return numberOf(float64(p)) }},
}

var currentItem = term{name: "#", kind: unknown, eval: func(r *run) (value, error) { return r.item, nil }}

func (c *compiler) pointer(n *ast.PointerNode) term {
	switch n.Name {
	case "":
		return currentItem
	case "index":
		return term{name: "#index", kind: number, eval: func(r *run) (value, error) { return numberOf(float64(r.index)), nil }}
	}
	return c.refuse(n, "#"+clip(n.Name, 40)+" is unknown", "use # for the item, or #index")
}

// quantify compiles the only kind of loop. The parser has counted its arguments.
func (c *compiler) quantify(n ast.Node, name string, q quantifier, args []ast.Node) term {
	if c.inPredicate {
		return c.refuse(n, name+" is inside another loop", "use one loop at a time")
	}
	items, test, outer := c.typed(args[0], list), currentItem, c.price
	c.price, c.inPredicate = price{fixed: termWork}, true
	if predicate, ok := args[len(args)-1].(*ast.PredicateNode); ok {
		test = c.typed(predicate.Node, boolean)
	}
	// A turn may read its own item, and a few small fields beside the list.
	const nearby = 16
	turn := c.price
	perTurn := turn.fixed + nearby*(turn.perItem+turn.perByte)
	c.price, c.inPredicate = price{outer.fixed, outer.perItem + perTurn + turn.perItem, outer.perByte + turn.perByte}, false
	if written, ok := args[0].(*ast.ArrayNode); ok {
		turns := int64(len(written.Nodes))
		c.price = price{outer.fixed + turns*turn.fixed, outer.perItem + turns*turn.perItem, outer.perByte + turns*turn.perByte}
	}
	return term{name: name + "(" + items.name + ")", kind: q.result(0, 0).kind, eval: func(r *run) (value, error) {
		all, err := items.as(r, list)
		passed, failed := 0, 0
		for i := 0; i < len(all.items) && err == nil && !q.settled(passed, failed); i++ {
			if err := r.spend(1, turn.fixed); err != nil {
				return value{}, err
			}
			r.item, r.index = all.items[i], i
			var v value
			if v, err = test.as(r, boolean); v.isTrue() {
				passed++
			} else {
				failed++
			}
		}
		return q.result(passed, failed), err
	}}
}
