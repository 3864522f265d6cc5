package script

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/weir-mesh/weir/internal/sheet"
	"github.com/weir-mesh/weir/internal/topology"
)

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Read reads a script for a topology. Its lines may come in any order; those of one time keep theirs.
func Read(r io.Reader, t topology.Topology) (Script, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, utf.BOMOverride(utf.UTF8.NewDecoder())), MaxBytes+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > MaxBytes:
		return nil, fmt.Errorf("the script is larger than %d MiB; use a share, --count or --rate in place of many lines", MaxBytes>>20)
	}
	var s Script
	for i, line := range strings.Split(lineEnds.Replace(string(text)), "\n") {
		words, bare, err := split(line)
		if err == nil && len(words) == 0 {
			continue
		}
		step := Step{Line: i + 1, Text: bare}
		if err == nil {
			step.At, step.Action, err = readStep(words)
		}
		if err == nil && len(s) == MaxSteps {
			err = fmt.Errorf("the script has more than %d actions; use a share, --count or --rate in place of many lines", MaxSteps)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", step.Line, err)
		}
		s = append(s, step)
	}
	if len(s) == 0 {
		return nil, errors.New("the script has no actions; add a line such as: 5s crash 20%")
	}
	slices.SortStableFunc(s, func(a, b Step) int { return cmp.Compare(a.At, b.At) })
	if err := s.Check(t); err != nil {
		return nil, err
	}
	return s, nil
}

// split finds a line's words as a shell would, and its text between the first of them and any comment.
func split(line string) (words []string, text string, err error) {
	var (
		word   strings.Builder
		inWord bool
		quote  rune
	)
	endWord := func() {
		if inWord {
			words, inWord = append(words, word.String()), false
			word.Reset()
		}
	}
	for i, r := range line {
		if r == '#' && !inWord {
			line = line[:i]
			break
		}
		switch {
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote, inWord = r, true
		case quote == 0 && unicode.IsSpace(r):
			endWord()
		default:
			word.WriteRune(r)
			inWord = true
		}
	}
	if quote != 0 {
		return nil, "", fmt.Errorf("a quote is not closed; add the other %c", quote)
	}
	if endWord(); len(words) == 0 {
		return nil, "", nil
	}
	return words, strings.Join(strings.Fields(line)[1:], " "), nil
}

func readStep(words []string) (time.Duration, Action, error) {
	at, err := time.ParseDuration(words[0])
	if err != nil || at < 0 || at > MaxTime {
		return 0, nil, fmt.Errorf("%s is not a time; start the line with one from 0s to 24h, as in: 5s crash 20%%", sheet.Quote(words[0]))
	}
	if len(words) == 1 {
		return 0, nil, fmt.Errorf("the time has no action; add one of %s", verbNames())
	}
	i := slices.IndexFunc(verbs, func(v verb) bool { return strings.EqualFold(v.name, words[1]) })
	if i < 0 {
		return 0, nil, fmt.Errorf("%s is not an action; use one of %s", sheet.Quote(words[1]), verbNames())
	}
	action, err := verbs[i].read(words[2:])
	if errors.Is(err, errForm) {
		err = fmt.Errorf("%s %w; write TIME %s %s", verbs[i].name, err, verbs[i].name, verbs[i].form)
	}
	return at, action, err
}
