package wasm

import (
	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/internal/wasm/guard"
)

// memory is an instance's linear memory. All that it may grow to is reserved at once, so
// growing copies nothing, and a page costs nothing before the module touches it.
type memory struct {
	reserved []byte
	size     int64
	// refused is set once the module has asked for more than its limit.
	refused bool
}

func memoryLimit(c module.Call) int64 {
	return min(max(c.MemoryBytes, guard.PageBytes), runningBytes)
}

func reserve(limit int64) (*memory, error) {
	reserved, err := allocate(int(limit))
	return &memory{reserved: reserved}, err
}

func (m *memory) limit() int64 { return int64(len(m.reserved)) }

// Reallocate is how the runtime grows it.
func (m *memory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.reserved)) {
		m.refused = true
		return nil
	}
	m.size = int64(size)
	return m.reserved[:size:size]
}

// Free does nothing, since the runtime calls it while a module that exits is still running.
func (*memory) Free() {}
