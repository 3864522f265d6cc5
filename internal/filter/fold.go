package filter

import (
	"fmt"

	"github.com/expr-lang/expr/ast"
)

// fold compiles min, max, sum or mean.
func (c *compiler) fold(n ast.Node, name string, nodes []ast.Node) term {
	if len(nodes) == 0 {
		return c.refuse(n, name+" has no arguments", "give it numbers, or a list of them")
	}
	if _, ok := nodes[len(nodes)-1].(*ast.PredicateNode); ok {
		return c.refuse(n, name+" takes one list", "write it like "+name+"([a, b])")
	}
	args, combine := c.each(nodes), folds[name]
	for i, arg := range args {
		if arg.kind != list {
			c.expect(nodes[i], arg, number)
		}
		if arg.kind != number {
			c.price.perItem += itemWork
		}
	}
	whole := clip(name+"("+args[0].name+")", 64)
	return term{name: whole, kind: number, eval: func(r *run) (value, error) {
		result, count := 0.0, 0.0
		for _, arg := range args {
			err := eachNumber(r, arg, func(x float64) {
				if count++; count > 1 {
					x = combine(result, x)
				}
				result = x
			})
			if err != nil {
				return value{}, err
			}
		}
		switch {
		case count == 0 && name != "sum":
			return value{}, fmt.Errorf("%s is empty, so it has no %s", args[0].name, name)
		case !finite(result):
			return value{}, fmt.Errorf("%s is no finite number", whole)
		case name == "mean":
			result /= count
		}
		return numberOf(result), nil
	}}
}

func eachNumber(r *run, arg term, take func(float64)) error {
	v, err := arg.eval(r)
	if err != nil {
		return err
	}
	if v.kind != list {
		v, err = arg.convert(v, number)
		take(v.number)
		return err
	}
	if err := r.spend(len(v.items), itemWork); err != nil {
		return err
	}
	for i := range v.items {
		item := v.items[i].toward(number)
		if item.kind != number {
			return wrongKind("an item of "+arg.name, item.kind, number)
		}
		take(item.number)
	}
	return nil
}
