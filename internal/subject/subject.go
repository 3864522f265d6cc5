// Package subject checks, compares and indexes NATS subjects.
package subject

import (
	"errors"
	"fmt"
	"strings"
)

// MaxBytes bounds a subject, so that it fits a protocol line beside a reply subject.
const MaxBytes = 1024

// CheckPattern says what is wrong with a subject that may hold wildcards.
func CheckPattern(s string) error {
	switch {
	case s == "":
		return errors.New("the subject is empty; give one such as plant.tank1.level")
	case len(s) > MaxBytes:
		return fmt.Errorf("the subject %.40q… has %d bytes; shorten it to %d", s, len(s), MaxBytes)
	case hasBlank(s):
		return fmt.Errorf("the subject %q holds a space or a control character; use - or _ instead", s)
	case s[0] == '.' || s[len(s)-1] == '.' || strings.Contains(s, ".."):
		return fmt.Errorf("the subject %q has an empty token; remove the extra dot", s)
	case strings.HasPrefix(s, ">.") || strings.Contains(s, ".>."):
		return fmt.Errorf("the subject %q has > before its end; use * for a single token", s)
	}
	return nil
}

// CheckLiteral says what is wrong with a subject to publish on.
func CheckLiteral(s string) error {
	if err := CheckPattern(s); err != nil {
		return err
	}
	for token := range strings.SplitSeq(s, ".") {
		if token == "*" || token == ">" {
			return fmt.Errorf("the subject %q holds the wildcard %s, which only subscribers may use; name one subject", s, token)
		}
	}
	return nil
}

// Matches reports whether a pattern covers a literal subject.
func Matches(pattern, literal string) bool {
	for {
		p, restP, moreP := strings.Cut(pattern, ".")
		l, restL, moreL := strings.Cut(literal, ".")
		switch {
		case p == ">":
			return true
		case p != "*" && p != l, moreP != moreL:
			return false
		case !moreP:
			return true
		}
		pattern, literal = restP, restL
	}
}

// Overlap reports whether some subject matches both patterns.
func Overlap(a, b string) bool {
	for {
		x, restA, moreA := strings.Cut(a, ".")
		y, restB, moreB := strings.Cut(b, ".")
		switch {
		case x == ">" || y == ">":
			return true
		case x != y && x != "*" && y != "*" || moreA != moreB:
			return false
		case !moreA:
			return true
		}
		a, b = restA, restB
	}
}

// CompareSpecificity is negative if pattern a is more specific than b. More
// literal tokens win; then more tokens before any >; then the pattern whose
// first wildcard comes later.
func CompareSpecificity(a, b string) int {
	ra, rb := ranks(a), ranks(b)
	if d := strings.Count(rb, "0") - strings.Count(ra, "0"); d != 0 {
		return d
	}
	if d := strings.Count(rb, "1") - strings.Count(ra, "1"); d != 0 {
		return d
	}
	return strings.Compare(ra, rb)
}

// ranks has a digit for each token: 0 for a literal, 1 for * and 2 for >.
func ranks(pattern string) string {
	var digits []byte
	for token := range strings.SplitSeq(pattern, ".") {
		switch token {
		case "*":
			digits = append(digits, '1')
		case ">":
			digits = append(digits, '2')
		default:
			digits = append(digits, '0')
		}
	}
	return string(digits)
}

// CheckQueue says what is wrong with the name of a queue group.
func CheckQueue(name string) error {
	if name == "" || len(name) > MaxBytes || hasBlank(name) {
		return fmt.Errorf("the queue group %.40q is empty, too long or holds a space; give it a plain name", name)
	}
	return nil
}

// hasBlank reports whether s holds a byte that would end a word of a protocol line.
func hasBlank(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] == 0x7f {
			return true
		}
	}
	return false
}
