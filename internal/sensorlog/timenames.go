package sensorlog

import (
	"regexp"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/sensorlog/stamp"
)

var wordPattern = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\pL+`)

// wordsOf splits "logTime (UTC)" into log, time and utc.
func wordsOf(name string) []string {
	words := wordPattern.FindAllString(name, -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	return words
}

func hasWord(name string, wanted ...string) bool {
	return slices.ContainsFunc(wordsOf(name), func(word string) bool { return slices.Contains(wanted, word) })
}

// isDateName reports whether a column of this name is likely to hold the day.
func isDateName(name string) bool {
	return hasWord(name, "date", "datetime", "timestamp", "stamp", "tstamp", "datum", "zeitstempel", "fecha", "horodatage")
}

// isTimeName reports whether a column of this name is likely to hold the time
// or a part of it.
func isTimeName(name string) bool {
	return isDateName(name) ||
		hasWord(name, "time", "ts", "epoch", "epochtime", "unix", "unixtime", "zeit", "uhrzeit", "hora", "heure", "ora", "tijd")
}

// isOnlyTimeName tells "Date/Time (UTC)" from "Cycle time" or "Time step".
func isOnlyTimeName(name string) bool {
	name, _, _ = strings.Cut(name, "(")
	words := wordsOf(name)
	return isTimeName(name) && !slices.ContainsFunc(words, func(word string) bool {
		return !isTimeName(word) && !slices.Contains([]string{"utc", "gmt", "local", "and"}, word)
	})
}

// mayHoldEpoch reports whether a large number under this name is a time.
func mayHoldEpoch(name string) bool {
	return isTimeName(name) || hasWord(name, "utc", "at", "created") || name == "" || strings.EqualFold(name, "t")
}

// partNames name the columns of a time that is split into its numbers.
var partNames = [][]string{{"year"}, {"month"}, {"day"}, {"hour"}, {"minute", "min"}, {"second", "sec"}}

var orderPatterns = []struct {
	order   stamp.Order
	pattern *regexp.Regexp
}{
	{stamp.DMY, regexp.MustCompile(`(?i)\b(d{1,2}|tt)[-/. ]m{1,3}[-/. ][yj]+\b`)},
	{stamp.MDY, regexp.MustCompile(`(?i)\bm{1,3}[-/. ]d{1,2}[-/. ]y+\b`)},
	{stamp.YMD, regexp.MustCompile(`(?i)\by+[-/. ]m{1,3}[-/. ]d{1,2}\b`)},
}

// orderIn returns the order that a label such as "Date (dd/mm/yyyy)" gives, or 0.
func orderIn(label string) stamp.Order {
	for _, p := range orderPatterns {
		if p.pattern.MatchString(label) {
			return p.order
		}
	}
	return 0
}
