package stamp

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// Format parses by strftime's codes. It fills a Stamp as Parse does, so that
// 30 February is refused and a missing zone stays missing.
type Format struct{ codes string }

var shorthands = strings.NewReplacer(
	"%%", "%%", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%R", "%H:%M", "%D", "%m/%d/%y", "%r", "%I:%M:%S %p",
	"%e", "%d", "%k", "%H", "%l", "%I", "%h", "%b", "%B", "%b", "%A", "%a", "%P", "%p",
	"%L", "%f", "%N", "%f", "%3N", "%f", "%6N", "%f", "%:z", "%z", "%Z", "%z", "%t", " ", "%n", " ",
	"%-d", "%d", "%-m", "%m", "%-H", "%H", "%-I", "%I", "%-M", "%M", "%-S", "%S", "%-j", "%j",
)

// NewFormat checks that every code is known, and that they make up a date.
func NewFormat(codes string) (Format, error) {
	codes = shorthands.Replace(codes)
	var used []byte
	for i := 0; i < len(codes); i++ {
		if codes[i] != '%' {
			continue
		}
		if i++; i == len(codes) || !strings.ContainsAny(codes[i:i+1], "YymbdjHIMSfpzas%") {
			return Format{}, fmt.Errorf("the code %q is unknown", codes[i-1:min(i+1, len(codes))])
		}
		used = append(used, codes[i])
	}
	has := func(oneOf string) bool { return strings.ContainsAny(string(used), oneOf) }
	hasDay := has("j") || has("mb") && has("d")
	switch {
	case !has("s") && (!has("Yy") || !hasDay):
		return Format{}, errors.New("it does not give a year, a month and a day")
	case has("I") && !has("p"):
		return Format{}, errors.New("it has the 12-hour %I without %p")
	}
	return Format{codes}, nil
}

// fields collects what the codes have read.
type fields struct {
	rest                      string
	year, month, day, yearDay int
	clock                     clock
	epoch                     string
	stamp                     Stamp
}

// Parse reads text, all of which must fit the format.
func (f Format) Parse(text string) (Stamp, bool) {
	v := fields{rest: text, yearDay: -1}
	for i := 0; i < len(f.codes); i++ {
		ok := true
		switch f.codes[i] {
		case ' ':
			v.run(unicode.IsSpace)
		case '%':
			i++
			ok = v.read(f.codes[i], i == len(f.codes)-1)
		default:
			ok = v.literal(f.codes[i : i+1])
		}
		if !ok {
			return Stamp{}, false
		}
	}
	if v.rest != "" {
		return Stamp{}, false
	}
	return v.finish()
}

func (v *fields) finish() (Stamp, bool) {
	if v.epoch != "" {
		s, ok := Epoch(v.epoch, time.Second)
		s.clock += v.clock.fraction
		return s, ok
	}
	if v.yearDay >= 0 {
		newYear, _ := dateOf([3]int{v.year, 1, 1}, YMD)
		day := newYear.AddDate(0, 0, v.yearDay-1)
		if day.Year() != newYear.Year() {
			return Stamp{}, false
		}
		v.month, v.day = int(day.Month()), day.Day()
	}
	ok := v.stamp.fixDate(v.year, v.month, v.day) && v.stamp.setClock(v.clock)
	return v.stamp, ok
}

func (v *fields) read(code byte, last bool) bool {
	switch code {
	case 'Y':
		return v.number(&v.year, 4) && v.year >= 1000
	case 'y':
		return v.number(&v.year, 2)
	case 'm':
		return v.number(&v.month, 2)
	case 'd':
		return v.number(&v.day, 2)
	case 'j':
		return v.number(&v.yearDay, 3)
	case 'H', 'I':
		return v.number(&v.clock.hour, 2)
	case 'M':
		return v.number(&v.clock.minute, 2)
	case 'S':
		return v.number(&v.clock.second, 2)
	case 'f':
		digits := v.run(isDigit)
		v.clock.fraction = fraction(digits)
		return digits != ""
	case 's':
		v.epoch = v.run(func(r rune) bool { return isDigit(r) || last && (r == '.' || r == ',') })
		return v.epoch != ""
	case '%':
		return v.literal("%")
	}
	return v.readWord(code)
}

func (v *fields) readWord(code byte) bool {
	if code == 'z' {
		p := parser{tokens: tokenize(v.run(func(r rune) bool { return !unicode.IsSpace(r) && r != ']' && r != ')' }))}
		ok := len(p.tokens) > 0 && p.zone() && len(p.tokens) == 0
		v.stamp = p.stamp
		return ok
	}
	word := strings.ToLower(v.run(unicode.IsLetter))
	switch code {
	case 'b':
		v.month = monthOf(word)
	case 'p':
		v.clock.half = word
		return word == "am" || word == "pm"
	}
	return word != ""
}

// run consumes the characters that are inside some class.
func (v *fields) run(inside func(rune) bool) string {
	before := v.rest
	v.rest = strings.TrimLeftFunc(v.rest, inside)
	return before[:len(before)-len(v.rest)]
}

func (v *fields) number(into *int, maxDigits int) bool {
	v.run(unicode.IsSpace)
	digits := v.run(func(r rune) bool {
		maxDigits--
		return maxDigits >= 0 && isDigit(r)
	})
	*into = number(digits)
	return digits != ""
}

func (v *fields) literal(want string) (ok bool) {
	v.rest, ok = strings.CutPrefix(v.rest, want)
	return ok
}
