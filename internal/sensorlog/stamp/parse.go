package stamp

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxStampBytes is well above the longest spelling, that of JavaScript's Date.
const maxStampBytes = 128

// token is a run of digits or of letters.
type token struct {
	text   string // in lower case
	before string // the punctuation in front of it, without spaces
	digits bool
}

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

func tokenize(text string) []token {
	tokens := make([]token, 0, 10)
	for text = strings.ToLower(text); ; {
		start := strings.IndexFunc(text, func(r rune) bool { return isDigit(r) || unicode.IsLetter(r) })
		if start < 0 {
			return tokens
		}
		first, _ := utf8.DecodeRuneInString(text[start:])
		t := token{before: strings.TrimSpace(text[:start]), digits: isDigit(first)}
		inside := unicode.IsLetter
		if t.digits {
			inside = isDigit
		}
		rest := strings.TrimLeftFunc(text[start:], inside)
		t.text, text = text[start:len(text)-len(rest)], rest
		if t.digits || !isFiller(t.text) {
			tokens = append(tokens, t)
		}
	}
}

// parser consumes tokens from the front.
type parser struct {
	tokens []token
	stamp  Stamp
}

func (p *parser) peek(i int) token {
	if i >= len(p.tokens) {
		return token{}
	}
	return p.tokens[i]
}

func (p *parser) take() token {
	t := p.peek(0)
	p.tokens = p.tokens[min(1, len(p.tokens)):]
	return t
}

// Parse reads a date in numbers or with a month's name, with or without a time
// of day and a zone. Bare counts of seconds or days are for Epoch and Serial.
func Parse(text string) (Stamp, bool) {
	if len(text) > maxStampBytes {
		return Stamp{}, false
	}
	if i := strings.IndexAny(text, "(["); i > 0 && endsInOffset.MatchString(text[:i]) {
		text = text[:i] // the zone's name after its offset
	}
	p := parser{tokens: tokenize(text)}
	var ok bool
	switch {
	case p.peek(1).before == ":" && len(p.peek(0).text) <= 2:
		ok = p.clock() && p.zone() && p.date()
	case monthOf(p.peek(0).text) != 0 && p.peek(3).before == ":":
		ok = p.ctime()
	default:
		ok = p.date() && (len(p.tokens) == 0 || p.clock() && p.zone())
	}
	return p.stamp, ok && len(p.tokens) == 0
}

// IsClock reports whether text is a time of day with no date.
func IsClock(text string) bool {
	_, ok := Stamp{}.WithClock(text)
	return ok
}

// WithClock gives a date the time of day, and any zone, that text spells.
func (s Stamp) WithClock(text string) (Stamp, bool) {
	if len(text) > maxStampBytes || !s.AtMidnight() {
		return s, false
	}
	p := parser{tokens: tokenize(text), stamp: s}
	ok := p.clock() && p.zone() && len(p.tokens) == 0
	return p.stamp, ok
}

// ctime reads "Jan 31 10:00:00 UTC 2024", with the year last.
func (p *parser) ctime() bool {
	month, day := p.take(), p.take()
	if !p.clock() || !p.zone() {
		return false
	}
	year := p.take()
	return isShort(day) && isYear(year) && p.stamp.fixDate(number(year.text), monthOf(month.text), number(day.text))
}

func isShort(t token) bool { return t.digits && len(t.text) <= 2 }

func isYear(t token) bool { return t.digits && len(t.text) == 4 && t.text[0] != '0' }

func isShortYear(t token) bool { return t.digits && len(t.text) == 2 }

func (p *parser) date() bool {
	if t := p.peek(0); t.digits && len(t.text) >= 8 {
		return p.compactDate()
	}
	a, b, c := p.take(), p.take(), p.take()
	if !isDateSeparator(b.before) || !isDateSeparator(c.before) {
		return false
	}
	switch {
	case !a.digits:
		return isShort(b) && (isYear(c) || isShortYear(c)) && p.stamp.fixDate(number(c.text), monthOf(a.text), number(b.text))
	case b.digits && (!isShort(b) || b.before != c.before):
		return false
	}
	month := monthOf(b.text)
	if b.digits {
		month = number(b.text)
	}
	if isYear(a) {
		return isShort(c) && p.stamp.fixDate(number(a.text), month, number(c.text))
	}
	if !isShort(a) || !isYear(c) && !isShort(c) {
		return false
	}
	var orders Order
	if len(c.text) > 1 {
		orders = DMY | MDY
	}
	if isShortYear(a) && isShort(c) {
		orders |= YMD
	}
	if !b.digits {
		orders &^= MDY
		p.stamp.Fixed = isYear(c)
	} else {
		p.stamp.Separator = b.before
	}
	return p.stamp.setDate([3]int{number(a.text), month, number(c.text)}, orders)
}

func isDateSeparator(s string) bool { return strings.Trim(s, "-/.,_'") == "" }

// compactDate reads 20240131, and leaves any clock that is joined to it.
func (p *parser) compactDate() bool {
	t := p.tokens[0].text
	switch len(t) {
	case 8:
		p.take()
	case 12, 14:
		p.tokens[0].text = t[8:]
	default:
		return false
	}
	return (t[:2] == "19" || t[:2] == "20") && p.stamp.fixDate(number(t[:4]), number(t[4:6]), number(t[6:8]))
}

func (p *parser) clock() bool {
	var c clock
	first, hasSeconds, hasMinutes := p.take(), false, true
	switch {
	case !first.digits || len(first.text) > 6 || len(first.text) == 5 || len(first.text) == 3:
		return false
	case len(first.text) == 6:
		n := number(first.text)
		c.hour, c.minute, c.second, hasSeconds = n/10000, n/100%100, n%100, true
	case len(first.text) == 4:
		c.hour, c.minute = number(first.text)/100, number(first.text)%100
	default:
		c.hour = number(first.text)
		if p.peek(0).text == "h" && isShort(p.peek(1)) {
			p.take()
			p.tokens[0].before = ":"
		}
		separator := p.peek(0).before
		if hasMinutes = isClockPart(p.peek(0), separator); hasMinutes {
			c.minute = number(p.take().text)
			if hasSeconds = isClockPart(p.peek(0), separator); hasSeconds {
				c.second = number(p.take().text)
			}
		}
	}
	if next := p.peek(0); hasSeconds && next.digits &&
		(next.before == "." || next.before == "," && !p.dateFollows() || next.before == ":" && len(next.text) == 3) {
		c.fraction = fraction(p.take().text)
	}
	c.half = p.half()
	return (hasMinutes || c.half != "") && p.stamp.setClock(c)
}

// dateFollows tells "10:00:00, 31/01/2024" from a fraction after a comma.
func (p *parser) dateFollows() bool { return p.stamp.Orders == 0 && len(p.tokens) >= 3 }

// isClockPart takes one digit only after a colon: 10.5 is rather a number.
func isClockPart(t token, separator string) bool {
	if t.before != separator || !isShort(t) {
		return false
	}
	return separator == ":" || len(t.text) == 2 && (separator == "." || separator == "-" || separator == "_")
}

func (p *parser) half() string {
	switch word := p.peek(0).text; {
	case word == "am" || word == "pm":
		return p.take().text
	case (word == "a" || word == "p") && p.peek(1).text == "m":
		return p.take().text + p.take().text
	}
	return ""
}
