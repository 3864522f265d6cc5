package sensorlog

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/weir-mesh/weir/internal/sheet"
)

// columnNames gives each column a name of its own.
func columnNames(columns []sheet.Column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		if names[i] = c.Name; c.Name == "" {
			names[i] = "column_" + strconv.Itoa(i+1)
		}
	}
	return distinct(names)
}

// tokensOf gives each name a subject token of its own.
func tokensOf(names []string) []string {
	tokens := make([]string, len(names))
	for i, name := range names {
		tokens[i] = strings.Map(func(r rune) rune {
			if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' {
				return r
			}
			return '_'
		}, name)
	}
	return distinct(tokens)
}

// distinct adds _2, _3 and so on to repeats, passing over any that is in use.
func distinct(names []string) []string {
	taken := make(map[string]bool, len(names))
	for _, name := range names {
		taken[name] = true
	}
	uses := make(map[string]int, len(names))
	out := make([]string, len(names))
	for i, name := range names {
		out[i] = name
		for uses[name]++; uses[name] > 1; uses[name]++ {
			if out[i] = name + "_" + strconv.Itoa(uses[name]); !taken[out[i]] {
				break
			}
		}
		taken[out[i]] = true
	}
	return out
}
