package pki

import (
	"fmt"
	"slices"

	"github.com/weir-mesh/weir/internal/group"
)

// The limits on a node's groups, which travel in its certificate.
const (
	MaxGroups        = 64
	maxAllGroupBytes = 2048
)

// tidyGroups returns the groups sorted and without repeats, and never nil.
func tidyGroups(groups []string) ([]string, error) {
	groups = append([]string{}, groups...)
	slices.Sort(groups)
	groups = slices.Compact(groups)
	size := 0
	for _, name := range groups {
		if err := group.Check(name); err != nil {
			return nil, err
		}
		size += len(name)
	}
	if len(groups) > MaxGroups || size > maxAllGroupBytes {
		return nil, fmt.Errorf("a node may have %d groups of %d bytes in all, and these are %d of %d; give fewer", MaxGroups, maxAllGroupBytes, len(groups), size)
	}
	return groups, nil
}
