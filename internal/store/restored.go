package store

import (
	"math/rand/v2"

	"github.com/weir-mesh/weir/internal/wire"
)

// Restored is a checkpoint from a backup as it is to be written. With a new id, other nodes keep
// what they have for the subscriptions that were made after the backup. A damaged one stays as it is.
func Restored(checkpoint []byte, random *rand.Rand) []byte {
	c := new(wire.Checkpoint)
	if unpack(checkpoint, c) != nil {
		return checkpoint
	}
	c.Store = random.Uint64() | 1
	return pack(c)
}
