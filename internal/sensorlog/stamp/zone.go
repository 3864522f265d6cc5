package stamp

import (
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // field devices often have no zone database
	"unicode"
)

// zoneHours has the abbreviations that have one common meaning.
var zoneHours = map[string]float64{
	"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "cet": 1, "cest": 2, "mez": 1, "mesz": 2, "eet": 2, "eest": 3,
	"msk": 3, "sast": 2, "sgt": 8, "hkt": 8, "jst": 9, "kst": 9, "awst": 8, "acst": 9.5, "aest": 10, "aedt": 11,
	"nzst": 12, "nzdt": 13, "est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7,
	"akst": -9, "akdt": -8, "hst": -10,
}

func isVague(word string) bool {
	return word == "cst" || word == "ist" || word == "bst" || word == "ast" || word == "gst"
}

var (
	endsInOffset   = regexp.MustCompile(`:\d\d.*(Z|[+-]\d\d:?\d\d) ?$`)
	offsetInText   = regexp.MustCompile(`(?i)(utc|gmt) ?[+\-−] ?\d{1,4}(:\d\d)?|[+\-−]\d\d:\d\d`)
	unsignedInText = regexp.MustCompile(`(?i)(utc|gmt)[ _]?\d\d?([:_ ]?\d\d)?`)
	regionInText   = regexp.MustCompile(`[A-Za-z]+/[A-Za-z_/-]+`)
)

func fixedZone(seconds int) *time.Location {
	if seconds == 0 {
		return time.UTC
	}
	name := time.Unix(0, 0).In(time.FixedZone("", seconds)).Format("UTC-07:00")
	return time.FixedZone(name, seconds)
}

// zone reads an abbreviation, an offset or both, if any comes next. It fails
// only on an offset that cannot be.
func (p *parser) zone() bool {
	p.zoneWord()
	sign, next := 1, p.peek(0)
	switch {
	case !next.digits:
		return true
	case next.before == "-" || next.before == "−":
		sign = -1
	case next.before != "+":
		return true
	}
	digits := p.take().text
	if len(digits) > 4 {
		return false
	}
	hours, minutes := number(digits), 0
	if len(digits) > 2 {
		hours, minutes = hours/100, hours%100
	} else if next := p.peek(0); next.before == ":" && isShort(next) {
		minutes = number(p.take().text)
	}
	p.zoneWord()
	p.stamp.Zone, p.stamp.VagueZone = fixedZone(sign*(hours*3600+minutes*60)), ""
	return hours <= 14 && minutes < 60
}

func (p *parser) zoneWord() {
	word := p.peek(0).text
	if hours, ok := zoneHours[word]; ok {
		p.stamp.Zone = fixedZone(int(hours * 3600))
		p.take()
	} else if isVague(word) {
		p.stamp.VagueZone = strings.ToUpper(p.take().text)
	}
}

// ParseZone reads an IANA name in any letter case, an offset such as +02:00 or
// UTC+2, or an abbreviation that has one meaning.
func ParseZone(text string) (*time.Location, bool) {
	// CET and its like are IANA names too, and as such keep summer time.
	for _, name := range []string{text, titleCase(text), strings.ToUpper(text)} {
		if zone, err := time.LoadLocation(name); err == nil && name != "" {
			return zone, true
		}
	}
	p := parser{tokens: tokenize(text)}
	ok := p.zone() && len(p.tokens) == 0 && p.stamp.Zone != nil
	return p.stamp.Zone, ok
}

func titleCase(name string) string {
	inWord := false
	return strings.Map(func(r rune) rune {
		wasInWord := inWord
		if inWord = unicode.IsLetter(r); wasInWord {
			return unicode.ToLower(r)
		}
		return unicode.ToUpper(r)
	}, name)
}

// FindZone looks for a zone in a label such as "Date Time, GMT-08:00". vague is
// one that has several meanings: IST, or an offset with no sign.
func FindZone(label string) (zone *time.Location, vague string) {
	for _, pattern := range []*regexp.Regexp{offsetInText, regionInText} {
		for _, match := range pattern.FindAllString(label, -1) {
			if zone, ok := ParseZone(match); ok {
				return zone, ""
			}
		}
	}
	if match := unsignedInText.FindString(label); match != "" {
		return nil, match
	}
	for _, t := range tokenize(label) {
		if isVague(t.text) {
			return nil, strings.ToUpper(t.text)
		}
		if _, ok := zoneHours[t.text]; ok {
			zone, _ = ParseZone(t.text)
			return zone, ""
		}
	}
	return nil, ""
}

// Instants returns when the clocks in zone showed wall, which is labelled as
// UTC. The two differ in the hour that repeats when summer time ends; ok is
// false in the hour that is skipped when it starts.
func Instants(wall time.Time, zone *time.Location) (first, last time.Time, ok bool) {
	for _, shift := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		_, offset := wall.Add(shift).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := t.In(zone).Zone(); actual != offset {
			continue
		}
		if !ok {
			first, ok = t, true
		}
		last = t
	}
	return first, last, ok
}
