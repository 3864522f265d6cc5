// Package access decides what a node's users may do: which subjects they may
// use, and which inboxes they may answer.
package access

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/subject"
)

// ErrForbidden is wrapped by the error for what a client may not do.
var ErrForbidden = errors.New("not allowed")

// Subjects are those that match a pattern of Allow and none of Deny.
type Subjects struct {
	Allow []string `json:"allow"`
	Deny  []string `json:"deny,omitempty"`
}

// Has takes a subject without wildcards.
func (s Subjects) Has(literal string) bool {
	matches := func(pattern string) bool { return subject.Matches(pattern, literal) }
	return slices.ContainsFunc(s.Allow, matches) && !slices.ContainsFunc(s.Deny, matches)
}

// Admits reports whether a pattern may be subscribed to. As in NATS, it may still match denied subjects.
func (s Subjects) Admits(pattern string) bool {
	return anyCovers(s.Allow, pattern) && !anyCovers(s.Deny, pattern)
}

// HasAll reports whether a pattern is admitted, and matches no denied subject.
func (s Subjects) HasAll(pattern string) bool {
	return anyCovers(s.Allow, pattern) && !anyOverlaps(s.Deny, pattern)
}

// HasSome is false only if a pattern matches none of the subjects.
func (s Subjects) HasSome(pattern string) bool {
	return anyOverlaps(s.Allow, pattern) && !anyCovers(s.Deny, pattern)
}

// CannotPublish words the refusal of a subject that a user does not have.
func CannotPublish(user, name string) error {
	return fmt.Errorf("%w: the user %q may not publish on %.200q; log in as another, or add the subject to its publish list in the node's users", ErrForbidden, user, name)
}

func anyOverlaps(patterns []string, pattern string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool { return subject.Overlap(p, pattern) })
}

func anyCovers(patterns []string, inner string) bool {
	return slices.ContainsFunc(patterns, func(outer string) bool { return covers(outer, inner) })
}

func covers(outer, inner string) bool {
	for {
		o, restO, moreO := strings.Cut(outer, ".")
		i, restI, moreI := strings.Cut(inner, ".")
		switch {
		case o == ">":
			return true
		case i == ">", o != "*" && o != i, moreO != moreI:
			return false
		case !moreO:
			return true
		}
		outer, inner = restO, restI
	}
}
