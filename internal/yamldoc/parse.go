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
	maxBytes  = 256 << 10
	maxDepth  = 32
	maxValues = 50_000
	maxIndent = 16 * maxDepth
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
	if err := checkNesting(tokens); err != nil {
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

// checkNesting runs before the parser, whose memory grows with the square of the depth.
func checkNesting(tokens token.Tokens) error {
	depth := 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			depth++
		case token.SequenceEndType, token.MappingEndType:
			depth = max(depth-1, 0)
		}
		opensBlock := t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType
		if depth > maxDepth || opensBlock && t.Position.Column > maxIndent {
			return tooDeep(t.Position.Line)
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
