package yamldoc

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// The bounds on a document. maxValues counts what aliases expand to.
const (
	maxBytes    = 256 << 10
	maxDepth    = 32
	maxValues   = 50_000
	maxIndent   = 8 * maxDepth
	maxTokens   = 30_000
	maxKeyBytes = 128
)

// Parse reads one document. An empty one is Null. A fault in it is an *Error.
func Parse(r io.Reader) (*Node, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxBytes {
		return nil, faultAt(1, fmt.Sprintf("the file is larger than %d KiB; check that it is the right one", maxBytes>>10))
	}
	text, err := toText(data)
	if err != nil {
		return nil, err
	}
	return parseYAML(text)
}

func parseYAML(text string) (*Node, error) {
	body, err := parseBody(text)
	if err != nil {
		return nil, err
	}
	if body == nil {
		return &Node{Line: 1}, nil
	}
	b := builder{anchors: map[string]*subtree{}}
	root, err := b.build(body, 0)
	if err != nil {
		return nil, err
	}
	return &root.Node, nil
}

func parseBody(text string) (body ast.Node, err error) {
	defer func() {
		// The parser panics on some malformed input.
		if recover() != nil {
			body, err = nil, faultAt(1, "the file is not valid YAML; check its brackets, quotes and indentation")
		}
	}()
	tokens := lexer.Tokenize(text)
	if err := checkTokens(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0)
	if err != nil {
		return nil, syntaxFault(err, text)
	}
	for _, doc := range file.Docs {
		switch doc.Body.(type) {
		case nil, *ast.DirectiveNode, *ast.NullNode, *ast.CommentGroupNode:
		default:
			if body != nil {
				return nil, faultAt(lineOf(doc.Body), "a second document starts here; remove the --- before it")
			}
			body = doc.Body
		}
	}
	return body, nil
}

// checkTokens runs before the parser, which keeps each value's whole path and
// takes time with the square of a map's size.
func checkTokens(tokens token.Tokens) error {
	depth := 0
	for i, t := range tokens {
		line := max(t.Position.Line, 1)
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth = max(depth-1, 0)
		case token.SequenceEntryType, token.MappingKeyType:
			if t.Position.Column > maxIndent {
				return tooDeep(line)
			}
		case token.MappingValueType:
			if i > 0 && len(tokens[i-1].Value) > maxKeyBytes {
				return faultAt(line, fmt.Sprintf("a key is longer than %d bytes; shorten it", maxKeyBytes))
			}
		}
		if depth > maxDepth {
			return tooDeep(line)
		}
		if i >= maxTokens {
			return faultAt(line, fmt.Sprintf("the file has more than %d keys, values and marks; shorten it", maxTokens))
		}
	}
	return nil
}

func tooDeep(line int) error {
	return faultAt(line, fmt.Sprintf("values are nested more than %d deep; flatten them", maxDepth))
}

func syntaxFault(err error, text string) error {
	line, cause := 1, err.Error()
	if syntax, ok := errors.AsType[yaml.Error](err); ok && syntax.GetToken() != nil {
		line, cause = max(syntax.GetToken().Position.Line, 1), syntax.GetMessage()
	}
	remedy := "check the indentation, and quote values that hold : # * or brackets"
	switch {
	case strings.Contains(cause, "already defined"):
		remedy = "keep one, with a list for several values"
	case strings.Contains("\n"+text, "\n\t"):
		remedy = "indent with spaces, not tabs"
	}
	return faultAt(line, fmt.Sprintf("not valid YAML: %.200s; %s", cause, remedy))
}

func lineOf(n ast.Node) int {
	if t := n.GetToken(); t != nil && t.Position != nil {
		return max(t.Position.Line, 1)
	}
	return 1
}
