package jet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// windowBytes are read at once, so that the headers of small records share a read.
const windowBytes = 16 << 10

// read returns a block's last message on a subject. JetStream would read the whole
// block for it and keep that for a while, which during a drain comes to 100 MB.
func (s streamDir) read(block int, subject string) ([]byte, error) {
	f, err := os.Open(s.blockPath(block))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", errNoMessage, err)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	at, length, err := findRecord(f, info.Size(), subject)
	if err != nil {
		return nil, err
	}
	record := make([]byte, length)
	if _, err := f.ReadAt(record, at); err != nil {
		return nil, err
	}
	if !whole(s.hasher(block), record, length) {
		return nil, fmt.Errorf("%w: %s in %s", errNoMessage, subject, f.Name())
	}
	return record[headerBytes+len(subject) : length-hashBytes], nil
}

// findRecord gives the length 0 if there is none.
func findRecord(f io.ReaderAt, size int64, subject string) (at int64, length uint32, err error) {
	var window []byte
	buffer, prefix := make([]byte, windowBytes), headerBytes+len(subject)
	for offset := int64(0); offset+int64(prefix+hashBytes) <= size; {
		if len(window) < prefix {
			window = buffer[:min(windowBytes, size-offset)]
			if _, err := f.ReadAt(window, offset); err != nil {
				return 0, 0, err
			}
		}
		n := binary.LittleEndian.Uint32(window)
		if n < headerBytes+hashBytes || offset+int64(n) > size {
			break
		}
		if int64(n) >= int64(prefix+hashBytes) && string(window[headerBytes:prefix]) == subject {
			at, length = offset, n
		}
		offset, window = offset+int64(n), window[min(int64(n), int64(len(window))):]
	}
	return at, length, nil
}
