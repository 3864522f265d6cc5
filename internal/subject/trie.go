package subject

import (
	"slices"
	"strings"
)

// Trie finds the values whose patterns cover a subject. Its zero value is empty.
type Trie[V comparable] struct {
	children map[string]*Trie[V]
	values   []V
}

// Add files a value under a pattern.
func (t *Trie[V]) Add(pattern string, v V) {
	for token := range strings.SplitSeq(pattern, ".") {
		child := t.children[token]
		if child == nil {
			if t.children == nil {
				t.children = map[string]*Trie[V]{}
			}
			child = new(Trie[V])
			t.children[token] = child
		}
		t = child
	}
	t.values = append(t.values, v)
}

// Remove undoes Add.
func (t *Trie[V]) Remove(pattern string, v V) {
	token, rest, more := strings.Cut(pattern, ".")
	child := t.children[token]
	if child == nil {
		return
	}
	if more {
		child.Remove(rest, v)
	} else if i := slices.Index(child.values, v); i >= 0 {
		child.values = slices.Delete(child.values, i, i+1)
	}
	if len(child.values) == 0 && len(child.children) == 0 {
		delete(t.children, token)
	}
}

// Within appends to dst the values that are filed under the literal subjects which a pattern covers.
func (t *Trie[V]) Within(pattern string, dst []V) []V {
	token, rest, more := strings.Cut(pattern, ".")
	visit := func(child *Trie[V]) {
		switch {
		case token == ">":
			dst = child.Within(token, append(dst, child.values...))
		case more:
			dst = child.Within(rest, dst)
		default:
			dst = append(dst, child.values...)
		}
	}
	if token == "*" || token == ">" {
		for _, child := range t.children {
			visit(child)
		}
	} else if child := t.children[token]; child != nil {
		visit(child)
	}
	return dst
}

// Match appends to dst the values whose patterns cover a literal subject.
func (t *Trie[V]) Match(literal string, dst []V) []V {
	if len(t.children) == 0 {
		return dst
	}
	if rest := t.children[">"]; rest != nil {
		dst = append(dst, rest.values...)
	}
	token, rest, more := strings.Cut(literal, ".")
	for _, child := range [...]*Trie[V]{t.children[token], t.children["*"]} {
		switch {
		case child == nil:
		case more:
			dst = child.Match(rest, dst)
		default:
			dst = append(dst, child.values...)
		}
	}
	return dst
}
