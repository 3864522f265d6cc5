package sheet

import (
	"regexp"
	"strings"
	"unicode"
)

// kind is what a cell looks like. It serves only to find the table's shape.
type kind uint8

const (
	kindEmpty kind = iota
	kindMissing
	kindText
	kindNumber
	kindTime
	numKinds
)

func (k kind) isValue() bool { return k == kindNumber || k == kindTime }

var (
	timeLike = regexp.MustCompile(`^(\pL{3,9},? )?(` +
		`\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}:\d\d|\d{8}T\d{4}|` +
		`\d{1,4}\pL{0,2}[-/. ]+\pL{3,10}[-/., ]+\d\d|\pL{3,10}\.? +\d{1,2}\pL{0,2},? \d\d` +
		`)[^;|\t]*$`)
	epochLike = regexp.MustCompile(`^\d{9,19}([.,]\d+)?$`)
	// Spreadsheet errors and tags such as #12 start with # but are no comments.
	hashCell = regexp.MustCompile(`^#[\w/!?#]*$`)
)

var missingMarks = wordSet("nan na n/a #n/a null none - -- --- ? inf -inf")

func kindOf(cell string) kind {
	switch {
	case cell == "":
		return kindEmpty
	case missingMarks[strings.ToLower(cell)]:
		return kindMissing
	case !strings.ContainsFunc(cell, unicode.IsDigit):
		return kindText
	case epochLike.MatchString(cell):
		return kindTime
	case isNumber(cell) || IsQuantity(cell):
		return kindNumber
	case timeLike.MatchString(cell):
		return kindTime
	}
	return kindText
}

// IsQuantity reports whether cell is a number with a unit after it.
func IsQuantity(cell string) bool {
	i := strings.IndexFunc(cell, func(r rune) bool { return unicode.IsLetter(r) || r == '%' || r == '°' })
	return i > 0 && isNumber(trim(cell[:i])) && isUnit(cell[i:])
}

// unitWords has common units, and the words of a TOA5 file's third and fourth lines.
var unitWords = wordSet(`- % ‰ s sec seconds ms us µs ns min h hr hz khz rpm utc gmt local unit units
	c f k deg degc degf degrees celsius fahrenheit kelvin rad pa hpa kpa mpa bar mbar psi atm
	v mv kv volt volts a ma amps w kw mw wh kwh ohm j kj n nm m mm cm km in ft meters mph g mg kg l ml m2 m3
	lux lx ppm ppb db dbm ph ntu percent count counts mbit mbps
	ts rn smp avg max tot std wvc`)

func isUnit(cell string) bool {
	cell = strings.ToLower(cell)
	if cell == "" {
		return false
	}
	first, _, _ := strings.Cut(cell, " ")
	if unitWords[cell] || first == "deg" || strings.ContainsAny(cell[:1], "([%") || strings.HasPrefix(cell, "°") {
		return true
	}
	if strings.HasPrefix(cell, "yy") || strings.HasPrefix(cell, "hh:") || strings.Contains(first, "/yy") {
		return true
	}
	_, per, isRatio := strings.Cut(cell, "/")
	return isRatio && unitWords[strings.TrimRight(per, "^23²³")]
}

func isComment(text string) bool {
	text = strings.TrimLeft(text, " ")
	return strings.HasPrefix(text, "#") || strings.HasPrefix(text, "//") || strings.HasPrefix(text, "```")
}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
