package cluster

import (
	"slices"

	"github.com/weir-mesh/weir/internal/subject"
)

// patterns is a set of subscriptions.
type patterns struct {
	trie    subject.Trie[interest]
	known   map[interest]struct{}
	matched []interest // scratch
}

type interest struct{ subject, queue string }

// set reports whether it has changed anything.
func (p *patterns) set(i interest, wanted bool) bool {
	switch _, known := p.known[i]; {
	case known == wanted:
		return false
	case wanted:
		p.known[i] = struct{}{}
		p.trie.Add(i.subject, i)
	default:
		delete(p.known, i)
		p.trie.Remove(i.subject, i)
	}
	return true
}

func (p *patterns) match(name string) []interest {
	p.matched = p.trie.Match(name, p.matched[:0])
	return p.matched
}

// hasInbox leaves out the subscriptions that only match an inbox by a leading wildcard.
func (p *patterns) hasInbox(name string) bool {
	return slices.ContainsFunc(p.match(name), func(i interest) bool { return isInbox(i.subject) })
}
