package child

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"unicode/utf8"

	"github.com/weir-mesh/weir/internal/api"
)

// MaxAnswerBytes bounds an answer, without the end of its line.
const MaxAnswerBytes = api.MaxDataBytes

const excerptBytes = 60

var (
	errUnasked  = errors.New("printed without having read a job; send its logs to stderr")
	errTwoLines = errors.New("printed more than one line for a job; answer on one line, and send its logs to stderr")
	errTooLong  = errors.New("printed a line of more than 1 MiB; answer with less")
	errNotText  = errors.New("printed garbage: an answer is UTF-8 text with no control character but tab")
	errNotJSON  = errors.New("printed garbage: an answer must be JSON, or empty")
)

// framer finds the answer in a worker's output.
type framer struct {
	json    bool
	partial []byte
}

// feed takes the next output. The answer is nil until its line is complete, and then belongs to the caller.
func (f *framer) feed(chunk []byte) (answer []byte, err error) {
	head, rest, complete := bytes.Cut(chunk, []byte{'\n'})
	if slices.ContainsFunc(head, func(c byte) bool { return c < ' ' && c != '\t' && c != '\r' }) {
		return nil, errNotText
	}
	f.partial = append(f.partial, head...)
	line := bytes.TrimSuffix(f.partial, []byte{'\r'})
	switch {
	case len(line) > MaxAnswerBytes:
		return nil, errTooLong
	case !complete:
		return nil, nil
	case len(rest) > 0:
		return nil, errTwoLines
	case !utf8.Valid(line) || bytes.IndexByte(line, '\r') >= 0:
		return nil, errNotText
	case f.json && len(line) > 0 && !json.Valid(line):
		return nil, errNotJSON
	}
	if f.partial = nil; line == nil {
		return []byte{}, nil
	}
	return line, nil
}

// excerpt is the start of the line that the last chunk was refused for.
func (f *framer) excerpt(last []byte) []byte {
	if len(f.partial) > len(last) {
		last = f.partial
	}
	return bytes.Clone(last[:min(len(last), excerptBytes)])
}
