// Package stamp parses the ways that logs spell a time. Parsing keeps what the
// text leaves open, the order of day and month and the zone, for the caller to
// settle from the rest of the file.
package stamp

import "time"

// Order is the order of a date's three numbers, or a set of such orders.
type Order uint8

// The orders.
const (
	DMY Order = 1 << iota
	MDY
	YMD
	AnyOrder = DMY | MDY | YMD
)

// String describes a single order.
func (o Order) String() string {
	switch o {
	case DMY:
		return "day first"
	case MDY:
		return "month first"
	case YMD:
		return "year first"
	default:
		return "in no one order"
	}
}

// Stamp is a time as a log wrote it.
type Stamp struct {
	// Orders is the set under which the date exists. It is never empty.
	Orders Order
	// Fixed says that the spelling settles the date, whatever the order is in
	// the rest of the file: 2024-01-31 or 31 Jan 2024.
	Fixed bool
	// Separator is the first one in a date that is not Fixed.
	Separator string
	// HasClock is false for a date alone.
	HasClock bool
	// Zone is the one that the text gives, or nil.
	Zone *time.Location
	// VagueZone is a zone's abbreviation that has several meanings, such as IST.
	VagueZone string

	date  [3]int
	clock time.Duration // since midnight
}

// Wall returns the clock's reading under one order, labelled as UTC. ok is
// false if the date does not exist in that order.
func (s Stamp) Wall(order Order) (wall time.Time, ok bool) {
	if s.Fixed {
		order = s.Orders
	}
	day, ok := dateOf(s.date, order)
	return day.Add(s.clock), ok && s.Orders&order != 0
}

// AtMidnight reports whether the time of day is 00:00, or is not given.
func (s Stamp) AtMidnight() bool { return s.clock == 0 }

func dateOf(n [3]int, order Order) (time.Time, bool) {
	year, month, day := n[0], n[1], n[2]
	switch order {
	case DMY:
		year, day = day, year
	case MDY:
		month, day, year = n[0], n[1], n[2]
	default:
	}
	switch { // POSIX's rule for two digits
	case year < 69:
		year += 2000
	case year < 100:
		year += 1900
	}
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	return t, year >= 1000 && year < 9999 && int(t.Month()) == month && t.Day() == day
}

// setDate keeps those of the orders under which the date exists.
func (s *Stamp) setDate(n [3]int, orders Order) bool {
	s.date, s.Orders = n, 0
	for order := DMY; order <= YMD; order <<= 1 {
		if orders&order == 0 {
			continue
		}
		if _, ok := dateOf(n, order); ok {
			s.Orders |= order
		}
	}
	return s.Orders != 0
}

func (s *Stamp) fixDate(year, month, day int) bool {
	s.Fixed = true
	return s.setDate([3]int{year, month, day}, YMD)
}

// clock is a time of day in its written parts.
type clock struct {
	hour, minute, second int
	fraction             time.Duration
	half                 string // "am", "pm" or ""
}

// setClock takes 24:00, with which loggers end a day, and a leap second.
func (s *Stamp) setClock(c clock) bool {
	if c.half != "" {
		if c.hour > 12 && c.half == "am" {
			return false
		}
		if c.hour <= 12 {
			c.hour %= 12
			if c.half == "pm" {
				c.hour += 12
			}
		}
	}
	s.HasClock = true
	s.clock = time.Duration(c.hour*3600+c.minute*60+c.second)*time.Second + c.fraction
	return c.minute < 60 && c.second <= 60 && (c.hour < 24 || s.clock == 24*time.Hour)
}

// fromWall returns the stamp that reads as wall does in UTC.
func fromWall(wall time.Time, zone *time.Location) (Stamp, bool) {
	wall = wall.UTC()
	s := Stamp{Zone: zone, HasClock: true, clock: wall.Sub(wall.Truncate(24 * time.Hour))}
	ok := s.fixDate(wall.Year(), int(wall.Month()), wall.Day())
	return s, ok && wall.Year() >= 1000
}

// fraction reads the digits after a decimal mark as a part of a second.
func fraction(digits string) time.Duration {
	var d time.Duration
	unit := time.Second
	for _, c := range []byte(digits) {
		unit /= 10
		d += time.Duration(c-'0') * unit
	}
	return d
}

// number reads up to 18 digits.
func number(digits string) int {
	n := 0
	for _, c := range []byte(digits) {
		n = n*10 + int(c-'0')
	}
	return n
}
