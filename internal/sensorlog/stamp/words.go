package stamp

import (
	"slices"
	"strings"
)

// monthNames are English, German, French, Spanish, Italian, Dutch and Portuguese.
var monthNames = [12][]string{
	{"january", "januar", "jänner", "janvier", "enero", "gennaio", "januari", "janeiro"},
	{"february", "février", "febrero", "febbraio", "februari", "fevereiro"},
	{"march", "märz", "mrz", "mars", "marzo", "maart", "mrt", "março"},
	{"april", "avril", "abril", "aprile"},
	{"mayo", "maio", "maggio", "mei"},
	{"june", "juin", "junio", "giugno", "junho"},
	{"july", "juillet", "julio", "luglio", "julho"},
	{"augustus", "août", "agosto"},
	{"september", "septembre", "septiembre", "settembre", "setembro"},
	{"october", "oktober", "octobre", "octubre", "ottobre", "outubro"},
	{"november", "novembre", "noviembre", "novembro"},
	{"december", "dezember", "décembre", "diciembre", "dicembre", "dezembro"},
}

// monthOf returns the one month whose name begins with word, or 0.
func monthOf(word string) int {
	found := 0
	for i, names := range monthNames {
		if slices.ContainsFunc(names, func(name string) bool { return abbreviates(word, name) }) {
			if found != 0 {
				return 0
			}
			found = i + 1
		}
	}
	return found
}

func abbreviates(word, name string) bool { return len(word) >= 3 && strings.HasPrefix(name, word) }

var weekdays = []string{"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"}

func isWeekday(word string) bool {
	return slices.ContainsFunc(weekdays, func(name string) bool { return abbreviates(word, name) })
}

// isFiller reports whether word adds nothing to the numbers round it.
func isFiller(word string) bool {
	switch word {
	case "t", "at", "of", "st", "nd", "rd", "th", "de", "um", "uhr", "年", "月", "日":
		return true
	}
	return isWeekday(word)
}
