package link

import (
	"fmt"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"
)

// A local link carries LocalRate bytes a second, with a round trip below LocalRoundTrip.
const (
	LocalRate      = 2 << 20
	LocalRoundTrip = 2 * time.Millisecond
)

const (
	// minCompressBytes is the batch below which zstd's own header eats the gain.
	minCompressBytes = 192
	// maxCompressRate, in bytes a second, is where the processor becomes
	// scarcer than the link.
	maxCompressRate = 20 << 20
	// A local link has room to spare while events wait less than keepingUp.
	keepingUp = 20 * time.Millisecond
	// maxRatio bounds how much more a frame may hold for being compressed.
	maxRatio = 4
	// maxRest bounds the batches that pass untried after one did not shrink.
	maxRest = 64
)

// One encoder and one decoder serve all links. Their options are constants, so
// making them cannot fail.
var (
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(maxRatio*64<<10), zstd.WithLowerEncoderMem(true))
		return e
	})
	zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxMessageBytes), zstd.WithDecoderLowmem(true))
		return d
	})
)

// Compressor compresses batches, or other bytes, for as long as that pays.
type Compressor struct {
	// gain is the recent bytes saved for each byte sent.
	gain          float64
	rest, backoff int
	out           []byte
}

// ratio is the bytes that a batch may hold for each byte of its frame.
func (c *Compressor) ratio() float64 { return min(1+c.gain, maxRatio) }

// Shrink returns nil if the batch is better sent as it is. The result is
// valid until the next call.
func (c *Compressor) Shrink(batch []byte, linkRate float64) []byte {
	switch {
	case len(batch) < minCompressBytes:
		return nil
	case c.rest > 0:
		c.rest--
		return nil
	case linkRate*c.ratio() > maxCompressRate:
		c.gain = 0
		c.rest = maxRest
		return nil
	}
	c.out = zstdEncoder().EncodeAll(batch, c.out[:0])
	if len(c.out) > len(batch)*15/16 {
		c.backoff = min(2*c.backoff+1, maxRest)
		c.gain, c.rest = 0, c.backoff
		return nil
	}
	c.backoff = 0
	c.gain += (min(float64(len(batch))/float64(len(c.out)), maxRatio) - 1 - c.gain) / 4
	return c.out
}

// Expand undoes Shrink, for MaxMessageBytes at most.
func Expand(compressed []byte) ([]byte, error) {
	batch, err := zstdDecoder().DecodeAll(compressed, nil)
	if err != nil {
		return nil, fmt.Errorf("a batch does not decompress: %w", err)
	}
	return batch, nil
}
