// Package units reads and writes sizes and rates with their units.
package units

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var sizeSyntax = regexp.MustCompile(`(?i)^(\d+(?:\.\d+)?)[\s\p{Zs}]*(?:([kmgt])(i?))?(b|bytes?|bits?)?$`)

// ParseSize reads a size such as 512, 64KiB, 1.5MB or 10Mbit, in bytes. k, M, G
// and T are powers of 1000, and Ki, Mi, Gi and Ti of 1024.
func ParseSize(s string) (int64, error) {
	parts := sizeSyntax.FindStringSubmatch(strings.TrimSpace(s))
	if parts == nil {
		return 0, fmt.Errorf("%.64q is not a size; give a number and its unit, such as 64KiB, 1.5MB or 10Mbit", s)
	}
	number, prefix, binary, unit := parts[1], parts[2], parts[3] != "", parts[4]
	if unit == "b" && prefix != strings.ToLower(prefix) {
		return 0, fmt.Errorf("%.64q may mean bits or bytes; end it in bit or B", s)
	}
	size, _ := strconv.ParseFloat(number, 64) // one out of range is +Inf
	if prefix != "" {
		base := 1000.0
		if binary {
			base = 1024
		}
		size *= math.Pow(base, float64(1+strings.Index("kmgt", strings.ToLower(prefix))))
	}
	if strings.HasPrefix(strings.ToLower(unit), "bit") {
		size /= 8
	}
	if size > 1<<53 {
		return 0, fmt.Errorf("%.64q is too large; give 8192TiB at most", s)
	}
	return int64(math.Round(size)), nil
}

// FormatSize writes bytes to three digits, such as 1.5 MiB.
func FormatSize(bytes int64) string {
	return format(float64(bytes), 1024, "B", "KiB", "MiB", "GiB", "TiB")
}

// FormatRate writes bits a second to three digits, such as 9.71 Mbit/s.
func FormatRate(bitsPerSecond float64) string {
	return format(bitsPerSecond, 1000, "bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s")
}

// FormatDuration writes what time.ParseDuration reads back, without the zeros at the end of 1h0m0s.
func FormatDuration(d time.Duration) string {
	text := d.String()
	for _, ending := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, ending) {
			text = text[:len(text)-2]
		}
	}
	return text
}

func format(value, base float64, names ...string) string {
	for len(names) > 1 && math.Round(value) >= base {
		value, names = value/base, names[1:]
	}
	scale := 1.0
	switch {
	case value < 10:
		scale = 100
	case value < 100:
		scale = 10
	}
	return strconv.FormatFloat(math.Round(value*scale)/scale, 'f', -1, 64) + " " + names[0]
}
