package feed

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"path/filepath"
	"strconv"

	"github.com/weir-mesh/weir/internal/sensorlog"
)

// marker tells apart rows whose ids are the same. An id covers only a row's
// position, time and values, which rows of two files can share, and a node
// would take the second for a retry of the first.
//
// Changing a mark makes a node store again the rows that it has stored.
type marker struct {
	// path is empty for a pipe. It does not count for a row with a time, so a log may be moved or rotated.
	path string
	// earlier stands for the rows so far. Without times, it tells a file from an
	// earlier one at its path, from the first row in which they differ.
	earlier uint64
	key     []byte // reused
}

func newMarker(path string) *marker {
	if path == "-" {
		// Nothing shows that a pipe brings the same rows as before, but their times.
		var run [8]byte
		rand.Read(run[:])
		return &marker{earlier: binary.BigEndian.Uint64(run[:])}
	}
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	return &marker{path: path}
}

// mark must see every row, in their order.
func (m *marker) mark(row sensorlog.Row) string {
	key := m.key[:0]
	for _, cell := range row.Cells {
		key = append(append(append(append(key, 0), cell.Name...), 0), cell.JSON...)
	}
	if row.Time.IsZero() {
		key = binary.BigEndian.AppendUint64(append(key, m.path...), m.earlier)
	}
	sum := sha256.Sum256(key)
	m.key, m.earlier = key, binary.BigEndian.Uint64(sum[:])
	return strconv.FormatUint(m.earlier, 36)
}
