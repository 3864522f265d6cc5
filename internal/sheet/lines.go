package sheet

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/transform"
	"golang.org/x/text/unicode/norm"
)

const readBytes = 32 << 10

// line is one line of the text, in UTF-8 and without its line end.
type line struct {
	number int
	text   string
}

// lineReader decodes the input and cuts it at LF, CRLF or CR. It drives the
// decoder itself so that it can tell whether a whole line is at hand.
type lineReader struct {
	in      io.Reader
	decoder transform.Transformer
	raw     []byte // read but not decoded
	text    []byte // decoded but not cut into lines
	scanned int    // how much of text is known to hold no line end
	afterCR bool
	err     error // what ended the input; returned once text is used up

	ahead      []line // given back by unread, and returned first
	count      int
	legacyLine int // the first line that was read as Windows-1252
}

func newLineReader(in io.Reader, o Options) (*lineReader, error) {
	const longestMark = 4
	l := &lineReader{in: in}
	for l.err == nil && len(l.raw) < sniffBytes && (len(l.raw) < longestMark || o.ready()) {
		l.read()
	}
	enc, err := sniff(l.raw[:min(len(l.raw), sniffBytes)], o.Encoding)
	if err != nil {
		return nil, err
	}
	l.decoder = enc.NewDecoder()
	l.decode()
	return l, nil
}

func (l *lineReader) read() {
	l.raw = slices.Grow(l.raw, readBytes)
	n, err := l.in.Read(l.raw[len(l.raw):][:readBytes])
	l.raw, l.err = l.raw[:len(l.raw)+n], err
}

func (l *lineReader) decode() {
	// No encoding takes more than three bytes of UTF-8 for one of its own.
	l.text = slices.Grow(l.text, 3*len(l.raw)+utf8.UTFMax)
	wrote, used, err := l.decoder.Transform(l.text[len(l.text):cap(l.text)], l.raw, errors.Is(l.err, io.EOF))
	l.text = l.text[:len(l.text)+wrote]
	l.raw = l.raw[:copy(l.raw, l.raw[used:])]
	if err != nil && !errors.Is(err, transform.ErrShortSrc) {
		l.err = &Error{Cause: "the text cannot be decoded: " + err.Error(), Remedy: "save it as UTF-8", Setting: SetEncoding}
	}
}

// lineEnd returns the length of the first line in text, or -1 if it has not ended.
func (l *lineReader) lineEnd() int {
	if l.afterCR && len(l.text) > 0 {
		l.text, l.afterCR = bytes.TrimPrefix(l.text, []byte("\n")), false
	}
	for ; l.scanned < len(l.text); l.scanned++ {
		if c := l.text[l.scanned]; c == '\n' || c == '\r' {
			return l.scanned
		}
	}
	return -1
}

// available reads for as long as ready allows, and reports whether next would
// now return without waiting.
func (l *lineReader) available(ready func() bool) bool {
	for len(l.ahead) == 0 && l.lineEnd() < 0 && l.err == nil && len(l.text) <= MaxRowBytes {
		if !ready() {
			return false
		}
		l.read()
		l.decode()
	}
	return true
}

// next returns the next line. A last line with no line end counts only if the
// input ended with io.EOF: after any other error it may be half written.
func (l *lineReader) next() (line, error) {
	l.available(func() bool { return true })
	if len(l.ahead) > 0 {
		first := l.ahead[0]
		l.ahead = l.ahead[1:]
		return first, nil
	}
	end := l.lineEnd()
	if l.scanned > MaxRowBytes {
		l.text, l.scanned = nil, 0
		l.err = &Error{
			Line:   l.count + 1,
			Cause:  fmt.Sprintf("the line is longer than %d MiB", MaxRowBytes>>20),
			Remedy: "check that this is a table with one row a line",
		}
		return line{}, l.err
	}
	content := l.text
	switch {
	case end >= 0:
		content, l.afterCR, l.text = l.text[:end], l.text[end] == '\r', l.text[end+1:]
	case len(l.text) > 0 && errors.Is(l.err, io.EOF):
		l.text = nil
	default:
		return line{}, l.err
	}
	l.scanned = 0
	l.count++
	return line{l.count, l.toUTF8(content)}, nil
}

func (l *lineReader) unread(lines []line) {
	if len(lines) > 0 {
		l.ahead = slices.Concat(lines, l.ahead)
	}
}

func (l *lineReader) toUTF8(content []byte) string {
	if utf8.Valid(content) {
		// Files joined end to end have a byte-order mark at each joint.
		return norm.NFC.String(strings.TrimPrefix(string(content), "\ufeff"))
	}
	if l.legacyLine == 0 {
		l.legacyLine = l.count
	}
	var b strings.Builder
	for _, c := range content {
		b.WriteRune(charmap.Windows1252.DecodeByte(c))
	}
	return b.String()
}
