package sensorlog

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"hash/fnv"
	"math"
	"strconv"
	"time"
)

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// rowID is 96 bits of hash, in 20 characters. It leaves out what saving a file
// again may change: the names, the order of the columns, empty cells, and how
// a number is spelled. Changing it makes every row look new to subscribers.
func rowID(ordinal uint64, at time.Time, cells []Cell) string {
	var values uint64 // a sum, so that order does not count
	h := fnv.New64a()
	for _, c := range cells {
		h.Reset()
		switch c.JSON[0] {
		case 'n':
			continue
		case '"':
			_, _ = h.Write(c.JSON)
		default:
			var bits [8]byte
			number, _ := strconv.ParseFloat(string(c.JSON), 64)
			binary.BigEndian.PutUint64(bits[:], math.Float64bits(number+0)) // -0 + 0 is 0
			_, _ = h.Write(bits[:])
		}
		values += h.Sum64()
	}
	key := binary.BigEndian.AppendUint64(make([]byte, 0, 64), ordinal)
	key = binary.BigEndian.AppendUint64(key, values)
	key = binary.AppendVarint(key, at.Unix())
	key = binary.AppendVarint(key, int64(at.Nanosecond()))
	sum := sha256.Sum256(key)
	return idEncoding.EncodeToString(sum[:12])
}
