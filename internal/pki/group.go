package pki

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/identity"
)

// The limits on a node's groups, which travel in its certificate.
const (
	MaxGroups        = 64
	MaxGroupBytes    = 255
	maxAllGroupBytes = 2048
)

// CheckGroup says what is wrong with a group's name: one or more names joined by /.
func CheckGroup(group string) error {
	if len(group) > MaxGroupBytes {
		return fmt.Errorf("the group %.40q… is longer than %d bytes; shorten it", group, MaxGroupBytes)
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

// Member reports whether a node with these groups is in group.
func Member(groups []string, group string) bool {
	return slices.ContainsFunc(groups, func(own string) bool { return Within(own, group) })
}

// tidyGroups returns the groups sorted and without repeats, and never nil.
func tidyGroups(groups []string) ([]string, error) {
	groups = append([]string{}, groups...)
	slices.Sort(groups)
	groups = slices.Compact(groups)
	size := 0
	for _, group := range groups {
		if err := CheckGroup(group); err != nil {
			return nil, err
		}
		size += len(group)
	}
	if len(groups) > MaxGroups || size > maxAllGroupBytes {
		return nil, fmt.Errorf("a node may have %d groups of %d bytes in all, and these are %d of %d; give fewer", MaxGroups, maxAllGroupBytes, len(groups), size)
	}
	return groups, nil
}
