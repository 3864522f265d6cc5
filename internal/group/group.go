// Package group is the names of groups of nodes, which nest.
package group

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/identity"
)

// MaxBytes bounds a group's name.
const MaxBytes = 255

// Check says what is wrong with a group's name: one or more names joined by /.
func Check(group string) error {
	if len(group) > MaxBytes {
		return fmt.Errorf("the group %.40q… is longer than %d bytes; shorten it", group, MaxBytes)
	}
	for part := range strings.SplitSeq(group, "/") {
		if err := identity.CheckName(part); err != nil {
			return fmt.Errorf("group %q: %w, and nest groups with /", group, err)
		}
	}
	return nil
}

// Within reports whether inner is outer or lies inside it, as plant/north does in plant.
func Within(inner, outer string) bool {
	rest, ok := strings.CutPrefix(inner, outer)
	return ok && outer != "" && (rest == "" || rest[0] == '/')
}

// IsOpen reports whether a node joins a group by saying so, even where it has a certificate.
func IsOpen(group string) bool { return Within(group, "open") }

// Member reports whether a node with these groups is in group.
func Member(groups []string, group string) bool {
	return slices.ContainsFunc(groups, func(own string) bool { return Within(own, group) })
}
