package link

import (
	"bytes"
	"encoding/binary"
	"errors"
)

var errBadEdit = errors.New("an edit does not fit the remembered text")

// text is a subject or a header block.
type text interface{ ~string | ~[]byte }

// minCopy is the shortest copy that is worth a step of its own.
const minCopy = 4

// appendEdit appends the steps that make next from base, as link.proto defines
// them. It works line by line: the same headers come again, in any order, and
// differ in part of their values.
func appendEdit[T text](dst []byte, base, next T) []byte {
	if string(base) == string(next) {
		return dst
	}
	old, rest := []byte(base), []byte(next)
	s := step{}
	for guess := 0; len(rest) > 0; {
		line := rest[:lineLength(rest)]
		rest = rest[len(line):]
		if line[len(line)-1] == '\n' && bytes.HasPrefix(old[guess:], line) { // most lines stay as they were
			dst, guess = s.copy(dst, guess, len(line)), guess+len(line)
			continue
		}
		at := findLike(old, line, guess)
		like := old[at : at+lineLength(old[at:])]
		guess = at + len(like)

		head, tail := commonPrefix(like, line), 0
		for tail < min(len(like), len(line))-head && like[len(like)-1-tail] == line[len(line)-1-tail] {
			tail++
		}
		if tail < minCopy {
			tail = 0
		}
		if head > 0 {
			dst = s.copy(dst, at, head)
		}
		dst = s.insert(dst, line[head:len(line)-tail])
		if tail > 0 {
			dst = s.copy(dst, guess-tail, tail)
		}
	}
	if s.length > 0 || len(next) == 0 {
		dst = s.flush(dst, nil)
	}
	return dst
}

// step is a copy that may still grow.
type step struct{ from, length int }

func (s *step) copy(dst []byte, from, length int) []byte {
	if s.length > 0 && s.from+s.length != from {
		dst = s.flush(dst, nil)
	}
	if s.length == 0 {
		s.from = from
	}
	s.length += length
	return dst
}

func (s *step) insert(dst, literal []byte) []byte {
	if len(literal) == 0 {
		return dst
	}
	return s.flush(dst, literal)
}

func (s *step) flush(dst, literal []byte) []byte {
	dst = binary.AppendUvarint(dst, uint64(s.from))
	dst = binary.AppendUvarint(dst, uint64(s.length))
	dst = binary.AppendUvarint(dst, uint64(len(literal)))
	*s = step{}
	return append(dst, literal...)
}

// findLike is the start of the line in old that has the same name, or else guess.
func findLike(old, line []byte, guess int) int {
	name := line[:bytes.IndexByte(line, ':')+1]
	if bytes.HasPrefix(old[guess:], name) {
		return guess
	}
	for at := 0; at < len(old); at += lineLength(old[at:]) {
		if bytes.HasPrefix(old[at:], name) {
			return at
		}
	}
	return guess
}

func commonPrefix(a, b []byte) int {
	if bytes.Equal(a, b) {
		return len(a)
	}
	n := 0
	for n+8 <= min(len(a), len(b)) && binary.LittleEndian.Uint64(a[n:]) == binary.LittleEndian.Uint64(b[n:]) {
		n += 8
	}
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

func lineLength(b []byte) int {
	if end := bytes.IndexByte(b, '\n'); end >= 0 {
		return end + 1
	}
	return len(b)
}

// applyEdit returns base itself if the edit is empty, and else new text of at
// most maxRemembered bytes.
func applyEdit[T text](base T, edit []byte) (T, error) {
	if len(edit) == 0 {
		return base, nil
	}
	out, err := appendEdited(make([]byte, 0, min(len(base)+len(edit), maxRemembered)), base, edit)
	return T(out), err
}

// appendEdited is applyEdit into an empty buffer, for an edit that is not empty.
func appendEdited[T text](out []byte, base T, edit []byte) ([]byte, error) {
	for len(edit) > 0 {
		var step [3]int // from, length, literal
		for i := range step {
			v, n := binary.Uvarint(edit)
			if n <= 0 || v > maxRemembered {
				return nil, errBadEdit
			}
			step[i], edit = int(v), edit[n:]
		}
		from, length, literal := step[0], step[1], step[2]
		if from+length > len(base) || literal > len(edit) || len(out)+length+literal > maxRemembered {
			return nil, errBadEdit
		}
		out = append(append(out, base[from:from+length]...), edit[:literal]...)
		edit = edit[literal:]
	}
	return out, nil
}
