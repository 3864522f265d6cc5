package filter

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

type kind uint8

const (
	null kind = iota
	boolean
	number
	text
	list
	object
	unknown // of a term: not known before it runs
)

func (k kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "a list", "an object", "any value"}[k]
}

// value is a JSON value. Its zero value is null.
type value struct {
	kind kind
	// untyped marks an extension attribute. A header carries it as text, so it
	// also serves as the number or boolean that it spells.
	untyped bool
	// excess is what number lost of a 64-bit integer, so that ids and times in
	// nanoseconds compare exactly.
	excess int16
	number float64 // 1 for true
	text   string
	items  []value // of a list or an object
	key    string  // set in an object's items
}

// maxNumberBytes bounds the text that is tried as a number.
const maxNumberBytes = 64

func numberOf(x float64) value { return value{kind: number, number: x} }
func textOf(s string) value    { return value{kind: text, text: s} }

func booleanOf(b bool) value {
	if b {
		return value{kind: boolean, number: 1}
	}
	return value{kind: boolean}
}

func integerOf(n int64) value {
	const low = 1<<11 - 1 // without these bits, a float64 holds any int64
	v := numberOf(float64(n))
	v.excess = int16(n&low) - int16(v.number-float64(n&^low))
	return v
}

// parseNumber is not ok for what is no finite number.
func parseNumber(s string) (value, bool) {
	if len(s) > 15 && !strings.ContainsAny(s, ".eE") {
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return integerOf(n), true
		}
	}
	x, err := strconv.ParseFloat(s, 64)
	return numberOf(x), err == nil && finite(x)
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func (v value) isTrue() bool { return v.kind == boolean && v.number != 0 }

// toward gives an untyped value the kind, if it spells one of that kind.
func (v value) toward(k kind) value {
	switch {
	case !v.untyped || len(v.text) > maxNumberBytes:
	case k == number:
		if n, ok := parseNumber(v.text); ok {
			return n
		}
	case k == boolean && (v.text == "true" || v.text == "false"):
		return booleanOf(v.text == "true")
	}
	return v
}

// compare orders two booleans, numbers or strings.
func (v value) compare(other value) int {
	if v.kind == text {
		return strings.Compare(v.text, other.text)
	}
	return cmp.Or(cmp.Compare(v.number, other.number), cmp.Compare(v.excess, other.excess))
}

// member finds the last with the key, as most JSON readers do.
func (v value) member(key string) (value, bool) {
	for i := len(v.items) - 1; i >= 0 && v.kind == object; i-- {
		if v.items[i].key == key {
			return v.items[i], true
		}
	}
	return value{}, false
}

func wrongKind(name string, got, want kind) error {
	return fmt.Errorf("%s is %v, not %v", name, got, want)
}

// missing lists the first few keys by the alphabet, so that their order in the
// event does not show.
func missing(owner, key string, in value) error {
	const few = 6
	var keys []string
	for after := ""; len(keys) <= few; {
		next := ""
		for i := range in.items {
			if k := in.items[i].key; k > after && (next == "" || k < next) {
				next = k
			}
		}
		if next == "" {
			break
		}
		keys, after = append(keys, printable(clip(next, 32))), next
	}
	if len(keys) == 0 {
		keys = []string{"none"}
	} else if len(keys) > few {
		keys[few] = "…"
	}
	return fmt.Errorf("%s has no field %s (it has %s)", owner, key, strings.Join(keys, ", "))
}
