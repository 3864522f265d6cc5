package link

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// A reading is too short to compress on its own, but much like the readings before it. So a link's
// batches are the blocks of one endless zstd frame, and each may refer to those that went before.

const (
	// streamWindowBytes is how far back a batch may refer.
	streamWindowBytes = 256 << 10
	// A stream costs each end a megabyte or two, so it starts only after streamAfter batches.
	streamAfter = 16
)

// streamWriter is the sender's end of the stream.
type streamWriter struct {
	encoder *zstd.Encoder
	out     bytes.Buffer
}

// compress returns what is valid until the next call. It must be sent, however long it is.
func (w *streamWriter) compress(batch []byte) []byte {
	// The options are constants and the buffer takes everything, so nothing here can fail.
	if w.encoder == nil {
		w.encoder, _ = zstd.NewWriter(&w.out, zstd.WithEncoderLevel(zstd.SpeedDefault), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(streamWindowBytes), zstd.WithLowerEncoderMem(true), zstd.WithEncoderConcurrency(1))
	}
	w.out.Reset()
	_, _ = w.encoder.Write(batch)
	_ = w.encoder.Flush()
	return w.out.Bytes()
}

// streamReader is the receiver's end.
type streamReader struct {
	decoder *zstd.Decoder
	in      bytes.Reader
	out     []byte
}

// expand returns size bytes, which are valid until the next call.
func (r *streamReader) expand(blocks []byte, size uint32) ([]byte, error) {
	if size > MaxMessageBytes {
		return nil, fmt.Errorf("a batch does not decompress: it claims %d bytes", size)
	}
	r.in.Reset(blocks)
	if r.decoder == nil {
		// With a concurrency of 1 it starts no goroutine, and reads no further than it must.
		r.decoder, _ = zstd.NewReader(struct{ io.Reader }{&r.in}, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true),
			zstd.WithDecoderMaxWindow(streamWindowBytes))
	}
	r.out = slices.Grow(r.out[:0], int(size))[:size]
	if _, err := io.ReadFull(r.decoder, r.out); err != nil {
		return nil, fmt.Errorf("a batch does not decompress: %w", err)
	}
	if r.in.Len() > 0 {
		return nil, errors.New("a batch does not decompress: it is longer than it claims")
	}
	return r.out, nil
}
