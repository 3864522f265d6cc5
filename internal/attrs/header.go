package attrs

import (
	"bytes"
	"iter"
)

// Headers yields the names and values in a NATS header block.
func Headers(block []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		_, rest, _ := bytes.Cut(block, []byte{'\n'}) // the version line
		for len(rest) > 0 {
			line := rest
			if end := bytes.IndexByte(rest, '\n'); end >= 0 {
				line, rest = rest[:end], rest[end+1:]
			} else {
				rest = nil
			}
			if colon := bytes.IndexByte(line, ':'); colon > 0 && !yield(line[:colon], bytes.TrimSpace(line[colon+1:])) {
				return
			}
		}
	}
}

// AppendOpenHeader appends a header block without its closing blank line, so
// that AppendHeader can add to it. It leaves out the headers that omit names.
func AppendOpenHeader(dst, block []byte, omit func(name []byte) bool) []byte {
	version, _, _ := bytes.Cut(block, []byte{'\n'})
	if !bytes.HasPrefix(version, []byte("NATS/1.0")) {
		version = []byte("NATS/1.0")
	}
	dst = append(append(dst, bytes.TrimSpace(version)...), "\r\n"...)
	for name, value := range Headers(block) {
		if !omit(name) {
			dst = AppendHeader(dst, name, value)
		}
	}
	return dst
}

// AppendHeader appends one line to an open header block.
func AppendHeader[T string | []byte](dst []byte, name, value T) []byte {
	return append(append(append(append(dst, name...), ": "...), value...), "\r\n"...)
}
