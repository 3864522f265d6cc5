package yamldoc

import (
	"encoding/json"
	"fmt"
	"strings"
)

// jsonScanner reads JSON values, and counts lines.
type jsonScanner struct {
	rest string
	line int
	// values counts those of the current document, or item of a list of documents.
	values int
}

func (s *jsonScanner) document() (*Node, error) {
	s.values = 0
	return s.value(0)
}

// peek skips white space, and is 0 at the end.
func (s *jsonScanner) peek() byte {
	for ; s.rest != ""; s.rest = s.rest[1:] {
		if s.rest[0] > ' ' {
			return s.rest[0]
		}
		if s.rest[0] == '\n' {
			s.line++
		}
	}
	return 0
}

func (s *jsonScanner) skip(mark byte) bool {
	if s.peek() != mark {
		return false
	}
	s.rest = s.rest[1:]
	return true
}

func (s *jsonScanner) fault(wanted string) error {
	return faultAt(s.line, "not valid JSON: "+wanted+" should come here; check the commas, quotes and brackets")
}

func (s *jsonScanner) value(depth int) (n *Node, err error) {
	first := s.peek()
	n = &Node{Line: s.line}
	switch s.values++; {
	case depth > maxDepth:
		return nil, tooDeep(s.line)
	case s.values > maxValues:
		return nil, faultAt(s.line, fmt.Sprintf("the document has more than %d values; shorten it", maxValues))
	case first == '{':
		n.Kind = Map
		return n, s.children(n, '}', depth)
	case first == '[':
		n.Kind = List
		return n, s.children(n, ']', depth)
	case first == '"':
		n.Kind = Text
		n.Text, err = s.text()
		return n, err
	}
	word := s.rest
	if end := strings.IndexAny(word, ",]} \t\n"); end >= 0 {
		word = word[:end]
	}
	switch s.rest = s.rest[len(word):]; {
	case word == "null":
	case word == "true" || word == "false":
		n.Kind, n.Text = Bool, strings.Clone(word)
	case jsonNumber.MatchString(word):
		n.Kind, n.Text = Number, strings.Clone(word)
	default:
		return nil, s.fault("a value")
	}
	return n, nil
}

func (s *jsonScanner) children(n *Node, closing byte, depth int) (err error) {
	for s.rest = s.rest[1:]; !s.skip(closing); {
		if len(n.Children) > 0 && !s.skip(',') {
			return s.fault("a comma or " + string(closing))
		}
		s.peek()
		key, line := "", s.line
		if n.Kind == Map {
			if key, err = s.key(n); err != nil {
				return err
			}
		} else if depth == 0 {
			s.values = 0
		}
		child, err := s.value(depth + 1)
		if err != nil {
			return err
		}
		child.Key, child.Line = key, line
		n.Children = append(n.Children, child)
	}
	return nil
}

func (s *jsonScanner) key(in *Node) (string, error) {
	const maxMembers = 4096 // each key is compared with those before it
	if s.peek() != '"' {
		return "", s.fault("a key in quotes")
	}
	key, err := s.text()
	switch {
	case err != nil:
		return "", err
	case len(key) > maxKeyBytes:
		return "", faultAt(s.line, fmt.Sprintf("a key is longer than %d bytes; shorten it", maxKeyBytes))
	case len(in.Children) == maxMembers:
		return "", faultAt(s.line, fmt.Sprintf("a map has more than %d keys; use fewer", maxMembers))
	case in.Member(key) != nil:
		return "", faultAt(s.line, fmt.Sprintf("the key %.64q comes twice; keep one", key))
	case !s.skip(':'):
		return "", s.fault("a colon")
	}
	return key, nil
}

// text returns a copy, so that keeping it does not keep the file.
func (s *jsonScanner) text() (string, error) {
	end, escaped := 1, false
	for ; end < len(s.rest) && s.rest[end] != '"' && s.rest[end] != '\n'; end++ {
		if s.rest[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	if end >= len(s.rest) || s.rest[end] != '"' {
		return "", s.fault("a closing quote")
	}
	quoted := s.rest[:end+1]
	if s.rest = s.rest[end+1:]; !escaped {
		return strings.Clone(quoted[1:end]), nil
	}
	var plain string
	if json.Unmarshal([]byte(quoted), &plain) != nil {
		return "", s.fault(`an escape such as \n or \\`)
	}
	return plain, nil
}
