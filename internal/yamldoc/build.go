package yamldoc

import (
	"fmt"

	"github.com/goccy/go-yaml/ast"
)

// subtree is a node with the cost of each alias to it.
type subtree struct {
	Node
	values, height int
}

// builder turns the parser's syntax tree into Nodes. An anchor is known only
// once its value is complete, so no alias makes a cycle.
type builder struct {
	anchors map[string]*subtree
}

func (b builder) build(n ast.Node, depth int) (*subtree, error) {
	if n == nil {
		return &subtree{Node: Node{Line: 1}, values: 1}, nil
	}
	if depth > maxDepth {
		return nil, tooDeep(lineOf(n))
	}
	t := &subtree{Node: Node{Line: lineOf(n)}, values: 1}
	switch n := n.(type) {
	case *ast.NullNode:
	case *ast.StringNode:
		t.Kind, t.Text = Text, n.Value
	case *ast.LiteralNode:
		t.Kind, t.Text = Text, n.Value.Value
	case *ast.BoolNode:
		t.Kind, t.Text = Bool, n.Token.Value
	case *ast.IntegerNode, *ast.FloatNode, *ast.InfinityNode, *ast.NanNode:
		t.Kind, t.Text = Number, n.GetToken().Value
	case *ast.SequenceNode:
		return t, b.fillList(t, n.Values, depth)
	case *ast.MappingNode:
		return t, b.fillMap(t, n.Values, depth)
	case *ast.MappingValueNode:
		return t, b.fillMap(t, []*ast.MappingValueNode{n}, depth)
	case *ast.AnchorNode:
		value, err := b.build(n.Value, depth+1)
		if err == nil {
			b.anchors[n.Name.GetToken().Value] = value
		}
		return value, err
	case *ast.AliasNode:
		name := n.Value.GetToken().Value
		if b.anchors[name] == nil {
			return nil, faultAt(t.Line, fmt.Sprintf("%.64q is read as an alias, but no anchor comes before it; put a value that starts with * in quotes", "*"+name))
		}
		return b.anchors[name], nil
	case *ast.TagNode:
		if n.Start.Value == "!!str" {
			return b.build(n.Value, depth+1)
		}
		return nil, faultAt(t.Line, fmt.Sprintf("the tag %.64q is not supported; remove it, or put the value in quotes", n.Start.Value))
	default:
		return nil, faultAt(t.Line, "this YAML syntax is not supported; write key: value")
	}
	return t, nil
}

func (b builder) fillList(list *subtree, items []ast.Node, depth int) error {
	list.Kind = List
	for _, item := range items {
		value, err := b.build(item, depth+1)
		if err != nil {
			return err
		}
		if err := list.charge(value); err != nil {
			return err
		}
		list.Children = append(list.Children, &value.Node)
	}
	return nil
}

func (b builder) fillMap(m *subtree, members []*ast.MappingValueNode, depth int) error {
	m.Kind = Map
	seen := map[string]bool{}
	var merged []*Node
	for _, member := range members {
		value, err := b.build(member.Value, depth+1)
		if err != nil {
			return err
		}
		if err := m.charge(value); err != nil {
			return err
		}
		line := lineOf(member.Key)
		if member.Key.IsMergeKey() {
			for _, source := range value.Items() {
				if source.Kind != Map {
					return faultAt(line, "<< merges only maps; give it an alias of one")
				}
				merged = append(merged, source.Children...)
			}
			continue
		}
		key, err := b.build(member.Key, depth+1)
		switch {
		case err != nil:
			return err
		case key.Text == "":
			return faultAt(line, "the key is not a name; write key: value")
		case seen[key.Text]:
			return faultAt(line, fmt.Sprintf("the key %.64q comes twice; keep one", key.Text))
		}
		seen[key.Text] = true
		child := value.Node
		child.Key, child.Line = key.Text, line
		m.Children = append(m.Children, &child)
	}
	for _, member := range merged {
		if !seen[member.Key] {
			seen[member.Key] = true
			m.Children = append(m.Children, member)
		}
	}
	return nil
}

func (t *subtree) charge(child *subtree) error {
	t.values, t.height = t.values+child.values, max(t.height, child.height+1)
	switch {
	case t.height > maxDepth:
		return tooDeep(t.Line)
	case t.values > maxValues:
		return faultAt(t.Line, fmt.Sprintf("with its aliases expanded, the file has more than %d values; use fewer", maxValues))
	}
	return nil
}
