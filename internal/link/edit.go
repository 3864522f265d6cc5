package link

import (
	"encoding/binary"
	"errors"
)

var errBadEdit = errors.New("an edit does not fit the remembered text")

// text is a subject or a header block.
type text interface{ ~string | ~[]byte }

// appendEdit appends the steps that turn base into next, as link.proto defines
// them. It compares line by line, because headers keep their order and change
// at the ends of their values.
func appendEdit[T text](dst []byte, base, next T) []byte {
	keep := 0
	for len(base) > 0 || len(next) > 0 {
		same := commonPrefix(base, next)
		keep += same
		base, next = base[same:], next[same:]
		if len(base) == 0 && len(next) == 0 {
			break
		}
		skip, insert := lineLength(base), lineLength(next)
		tail := 0
		for tail < min(skip, insert) && base[skip-1-tail] == next[insert-1-tail] {
			tail++
		}
		dst = binary.AppendUvarint(dst, uint64(keep))
		dst = binary.AppendUvarint(dst, uint64(skip-tail))
		dst = binary.AppendUvarint(dst, uint64(insert-tail))
		dst = append(dst, next[:insert-tail]...)
		base, next, keep = base[skip:], next[insert:], tail
	}
	return dst
}

func commonPrefix[T text](a, b T) int {
	const stride = 16
	n, end := 0, min(len(a), len(b))
	for n+stride <= end && string(a[n:n+stride]) == string(b[n:n+stride]) {
		n += stride
	}
	for n < end && a[n] == b[n] {
		n++
	}
	return n
}

func lineLength[T text](t T) int {
	for i := range len(t) {
		if t[i] == '\n' {
			return i + 1
		}
	}
	return len(t)
}

// applyEdit returns base itself if the edit is empty, and else new text of at
// most maxRemembered bytes.
func applyEdit[T text](base T, edit []byte) (T, error) {
	if len(edit) == 0 {
		return base, nil
	}
	out := make([]byte, 0, min(len(base)+len(edit), maxRemembered))
	for len(edit) > 0 {
		var step [3]uint64 // keep, skip, insert
		for i := range step {
			v, n := binary.Uvarint(edit)
			if n <= 0 || v > maxRemembered {
				return base, errBadEdit
			}
			step[i], edit = v, edit[n:]
		}
		keep, skip, insert := int(step[0]), int(step[1]), int(step[2])
		if keep+skip > len(base) || insert > len(edit) {
			return base, errBadEdit
		}
		out = append(append(out, base[:keep]...), edit[:insert]...)
		base, edit = base[keep+skip:], edit[insert:]
	}
	if out = append(out, base...); len(out) > maxRemembered {
		return base, errBadEdit
	}
	return T(out), nil
}
