package sheet

import (
	"slices"
	"strings"
)

// guess is one reading of the sample: a delimiter, and the table that it shows.
type guess struct {
	delimiter byte
	rows      []row
	body      body
	header    int     // index in rows, or -1
	coverage  float64 // the share of the body's columns that the header names
}

func newGuess(sample []line, delimiter byte, o Options) (guess, error) {
	rows, err := cutSample(sample, delimiter)
	if err != nil {
		return guess{}, err
	}
	g := guess{delimiter: delimiter, rows: rows, body: findBody(rows), header: -1}
	if g.header = g.findHeader(o); g.header >= 0 {
		g.coverage = g.body.coverage(rows[g.header])
	}
	return g, nil
}

// findHeader picks the likeliest of the rows above the data.
func (g guess) findHeader(o Options) int {
	firstData := slices.IndexFunc(g.rows, g.body.holds)
	if firstData < 0 {
		firstData = len(g.rows)
	}
	// Of equals the last wins, as titles lie above the header. But where a row of
	// text alone could be data, the first does.
	lastWins := firstData < len(g.rows) &&
		(slices.Contains(g.body.columns, kindTime) || !slices.Contains(g.body.columns, kindText))
	best, bestScore := -1, 0.0
	for i, r := range g.rows[:firstData] {
		score := g.headerScore(r, o)
		if score > bestScore || score > 0 && score == bestScore && lastWins && !r.isUnits() {
			best, bestScore = i, score
		}
	}
	if best >= 0 {
		return best
	}
	// Details above the table looked like its data.
	return slices.IndexFunc(g.rows, func(r row) bool {
		return !r.comment && !r.hasValue() && g.body.coverage(r) == 1 && slices.ContainsFunc(r.cells, o.expects)
	})
}

// headerScore is 0 for a row that cannot be the header.
func (g guess) headerScore(r row, o Options) float64 {
	const (
		expectedBonus  = 0.4
		unitsPenalty   = 0.2
		commentPenalty = 0.45
	)
	score := g.body.coverage(r)
	lone := len(r.cells) == 1 && len(g.body.columns) > 1
	if score < 0.5 || lone || !slices.Contains(r.kinds, kindText) {
		return 0
	}
	if r.comment {
		// NumPy and gnuplot write the header as a comment.
		if len(r.cells) != len(g.body.columns) {
			return 0
		}
		score -= commentPenalty
	}
	if slices.ContainsFunc(r.cells, o.expects) {
		score += expectedBonus
	}
	if r.isUnits() && g.body.valueShare() > 0 {
		score -= unitsPenalty
	}
	return score
}

// coverage is the share of the filled columns that r would give a name. A
// number or a repeat makes a poor name, and counts half.
func (b body) coverage(r row) float64 {
	seen := map[string]bool{}
	named, filled := 0.0, 0
	for i, k := range b.columns {
		if k == kindEmpty {
			continue
		}
		filled++
		switch {
		case r.kindAt(i) == kindEmpty:
			continue
		case r.kinds[i].isValue() || seen[r.cells[i]]:
			named += 0.5
		default:
			named++
		}
		seen[r.cells[i]] = true
	}
	return named / float64(max(filled, 1))
}

// names returns the header's cells, without the mark of a comment.
func (g guess) names() []string {
	header := g.rows[g.header]
	names := slices.Clone(header.cells)
	if header.comment || len(names[0]) > 1 && names[0][0] == '#' {
		names[0] = strings.TrimLeft(names[0], "#/ ")
	}
	return names
}

// below returns the rows under the header: those of units, then the data.
func (g guess) below() (units, data []row) {
	const maxUnitRows = 3
	data = slices.DeleteFunc(slices.Clone(g.rows[g.header+1:]), func(r row) bool { return r.comment })
	timed := slices.Contains(g.body.columns, kindTime)
	for len(data) > 0 && len(units) < maxUnitRows {
		if r := data[0]; r.hasValue() || !timed && !g.isUnitsOfNumbers(r) {
			break
		}
		units, data = append(units, data[0]), data[1:]
	}
	return units, data
}

// isUnitsOfNumbers tells a row of units from data in a table that has no times
// to tell them by.
func (g guess) isUnitsOfNumbers(r row) bool {
	if g.body.valueShare() == 0 || !r.isUnits() || !slices.Contains(r.kinds, kindText) {
		return false
	}
	for i, k := range g.body.columns {
		if k == kindText && r.kindAt(i) == kindText && len(r.cells[i]) == 1 {
			return false // a label such as "a" or "c", which are units too
		}
	}
	return true
}
