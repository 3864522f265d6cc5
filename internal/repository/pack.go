package repository

import (
	"bytes"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/weir-mesh/weir/internal/module"
)

// A pack is a module as one zstd frame. It is made where the module is added, and then
// kept and sent as it is, so the pieces of different holders fit together.
const (
	maxPackBytes = module.MaxModuleBytes + 64<<10
	windowBytes  = 4 << 20
)

func makePack(code []byte) []byte {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression), // constant options cannot fail
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(windowBytes))
	return bytes.Clone(encoder.EncodeAll(code, nil))
}

// unpack returns the module only if it has the digest.
func unpack(digest string, pack []byte) ([]byte, error) {
	decoder, _ := zstd.NewReader(bytes.NewReader(pack), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes)) // as above
	defer decoder.Close()
	code, err := io.ReadAll(io.LimitReader(decoder, module.MaxModuleBytes))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err := checkDigest(digest, code); err != nil {
		return nil, err
	}
	return code, nil
}

func checkDigest(digest string, code []byte) error {
	if actual := module.Digest(code); actual != digest {
		return fmt.Errorf("%w: its digest is %s, not %s", ErrDamaged, module.Short(actual), module.Short(digest))
	}
	return nil
}
