package sensorlog

import (
	"fmt"
	"math"
	"math/bits"
	"time"

	"github.com/weir-mesh/weir/internal/sensorlog/stamp"
	"github.com/weir-mesh/weir/internal/sheet"
)

var eachOrder = [...]stamp.Order{stamp.DMY, stamp.MDY, stamp.YMD}

// witness is a date in the file that shows something about their order.
type witness struct {
	line int
	text string
}

// dateOrder learns which of a date's numbers is the day.
type dateOrder struct {
	chosen   stamp.Order // once it is set, nothing more is learned
	assumed  bool        // it was chosen by custom, not proved
	possible stamp.Order

	seen      bool // a date that depends on the order
	separator string
	narrowed  witness // the last date that ruled an order out
	conflict  witness // the first that fits none of those left
	twoWays   witness // the first whose readings differ

	courses [len(eachOrder)]course
}

// course is how the dates move when they are read in one order.
type course struct {
	last       time.Time
	travelDays float64 // from each date to the next, in all
	// overnight says that two rows close in time lie either side of midnight.
	// Under a wrong order they are a month or a year apart.
	overnight bool
}

func (c *course) step(to time.Time) {
	const closeInTime = 6 * time.Hour
	if !c.last.IsZero() {
		gap := to.Sub(c.last).Abs()
		c.travelDays += gap.Hours() / 24
		c.overnight = c.overnight || gap <= closeInTime && to.Day() != c.last.Day()
	}
	c.last = to
}

func newDateOrder(given stamp.Order) dateOrder {
	return dateOrder{chosen: given, possible: stamp.AnyOrder}
}

func (d *dateOrder) observe(s stamp.Stamp, w witness) {
	if s.Fixed || d.chosen != 0 {
		return
	}
	d.seen, d.separator = true, s.Separator
	switch left := d.possible & s.Orders; {
	case left == 0:
		if d.conflict.line == 0 {
			d.conflict = w
		}
		return
	case left != d.possible:
		d.possible, d.narrowed = left, w
	}
	if d.twoWays.line == 0 && d.needs(s) {
		d.twoWays = w
	}
	for i, order := range eachOrder {
		if wall, ok := s.Wall(order); ok {
			d.courses[i].step(wall)
		}
	}
}

// undecided reports whether further dates could still rule an order out.
func (d *dateOrder) undecided() bool {
	return d.seen && d.chosen == 0 && d.conflict.line == 0 && !isOne(d.possible)
}

// open reports whether some date has more than one reading left.
func (d *dateOrder) open() bool { return d.undecided() && d.twoWays.line != 0 }

func isOne(orders stamp.Order) bool { return bits.OnesCount8(uint8(orders)) == 1 }

// needs reports whether s cannot be read before an order is chosen.
func (d *dateOrder) needs(s stamp.Stamp) bool {
	if s.Fixed || d.chosen != 0 {
		return false
	}
	var seen time.Time
	for _, order := range eachOrder {
		if wall, ok := s.Wall(order & d.possible); ok {
			if !seen.IsZero() && !wall.Equal(seen) {
				return true
			}
			seen = wall
		}
	}
	return false
}

// settle chooses from the dates so far. If each of them reads only one way, as
// 03/03/2024 does, it may leave the choice for later.
func (d *dateOrder) settle() error {
	if d.chosen != 0 {
		return nil
	}
	if d.conflict.line != 0 {
		return refuse(d.conflict.line,
			fmt.Sprintf("the date %s is not in the same order as %s on line %d", sheet.Quote(d.conflict.text), sheet.Quote(d.narrowed.text), d.narrowed.line),
			"correct it, or pass --date-order dmy, mdy or ymd")
	}
	if isOne(d.possible) {
		d.chosen = d.possible
		return nil
	}
	if d.twoWays.line == 0 {
		return nil
	}
	if d.chosen, d.assumed = d.likeliest(), true; d.chosen != 0 {
		return nil
	}
	remedy := "pass --date-order dmy or --date-order mdy"
	if d.possible&stamp.YMD != 0 {
		remedy = "pass --date-order dmy, mdy or ymd"
	}
	return refuse(d.twoWays.line,
		"the date "+sheet.Quote(d.twoWays.text)+" is ambiguous: none of the rows read shows which number is the day", remedy)
}

// likeliest returns 0 if nothing tells day first from month first. A two-digit
// year is told from the day by how the dates move: the wrong reading leaps a
// year each night.
func (d *dateOrder) likeliest() stamp.Order {
	var overnight stamp.Order
	for i, order := range eachOrder {
		if d.courses[i].overnight {
			overnight |= order & d.possible
		}
	}
	if isOne(overnight) {
		return overnight
	}
	left := d.possible
	if left&stamp.YMD != 0 {
		yearLast := math.Inf(1)
		for i, order := range eachOrder[:2] {
			if left&order != 0 {
				yearLast = min(yearLast, d.courses[i].travelDays)
			}
		}
		const leap = 300 // days
		switch yearFirst := d.courses[2].travelDays; {
		case yearFirst+leap < yearLast:
			return stamp.YMD
		case yearFirst < yearLast+leap && d.separator == "-":
			return 0 // 24-01-31 is as common as 31-01-24
		}
		left &^= stamp.YMD
	}
	if left == stamp.DMY|stamp.MDY {
		if d.separator == "." { // no locale writes the month first with dots
			return stamp.DMY
		}
		return 0
	}
	return left
}

// wall reads s in the chosen order, or before there is one in any that is left.
func (d *dateOrder) wall(s stamp.Stamp) (time.Time, bool) {
	if d.chosen != 0 || s.Fixed {
		return s.Wall(d.chosen)
	}
	left := d.possible & s.Orders
	return s.Wall(left & -left)
}
