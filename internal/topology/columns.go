package topology

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/weir-mesh/weir/internal/sheet"
)

const columnsRemedy = "the columns are a, b, delay_ms and optionally mbit and cost"

// columns has the index of each column. mbit and cost are -1 if there is none.
type columns struct{ a, b, delay, mbit, cost int }

// fold makes "Delay (ms)" and "delay_ms" the same.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func (c *columns) named(name string) *int {
	switch fold(name) {
	case "a":
		return &c.a
	case "b":
		return &c.b
	case "delayms":
		return &c.delay
	case "mbit", "mbits":
		return &c.mbit
	case "cost":
		return &c.cost
	}
	return nil
}

// isColumnName leaves out a and b, which are common names for nodes too.
func isColumnName(name string) bool { return len(name) > 1 && new(columns).named(name) != nil }

func findColumns(table *sheet.Reader) (columns, error) {
	at, line := columns{-1, -1, -1, -1, -1}, table.HeaderLine()
	var others []string
	for i, column := range table.Columns() {
		switch index := at.named(column.Name); {
		case index == nil:
			others = append(others, column.Name)
		case *index >= 0:
			return at, refuse(line, fmt.Sprintf("the column %q comes twice", column.Name), "remove one")
		default:
			*index = i
		}
	}
	for _, name := range others {
		if meant := at.meantBy(name); meant != "" {
			return at, refuse(line, fmt.Sprintf("the column %s is unknown: is it meant to be %s?", sheet.Quote(name), meant), columnsRemedy)
		}
	}
	for _, name := range []string{"a", "b", "delay_ms"} {
		if *at.named(name) < 0 {
			return at, refuse(line, "the header has no column "+name, columnsRemedy)
		}
	}
	return at, nil
}

// meantBy returns the absent column that name seems to stand for, if any.
// Other unknown columns, such as remarks, do no harm.
func (c *columns) meantBy(name string) string {
	name = fold(name)
	switch {
	case c.delay < 0 && resembles(name, "delayms", "delay", "latency", "rtt"):
		return "delay_ms"
	case c.mbit < 0 && resembles(name, "mbit", "bit", "bps", "bandwidth", "bw", "capacity", "rate", "speed"):
		return "mbit"
	case c.cost < 0 && slices.Contains([]string{"costs", "linkcost", "cots", "csot", "cst"}, name): // host and post are no slips
		return "cost"
	}
	return ""
}

// resembles reports whether name is a slip for want, or holds one of the words.
func resembles(name, want string, words ...string) bool {
	for _, word := range words {
		if strings.HasPrefix(name, word) || strings.HasSuffix(name, word) {
			return true
		}
	}
	const maxSlips = 2
	// Two slips turn many short words into "mbit", so its first letter must stay.
	return withinEdits(name, want, 1) || strings.HasPrefix(name, want[:1]) && withinEdits(name, want, maxSlips)
}

// withinEdits reports whether n insertions, deletions or changes turn a into b.
func withinEdits(a, b string, n int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= n
	}
	return n > 0 && (withinEdits(a[1:], b, n-1) || withinEdits(a, b[1:], n-1) || withinEdits(a[1:], b[1:], n-1))
}
