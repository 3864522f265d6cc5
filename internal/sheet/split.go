package sheet

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// splitter cuts lines into cells. Unlike encoding/csv it allows spaces round
// quotes, and a quote that is never closed costs one row, not the file's rest.
type splitter struct {
	lines     *lineReader
	delimiter byte
	width     int // of the last row, to size the next
}

// split returns the cells of the row that starts with first, trimmed.
func (s *splitter) split(first line) ([]string, error) {
	cells := make([]string, 0, s.width)
	rest := first.text
	if s.delimiter == ' ' {
		rest = trim(rest)
	}
	var taken []line
	for more := true; more; {
		if len(cells) == MaxColumns {
			return nil, &Error{
				Line: first.number, Cause: fmt.Sprintf("the row has more than %d cells", MaxColumns),
				Remedy: "split the table", Setting: SetDelimiter,
			}
		}
		if s.delimiter != '\t' {
			rest = strings.TrimLeft(rest, " \t")
		}
		var cell string
		if quoted := strings.TrimLeft(rest, " "); strings.HasPrefix(quoted, `"`) {
			var closed bool
			if cell, rest, closed = s.unquote(quoted, &taken); !closed {
				s.lines.unread(taken)
				return nil, &Error{
					Line: first.number, Cause: "a quote is not closed in " + Quote(first.text),
					Remedy: "close it or remove it", OneRow: true,
				}
			}
		}
		var bare string
		bare, rest, more = strings.Cut(rest, string(rune(s.delimiter)))
		cells = append(cells, trim(cell+bare))
	}
	s.width = len(cells)
	return cells, nil
}

// unquote reads the quoted cell at the start of text, adding to taken any
// further lines that it runs over. A quote that closes in mid-cell on the
// row's first line is ordinary text, and is left in rest.
func (s *splitter) unquote(text string, taken *[]line) (cell, rest string, closed bool) {
	var b strings.Builder
	rest = text[1:]
	for {
		part, after, found := strings.Cut(rest, `"`)
		b.WriteString(part)
		switch {
		case !found:
			next, ok := s.take(taken)
			if !ok {
				return "", "", false
			}
			b.WriteByte('\n')
			rest = next
		case strings.HasPrefix(after, `"`):
			b.WriteByte('"')
			rest = after[1:]
		case s.endsCell(after):
			return b.String(), after, true
		default:
			return "", text, len(*taken) == 0
		}
	}
}

func (s *splitter) take(taken *[]line) (text string, ok bool) {
	next, err := s.lines.next()
	if err != nil {
		return "", false // lines will return err again
	}
	*taken = append(*taken, next)
	size := 0
	for _, l := range *taken {
		size += len(l.text)
	}
	return next.text, len(*taken) < MaxRowLines && size <= MaxRowBytes
}

func (s *splitter) endsCell(after string) bool {
	gap, _, _ := strings.Cut(after, string(rune(s.delimiter)))
	return trim(gap) == ""
}

// trim also drops NUL padding and DOS's end-of-file mark.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == 0 || r == 0x1a })
}

// trimEmpty drops the empty cells at the end of a row.
func trimEmpty(cells []string) []string {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

func sameCells(a, b []string) bool { return slices.Equal(trimEmpty(a), trimEmpty(b)) }
