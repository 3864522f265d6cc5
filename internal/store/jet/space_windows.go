package jet

import (
	"golang.org/x/sys/windows"

	"github.com/weir-mesh/weir/internal/store"
)

func spaceOf(dir string) (store.Space, error) {
	path, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return store.Space{}, err
	}
	var free, total uint64
	err = windows.GetDiskFreeSpaceEx(path, &free, &total, nil)
	return store.Space{Free: int64(free), Total: int64(total)}, err
}
