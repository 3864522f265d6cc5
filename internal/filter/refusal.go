package filter

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/expr-lang/expr/file"
)

// refusal is a fault in an expression, at an offset in characters.
type refusal struct {
	at            int
	cause, remedy string
}

// in words the refusal, with a caret under the spot.
func (r refusal) in(source string) error {
	const context = 40
	text := []rune(source)
	at := min(max(r.at, 0), len(text))
	lines := strings.Split(string(text[:at]), "\n")
	before := []rune(lines[len(lines)-1])
	after, _, _ := strings.Cut(string(text[at:min(at+context, len(text))]), "\n")
	position := fmt.Sprintf("column %d", len(before)+1)
	if strings.Contains(strings.TrimSpace(source), "\n") || len(lines) > 1 {
		position = fmt.Sprintf("%d:%d", len(lines), len(before)+1)
	}
	before = before[max(len(before)-context, 0):]
	return fmt.Errorf("%w at %s: %s; %s\n  %s\n  %s^", ErrInvalid, position, printable(r.cause), r.remedy,
		printable(string(before)+after), strings.Repeat(" ", len(before)))
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// syntaxRefusal rewords what expr's parser says, and adds the likely remedy.
func syntaxRefusal(fault *file.Error, source string) refusal {
	r := refusal{fault.From, clip(fault.Message, 120), `write it like value > 3.5 && unit == "bar"`}
	token, unexpected := strings.CutPrefix(fault.Message, "unexpected token ")
	class, word, _ := strings.Cut(strings.TrimSuffix(token, ")"), "(")
	if unexpected && word != "" {
		r.cause = "unexpected " + clip(word, 40)
	}
	switch {
	case token == "EOF", fault.Message == "unexpected end of expression":
		r.at = len([]rune(strings.TrimRightFunc(source, unicode.IsSpace)))
		r.cause, r.remedy = "it ends too soon", "add the missing value or closing bracket"
	case strings.Contains(fault.Message, "not terminated"):
		r.cause, r.remedy = "a string is not closed", "add the closing quote"
	case strings.Contains(fault.Message, "(??)"):
		r.cause, r.remedy = "?? is mixed with another operator", "add brackets, as in (value ?? 0) > 3"
	case strings.Contains(fault.Message, "escape"):
		r.remedy = "double the backslash, or put the string in `backquotes`"
	case word == `"="`:
		r.remedy = "compare with ==, !=, <= or >="
	case word == `"&"`, word == `"AND"`, word == `"OR"`:
		r.remedy = "join conditions with && or ||"
	case unexpected && class == "Identifier":
		r.remedy = `put an operator before it, or write a name with spaces as data["Flow Rate"]`
	}
	return r
}

// clip keeps the first so many characters.
func clip(text string, most int) string {
	for i := range text {
		if most--; most < 0 {
			return text[:i] + "…"
		}
	}
	return text
}
