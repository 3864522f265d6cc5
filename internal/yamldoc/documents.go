package yamldoc

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
)

// maxFileBytes bounds a file of several documents.
const maxFileBytes = 128 << 20

// Documents yields each document of a file that is not empty, and ends at the first
// error. YAML documents are divided by ---, and JSON ones may simply follow each other.
func Documents(r io.Reader) iter.Seq2[*Node, error] {
	return func(yield func(*Node, error) bool) {
		text, err := readText(r)
		if err != nil {
			yield(nil, err)
			return
		}
		for line, part := range parts(text) {
			for doc, err := range documentsIn(part, line) {
				if !yield(doc, err) || err != nil {
					return
				}
			}
		}
	}
}

func readText(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileBytes {
		return "", faultAt(1, fmt.Sprintf("the file is larger than %d MiB; split it", maxFileBytes>>20))
	}
	return toText(data)
}

// parts cuts before each line that starts a YAML document, and numbers each part's first line.
func parts(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		first, number, start, end := 1, 1, 0, 0
		for line := range strings.Lines(text) {
			if rest, ok := strings.CutPrefix(line, "---"); ok && (rest == "" || rest[0] <= ' ') {
				if !yield(first, text[start:end]) {
					return
				}
				if first, start = number, end; strings.TrimSpace(rest) == "" {
					start += len("---")
				}
			}
			number, end = number+1, end+len(line)
		}
		yield(first, text[start:])
	}
}

// documentsIn reads JSON itself, which is some twenty times faster than as YAML.
func documentsIn(part string, line int) iter.Seq2[*Node, error] {
	return func(yield func(*Node, error) bool) {
		s := jsonScanner{rest: part, line: line}
		if first := s.peek(); first == '{' || first == '[' {
			doc, err := s.document()
			if next := s.peek(); len(part) > maxBytes || err == nil && (next == 0 || next == '{' || next == '[') {
				for yield(doc, err) && err == nil && s.peek() != 0 {
					doc, err = s.document()
				}
				return
			}
		}
		if doc, err := yamlAt(part, line); err != nil || doc.Kind != Null {
			yield(doc, err)
		}
	}
}

func yamlAt(part string, line int) (*Node, error) {
	if len(part) > maxBytes {
		return nil, faultAt(line, fmt.Sprintf("the document is larger than %d KiB; divide it with ---", maxBytes>>10))
	}
	doc, err := parseYAML(part)
	if fault, ok := errors.AsType[*Error](err); ok {
		fault.Line += line - 1
	}
	if err != nil {
		return nil, err
	}
	return doc.moved(line - 1), nil
}

// moved copies the tree, since aliases share its nodes.
func (n *Node) moved(lines int) *Node {
	if lines == 0 {
		return n
	}
	moved := *n
	moved.Line, moved.Children = n.Line+lines, nil
	for _, child := range n.Children {
		moved.Children = append(moved.Children, child.moved(lines))
	}
	return &moved
}
