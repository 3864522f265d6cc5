package stamp

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// cutNumber splits an unsigned number at its decimal mark, applying any
// exponent. It refuses 1.7E+09, whose digits a spreadsheet has thrown away.
func cutNumber(text string) (whole, part string, ok bool) {
	const digitsToTheSecond = 10
	mantissa, exponent, scaled := strings.Cut(strings.ToLower(text), "e")
	whole, part, _ = strings.Cut(strings.Replace(mantissa, ",", ".", 1), ".")
	if whole == "" || strings.TrimFunc(whole+part, isDigit) != "" {
		return "", "", false
	}
	if !scaled {
		return whole, part, true
	}
	shift, err := strconv.Atoi(exponent)
	if err != nil || shift < 0 || shift > 18 || len(whole+part) < min(digitsToTheSecond, len(whole)+shift) {
		return "", "", false
	}
	part += strings.Repeat("0", max(shift-len(part), 0))
	return whole + part[:shift], part[shift:], true
}

// EpochUnit returns the unit in which text, counted from 1970, falls between
// 1980 and 2100. There is at most one: seconds, or a thousandth of the last,
// down to nanoseconds.
func EpochUnit(text string) (time.Duration, bool) {
	for unit := time.Second; unit > 0; unit /= 1000 {
		if s, ok := Epoch(text, unit); ok && s.date[0] >= 1980 && s.date[0] < 2100 {
			return unit, true
		}
	}
	return 0, false
}

// Epoch reads a count of units since 1970, for a unit of a second or less.
func Epoch(text string, unit time.Duration) (Stamp, bool) {
	const year10000 = 253402300800
	whole, part, ok := cutNumber(text)
	count, err := strconv.ParseInt(whole, 10, 64)
	perSecond := int64(time.Second / unit)
	if !ok || err != nil || count/perSecond >= year10000 {
		return Stamp{}, false
	}
	nanoseconds := count%perSecond*int64(unit) + int64(fraction(part))/perSecond
	return fromWall(time.Unix(count/perSecond, nanoseconds), time.UTC)
}

// Serial reads a spreadsheet's count of days since 30 December 1899. It rounds
// to the millisecond, which is all that such a count is good for, or to the
// second if it has too few digits for that.
func Serial(text string) (Stamp, bool) {
	const (
		first, last  = 61, 2958465 // 1 March 1900, after Lotus's false leap day, and the year 9999
		digitsToMsec = 8
	)
	whole, part, ok := cutNumber(text)
	days, err := strconv.Atoi(whole)
	if !ok || err != nil || days < first || days > last {
		return Stamp{}, false
	}
	share, _ := strconv.ParseFloat("0."+part+"0", 64)
	step := time.Millisecond
	if len(part) < digitsToMsec {
		step = time.Second
	}
	clock := time.Duration(math.Round(share*float64(24*time.Hour/step))) * step
	return fromWall(time.Date(1899, 12, 30+days, 0, 0, 0, 0, time.UTC).Add(clock), nil)
}
