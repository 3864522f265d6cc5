package sheet

import (
	"net/netip"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Mark is a decimal mark. The other one may then separate thousands.
type Mark byte

// The decimal marks.
const (
	Point Mark = '.'
	Comma Mark = ','
)

func (m Mark) other() Mark {
	if m == Point {
		return Comma
	}
	return Point
}

// Spaces and apostrophes separate thousands under either mark.
var numberSigns = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "\u2009", " ", "\u2019", "'")

// ParseNumber returns cell as a JSON number. It works on the text, so no digit
// is lost, other than zeros in front.
func ParseNumber(cell string, mark Mark) (string, bool) {
	if cell == "" {
		return "", false
	}
	if utf8.RuneCountInString(cell) != len(cell) {
		cell = numberSigns.Replace(width.Fold.String(cell))
	}
	sign, rest := cutSign(cell)
	exponent := ""
	if i := strings.IndexAny(rest, "eE"); i >= 0 {
		if rest, exponent = rest[:i], rest[i:]; !isExponent(exponent[1:]) {
			return "", false
		}
	}
	whole, fraction, _ := strings.Cut(rest, string(rune(mark)))
	if whole == "" && fraction == "" || !isDigits(fraction) {
		return "", false
	}
	if !isDigits(whole) {
		var ok bool
		if whole, ok = ungroup(whole, mark); !ok || exponent != "" {
			return "", false
		}
	}
	if whole = strings.TrimLeft(whole, "0"); whole == "" {
		whole = "0"
	}
	if fraction == "" {
		return sign + whole + exponent, true
	}
	return sign + whole + "." + fraction + exponent, true
}

// cutSign knows -1, +1, and the accountants' 1- and (1).
func cutSign(s string) (sign, rest string) {
	switch last := len(s) - 1; {
	case s[0] == '-':
		return "-", s[1:]
	case s[0] == '+':
		return "", s[1:]
	case s[last] == '-':
		return "-", s[:last]
	case s[0] == '(' && s[last] == ')':
		return "-", s[1:last]
	}
	return "", s
}

// isExponent keeps to what a float64 holds, as a larger one is rather a
// hexadecimal name, and would make many JSON readers refuse the whole event.
func isExponent(s string) bool {
	if s != "" && (s[0] == '+' || s[0] == '-') {
		s = s[1:]
	}
	return s != "" && isDigits(s) && (len(s) < 3 || len(s) == 3 && s <= "307")
}

// ungroup removes the separators from 1,234,567 and its like.
func ungroup(whole string, mark Mark) (string, bool) {
	i := strings.IndexAny(whole, " '"+string(rune(mark.other())))
	if i < 1 || i > 3 || whole[0] == '0' || !isDigits(whole[:i]) {
		return "", false
	}
	groups := strings.Split(whole, whole[i:i+1])
	for _, g := range groups[1:] {
		if len(g) != 3 || !isDigits(g) {
			return "", false
		}
	}
	if len(groups) == 4 {
		if _, err := netip.ParseAddr(whole); err == nil {
			return "", false
		}
	}
	return strings.Join(groups, ""), true
}

func isDigits(s string) bool {
	for i := range len(s) {
		if s[i] < '0' || s[i] > '9' {
			return false
		}
	}
	return true
}

func isNumber(cell string) bool {
	_, asPoint := ParseNumber(cell, Point)
	if asPoint {
		return true
	}
	_, asComma := ParseNumber(cell, Comma)
	return asComma
}
