//go:build !linux && !darwin && !freebsd && !windows

package jet

import "github.com/weir-mesh/weir/internal/store"

func spaceOf(string) (store.Space, error) { return unknownSpace, nil }
