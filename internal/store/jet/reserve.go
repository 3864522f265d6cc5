package jet

import (
	"os"
	"path/filepath"
)

const (
	reserveFile = "reserve"
	// reserveBytes is the most that JetStream writes to shrink a block.
	reserveBytes = 2 << 20
	reserveShare = 16
)

// tendReserve keeps a file that holds nothing, and gives it up once the disk is full. Even
// to remove a page JetStream must write, so without it a full disk could never be drained.
// An error only leaves the reserve as it is, or short.
func (d *Disk) tendReserve() {
	space, err := spaceOf(d.dir)
	if err != nil {
		return
	}
	path, size := filepath.Join(d.dir, streamsDir, reserveFile), min(reserveBytes, space.Total/reserveShare)
	if space.Free < size {
		_ = os.Remove(path)
	} else if info, err := os.Stat(path); space.Free > 3*size && (err != nil || info.Size() != size) {
		_ = os.WriteFile(path, make([]byte, size), 0o600)
	}
}
