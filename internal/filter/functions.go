package filter

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
)

// function takes one argument.
type function struct {
	takes, gives kind
	// perByte is the work for each byte of a string.
	perByte int64
	// apply's error follows the argument's name.
	apply func(value) (value, error)
}

var functions = map[string]function{
	"abs":      onNumber(math.Abs),
	"ceil":     onNumber(math.Ceil),
	"floor":    onNumber(math.Floor),
	"round":    onNumber(math.Round),
	"sqrt":     onNumber(math.Sqrt),
	"lower":    onText(strings.ToLower),
	"upper":    onText(strings.ToUpper),
	"trim":     onText(strings.TrimSpace),
	"len":      {unknown, number, textWork, length},
	"float":    {unknown, number, 0, toFloat},
	"int":      {unknown, number, 0, toInt},
	"string":   {unknown, text, 0, toText},
	"type":     {unknown, text, 0, typeName},
	"date":     {text, number, 0, toDate},
	"duration": {text, number, 0, toDuration},
}

// folds take numbers, and lists of them.
var folds = map[string]func(a, b float64) float64{
	"min": math.Min, "max": math.Max, "sum": arithmetic["+"], "mean": arithmetic["+"],
}

var affixTests = map[string]string{"hasPrefix": "startsWith", "hasSuffix": "endsWith"}

func (c *compiler) call(n ast.Node, name string, args []ast.Node) term {
	if q, ok := quantifiers[name]; ok {
		return c.quantify(n, name, q, args)
	}
	f, isFunction := functions[name]
	switch {
	case isFunction && len(args) == 1:
		return c.function(name, f, c.typed(args[0], f.takes))
	case isFunction:
		return c.refuse(n, name+" takes one argument", "write it like "+name+"(value)")
	case affixTests[name] != "" && len(args) == 2:
		test := c.textTest(c.typed(args[0], text), c.typed(args[1], text), textTests[affixTests[name]])
		return term{name: name + "(…)", kind: boolean, eval: test}
	case affixTests[name] != "":
		return c.refuse(n, name+" takes two arguments", "write it like "+name+`(unit, "m")`)
	case folds[name] != nil:
		return c.fold(n, name, args)
	case name == "now":
		return c.refuse(n, "an expression has no clock", "use max-age to leave out old events")
	}
	known := slices.Concat(slices.Collect(maps.Keys(functions)), slices.Collect(maps.Keys(folds)),
		slices.Collect(maps.Keys(quantifiers)), slices.Collect(maps.Keys(affixTests)))
	slices.Sort(known)
	return c.refuse(n, "there is no function "+clip(name, 40), "use one of "+strings.Join(known, ", "))
}

func (c *compiler) function(name string, f function, arg term) term {
	c.price.perByte += f.perByte
	if f.takes != number {
		c.price.fixed += callWork
	}
	if f.gives == text {
		c.price.perByte += f.perByte // another case may take more bytes
		c.ownBytes += maxNumberBytes
	}
	return term{name: clip(name+"("+arg.name+")", 64), kind: f.gives, eval: func(r *run) (value, error) {
		v, err := arg.eval(r)
		if err == nil && f.takes != unknown {
			v, err = arg.convert(v, f.takes)
		}
		if err == nil {
			err = r.spend(len(v.text), f.perByte)
		}
		if err != nil {
			return value{}, err
		}
		if v, err = f.apply(v); err != nil {
			return value{}, fmt.Errorf("%s %w", arg.name, err)
		}
		return v, nil
	}}
}

func onNumber(f func(float64) float64) function {
	return function{number, number, 0, func(v value) (value, error) {
		if x := f(v.number); finite(x) {
			return numberOf(x), nil
		}
		return value{}, errors.New("is out of the function's range")
	}}
}

func onText(f func(string) string) function {
	return function{text, text, caseWork, func(v value) (value, error) { return textOf(f(v.text)), nil }}
}

func length(v value) (value, error) {
	if v.kind != text && v.kind != list && v.kind != object {
		return value{}, fmt.Errorf("is %v, which has no length", v.kind)
	}
	return numberOf(float64(utf8.RuneCountInString(v.text) + len(v.items))), nil
}

func toFloat(v value) (value, error) {
	if v.kind == text && len(v.text) <= maxNumberBytes {
		if n, ok := parseNumber(strings.TrimSpace(v.text)); ok {
			return n, nil
		}
	}
	if v.kind != number {
		return value{}, fmt.Errorf("is %v that spells no number", v.kind)
	}
	return v, nil
}

func toInt(v value) (value, error) {
	v, err := toFloat(v)
	v.number = math.Trunc(v.number)
	return v, err
}

func toText(v value) (value, error) {
	if spelling, ok := spell(v); ok {
		return textOf(spelling), nil
	}
	return value{}, fmt.Errorf("is %v, not a string, number or boolean", v.kind)
}

// typeName uses expr's names. Every number is a float, as when expr reads JSON.
func typeName(v value) (value, error) {
	return textOf([...]string{"nil", "bool", "float", "string", "array", "map"}[v.kind]), nil
}

func toDate(v value) (value, error) {
	layout := time.RFC3339
	switch {
	case len(v.text) == len(time.DateOnly):
		layout = time.DateOnly
	case len(v.text) == len(time.DateTime):
		layout = time.DateOnly + v.text[10:11] + time.TimeOnly
	}
	t, err := time.ParseInLocation(layout, clip(v.text, maxNumberBytes), time.UTC)
	if err != nil {
		return value{}, errors.New("is not a time such as 2030-01-02T15:04:05Z")
	}
	return numberOf(float64(t.Unix()) + float64(t.Nanosecond())/1e9), nil
}

func toDuration(v value) (value, error) {
	d, err := time.ParseDuration(clip(v.text, maxNumberBytes))
	if err != nil {
		return value{}, errors.New("is not a duration such as 250ms")
	}
	return numberOf(d.Seconds()), nil
}
