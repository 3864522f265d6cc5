package filter

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
)

var errLargeResult = fmt.Errorf("the result is over %d KiB, the most that an expression makes", maxBodyBytes>>10)

// Value is what an expression gives, or an event's data. Its zero value is null.
type Value struct{ v value }

// Field is a member of an object.
type Field struct {
	Name  string
	Value Value
}

// Value runs an expression of any result.
func (p *Program) Value(in *Input) (Value, error) {
	in.run = run{in: in, left: p.allowance(in)}
	v, err := p.root.eval(&in.run)
	return Value{v}, err
}

// Data is the event's data as expressions see it, so a bare number is {"value":…}.
func (in *Input) Data() (Value, error) {
	v, err := in.readData()
	return Value{v}, err
}

// Text is not ok unless it is a string.
func (v Value) Text() (string, bool) { return v.v.text, v.v.kind == text }

// Number is not ok unless it is a number, or an extension attribute that spells one.
func (v Value) Number() (float64, bool) {
	n := v.v.toward(number)
	return n.number, n.kind == number
}

// With returns an object with these fields replaced or added. It fails for anything but an object.
func (v Value) With(fields []Field) (Value, error) {
	if v.v.kind != object {
		return Value{}, wrongKind(dataName, v.v.kind, object)
	}
	items := append(make([]value, 0, len(v.v.items)+len(fields)), v.v.items...)
	for _, field := range fields {
		item, found := field.Value.v, false
		item.key = field.Name
		for i := range items {
			if items[i].key == item.key {
				items[i], found = item, true
			}
		}
		if !found {
			items = append(items, item)
		}
	}
	return Value{value{kind: object, items: items}}, nil
}

// AppendJSON fails for a value that is too large for an expression to read again.
func (v Value) AppendJSON(dst []byte) ([]byte, error) { return v.encode(dst, false) }

// Key is its JSON with members sorted, so that equal values have equal keys.
func (v Value) Key() (string, error) {
	var room [64]byte
	key, err := v.encode(room[:0], true)
	return string(key), err
}

func (v Value) encode(dst []byte, sorted bool) ([]byte, error) {
	limit := len(dst) + maxBodyBytes
	if dst = v.v.appendJSON(dst, sorted, limit); len(dst) > limit {
		return nil, errLargeResult
	}
	return dst, nil
}

// appendJSON stops soon after dst has passed the limit.
func (v value) appendJSON(dst []byte, sorted bool, limit int) []byte {
	switch {
	case v.kind == null:
		return append(dst, "null"...)
	case v.kind == text:
		return AppendText(dst, v.text)
	case v.kind == boolean, v.kind == number && v.excess != 0:
		spelling, _ := spell(v)
		return append(dst, spelling...)
	case v.kind == number:
		return AppendNumber(dst, v.number)
	}
	items, brackets := v.items, "[]"
	if v.kind == object {
		if brackets = "{}"; sorted {
			items = slices.SortedStableFunc(slices.Values(items), func(a, b value) int { return strings.Compare(a.key, b.key) })
		}
	}
	dst = append(dst, brackets[0])
	for i := 0; i < len(items) && len(dst) <= limit; i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		if v.kind == object {
			dst = append(AppendText(dst, items[i].key), ':')
		}
		dst = items[i].appendJSON(dst, sorted, limit)
	}
	return append(dst, brackets[1])
}

// AppendNumber appends a number as JSON, or null for one that is not finite.
func AppendNumber(dst []byte, x float64) []byte {
	switch size := math.Abs(x); {
	case !finite(x):
		return append(dst, "null"...)
	case size < 1<<63 && x == math.Trunc(x):
		return strconv.AppendInt(dst, int64(x), 10)
	case size < 1e-6 || size >= 1e21:
		return strconv.AppendFloat(dst, x, 'e', -1, 64)
	}
	return strconv.AppendFloat(dst, x, 'f', -1, 64)
}

// AppendText appends a JSON string, with U+FFFD for each byte that is not UTF-8.
func AppendText(dst []byte, s string) []byte {
	dst = append(dst, '"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			dst = append(dst, '\\', byte(r))
		case r < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, r)
		default:
			dst = utf8.AppendRune(dst, r)
		}
	}
	return append(dst, '"')
}

func (c *compiler) object(n *ast.MapNode) term {
	var names []string
	var members []term
	for _, node := range n.Pairs {
		pair, _ := node.(*ast.PairNode) // the parser makes nothing else
		name, ok := pair.Key.(*ast.StringNode)
		if !ok || slices.Contains(names, name.Value) {
			return c.refuse(pair.Key, "each key must be a name, and come once", `write it like {"state": "off"}`)
		}
		c.ownBytes += int64(len(name.Value))
		names, members = append(names, name.Value), append(members, c.term(pair.Value))
	}
	c.price.fixed += termWork * int64(len(members))
	return term{name: "the object", kind: object, eval: func(r *run) (v value, err error) {
		v = value{kind: object, items: make([]value, len(members))}
		for i := 0; i < len(members) && err == nil; i++ {
			v.items[i], err = members[i].eval(r)
			v.items[i].key = names[i]
		}
		return v, err
	}}
}
