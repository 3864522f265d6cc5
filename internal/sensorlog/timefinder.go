package sensorlog

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/sheet"
)

// timeFinder looks for the time in the first rows of a table.
type timeFinder struct {
	settings
	table *sheet.Reader
}

// find returns no columns if the table has no time.
func (f timeFinder) find() (timeColumns, error) {
	if strings.EqualFold(f.timeColumn, "none") {
		return timeColumns{}, nil
	}
	if f.timeColumn != "" {
		at, err := f.named()
		if err != nil {
			return timeColumns{}, err
		}
		if found, ok := f.try(at, true); ok {
			return found, nil
		}
		return timeColumns{}, f.unreadable(at)
	}
	for _, at := range f.candidates() {
		if found, ok := f.try(at, false); ok {
			return f.withClock(found)
		}
	}
	return timeColumns{}, f.checkTimeless()
}

// named resolves --time-column. A name may itself hold a comma.
func (f timeFinder) named() ([]int, error) {
	if i := f.index(f.timeColumn); i >= 0 {
		return []int{i}, nil
	}
	var at []int
	for name := range strings.SplitSeq(f.timeColumn, ",") {
		i := f.index(strings.TrimSpace(name))
		if i < 0 {
			var names []string
			for _, c := range f.table.Columns()[:min(len(f.table.Columns()), 24)] {
				names = append(names, sheet.Quote(c.Name))
			}
			return nil, refuse(f.table.HeaderLine(), "the header has no column "+sheet.Quote(strings.TrimSpace(name)),
				"pass --time-column with one of "+strings.Join(names, ", ")+", or none")
		}
		at = append(at, i)
	}
	return at, nil
}

func (f timeFinder) index(name string) int {
	if i := slices.Index(columnNames(f.table.Columns()), name); i >= 0 {
		return i
	}
	return slices.IndexFunc(f.table.Columns(), func(c sheet.Column) bool { return name != "" && strings.EqualFold(c.Name, name) })
}

func (f timeFinder) name(column int) string { return f.table.Columns()[column].Name }

// ranked returns every column, those first whose names promise a time.
func (f timeFinder) ranked() []int {
	order, rank := make([]int, len(f.table.Columns())), make([]int, len(f.table.Columns()))
	for i := range order {
		order[i] = i
		if isOnlyTimeName(f.name(i)) {
			rank[i] = -2
		} else if isTimeName(f.name(i)) {
			rank[i] = -1
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(rank[a], rank[b]) })
	return order
}

func (f timeFinder) candidates() [][]int {
	var all [][]int
	for _, column := range f.ranked() {
		all = append(all, []int{column})
	}
	if f.parse != nil { // the format may span a date and a time
		for _, pair := range all {
			if next := pair[0] + 1; next < len(f.table.Columns()) && isTimeName(f.name(pair[0])) {
				all = append(all, []int{pair[0], next})
			}
		}
	}
	var parts []int
	for _, names := range partNames {
		i := slices.IndexFunc(f.table.Columns(), func(c sheet.Column) bool { return slices.Contains(names, strings.ToLower(c.Name)) })
		if i < 0 {
			break
		}
		parts = append(parts, i)
	}
	if len(parts) >= 3 {
		all = append(all, parts)
	}
	return all
}

// mostly reports whether at least half of the times in the sample pass.
func (f timeFinder) mostly(t timeColumns, pass func(text string) bool) bool {
	passed, filled := f.count(t, pass)
	return passed > 0 && 2*passed >= filled
}

func (f timeFinder) count(t timeColumns, pass func(text string) bool) (passed, filled int) {
	for _, record := range f.table.Sample() {
		if text := t.text(record); text != "" {
			filled++
			if pass(text) {
				passed++
			}
		}
	}
	return passed, filled
}

// try finds a spelling that the columns fit. A number is a time only if its
// column's name or the user (chosen) says so.
func (f timeFinder) try(at []int, chosen bool) (timeColumns, bool) {
	column := f.table.Columns()[at[0]]
	var spellings []timeColumns
	if f.parse != nil {
		spellings = []timeColumns{{at: at, parse: f.parse, spelling: "as " + f.timeFormat}}
	} else {
		spellings = spellingsFor(at, column, chosen)
	}
	for _, t := range spellings {
		if len(f.table.Sample()) == 0 && chosen || f.fits(t) {
			return t, f.parse == nil || chosen || mayHoldEpoch(column.Name) || !f.mostly(t, isPlainNumber)
		}
	}
	return timeColumns{}, false
}

// fits reports whether at least half of the times in the sample can be read.
func (f timeFinder) fits(t timeColumns) bool {
	passed, filled := 0, 0
	for _, record := range f.table.Sample() {
		if t.text(record) == "" {
			continue
		}
		filled++
		if _, ok := t.read(record); ok {
			passed++
		}
	}
	return passed > 0 && 2*passed >= filled
}
