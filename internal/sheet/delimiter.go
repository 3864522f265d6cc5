package sheet

import (
	"regexp"
	"slices"
	"strings"
)

// delimiters are in order of preference. The comma is last since it also
// occurs in names and numbers.
const delimiters = "\t;|,"

var sepLine = regexp.MustCompile(`(?i)^"?sep=([[:ascii:]])"?[,;\t ]*$`)

// detect finds the delimiter under which the sample looks most like a table.
func detect(sample []line, o Options) (guess, error) {
	given := o.Delimiter
	if i := slices.IndexFunc(sample, func(l line) bool { return sepLine.MatchString(l.text) }); i >= 0 {
		if given == 0 {
			given = sepLine.FindStringSubmatch(sample[i].text)[1][0]
		}
		sample = slices.Delete(slices.Clone(sample), i, i+1)
	}
	if given != 0 {
		return newGuess(sample, given, o)
	}
	var wide, single *guess
	var pastLimits error
	for _, d := range []byte(delimiters) {
		if single != nil && d != ',' && !occurs(sample, d) {
			continue
		}
		g, err := newGuess(sample, d, o)
		switch {
		case err != nil:
			pastLimits = err
		case len(g.body.columns) <= 1:
			if single == nil {
				single = &g
			}
		case wide == nil || g.score() > wide.score():
			wide = &g
		}
	}
	switch {
	case wide != nil && (single == nil || !single.explains(*wide)):
		return *wide, nil
	case pastLimits != nil:
		return guess{}, pastLimits
	}
	return orSpaces(*single, sample, o), nil
}

func occurs(sample []line, delimiter byte) bool {
	return slices.ContainsFunc(sample, func(l line) bool { return strings.IndexByte(l.text, delimiter) >= 0 })
}

func (g guess) score() float64 {
	regular := 0
	for _, r := range g.rows {
		if len(r.cells) == len(g.body.columns) {
			regular++
		}
	}
	return g.coverage + g.body.valueShare() + float64(regular)/float64(len(g.rows))
}

// explains reports whether the commas that wide splits at are the decimal
// commas of g's only column.
func (g guess) explains(wide guess) bool {
	return wide.header < 0 && g.header >= 0 && slices.Equal(g.body.columns, []kind{kindNumber})
}

// orSpaces tries columns aligned with spaces, if one column makes no numbers.
func orSpaces(single guess, sample []line, o Options) guess {
	if slices.Contains(single.body.columns, kindNumber) {
		return single
	}
	g, err := newGuess(sample, ' ', o)
	if err != nil || g.coverage < 1 || !slices.Contains(g.body.columns, kindNumber) ||
		len(g.rows[g.header].cells) != len(g.body.columns) {
		return single
	}
	return g
}
