//go:build linux || darwin || freebsd

package jet

import (
	"syscall"

	"github.com/weir-mesh/weir/internal/store"
)

func spaceOf(dir string) (store.Space, error) {
	var s syscall.Statfs_t
	if err := syscall.Statfs(dir, &s); err != nil {
		return store.Space{}, err
	}
	if s.Blocks == 0 { // a file system with no size of its own
		return unknownSpace, nil
	}
	block := int64(s.Bsize) //nolint:unconvert // its type differs between systems
	return store.Space{Free: int64(s.Bavail) * block, Total: int64(s.Blocks) * block}, nil
}
