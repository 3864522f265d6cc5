package link

import (
	"fmt"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/weir-mesh/weir/internal/wire"
)

// A local link carries LocalRate bytes a second, with a round trip below LocalRoundTrip.
const (
	LocalRate      = 2 << 20
	LocalRoundTrip = 2 * time.Millisecond
)

const (
	// minCompressBytes is the batch below which zstd's own header eats the gain.
	minCompressBytes = 192
	// minStreamBytes is the same for a batch that is part of a stream.
	minStreamBytes = 48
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
	if len(batch) < minCompressBytes || !c.worthTrying(linkRate) {
		return nil
	}
	if c.out = zstdEncoder().EncodeAll(batch, c.out[:0]); !c.paid(len(batch), len(c.out)) {
		return nil
	}
	return c.out
}

// worthTrying is false while it rests.
func (c *Compressor) worthTrying(linkRate float64) bool {
	switch {
	case c.rest > 0:
		c.rest--
	case linkRate*c.ratio() > maxCompressRate:
		c.gain, c.rest = 0, maxRest
	default:
		return true
	}
	return false
}

// paid learns from a try, and reports whether it saved enough.
func (c *Compressor) paid(before, after int) bool {
	if after > before*15/16 {
		c.backoff = min(2*c.backoff+1, maxRest)
		c.gain, c.rest = 0, c.backoff
		return false
	}
	c.backoff = 0
	c.gain += (min(float64(before)/float64(after), maxRatio) - 1 - c.gain) / 4
	return true
}

// compress shrinks the frame's batch, if that is likely to pay.
func (l *Link) compress(now time.Duration, frame *wire.Frame, record *sentFrame) {
	rate, _ := l.window.BytesPerSecond()
	if !l.options.Compress || l.hasRoomToSpare(now, rate, record) {
		return
	}
	batch := frame.Batch
	if l.batches++; !l.peerReadsStream || l.batches <= streamAfter {
		if shrunk := l.compressor.Shrink(batch, rate); shrunk != nil {
			frame.Batch, frame.Zstd = shrunk, true
		}
		return
	}
	least := minStreamBytes
	if l.window.LeastRoundTrip() < LocalRoundTrip {
		least = minCompressBytes
	}
	if len(batch) >= least && l.compressor.worthTrying(rate) {
		frame.Batch, frame.Streamed = l.streamOut.compress(batch), uint32(len(batch))
		l.compressor.paid(len(batch), len(frame.Batch))
	}
}

// hasRoomToSpare is true of a local link that carries much and keeps up. There
// compression would cost the processor more than it saves anybody.
func (l *Link) hasRoomToSpare(now time.Duration, rate float64, record *sentFrame) bool {
	spare := rate > LocalRate && l.window.LeastRoundTrip() < LocalRoundTrip && len(record.events) > 0 && now-record.events[0].Arrived < keepingUp
	if spare {
		l.compressor.gain = 0
	}
	return spare
}

// expand returns the frame's batch as it was, which is valid until the next call.
func (l *Link) expand(frame *wire.Frame) ([]byte, error) {
	switch {
	case frame.Streamed > 0:
		return l.streamIn.expand(frame.Batch, frame.Streamed)
	case frame.Zstd:
		return Expand(frame.Batch)
	}
	return frame.Batch, nil
}

// Expand undoes Shrink, for MaxMessageBytes at most.
func Expand(compressed []byte) ([]byte, error) {
	batch, err := zstdDecoder().DecodeAll(compressed, nil)
	if err != nil {
		return nil, fmt.Errorf("a batch does not decompress: %w", err)
	}
	return batch, nil
}
