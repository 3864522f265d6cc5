package topology

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
)

// firstRow is the line on which Write puts the first link.
const firstRow = 2

// Write writes the links as CSV that Read reads back. It has the columns mbit
// and cost only if some link needs them. A node without a link has no row.
func Write(w io.Writer, t Topology) error {
	hasRate := slices.ContainsFunc(t.Links, func(l Link) bool { return l.BitsPerSecond != 0 })
	hasCost := slices.ContainsFunc(t.Links, func(l Link) bool { return l.Cost != 0 })
	table := csv.NewWriter(w)
	row := func(a, b, delay, rate, price string) error {
		cells := []string{a, b, delay}
		if hasRate {
			cells = append(cells, rate)
		}
		if hasCost {
			cells = append(cells, price)
		}
		return table.Write(cells)
	}
	if err := row("a", "b", delayMs.name, mbit.name, cost.name); err != nil {
		return err
	}
	for _, l := range t.Links {
		rate := ""
		if l.BitsPerSecond != 0 {
			rate = millions(l.BitsPerSecond)
		}
		if err := row(l.A, l.B, millions(l.Delay.Nanoseconds()), rate, strconv.FormatInt(l.Cost, 10)); err != nil {
			return err
		}
	}
	table.Flush()
	return table.Error()
}

// millions is exact up to 15 digits, which is all that Read allows.
func millions(n int64) string { return strconv.FormatFloat(float64(n)/1e6, 'f', -1, 64) }
