package engine

import (
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/subject"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	maxBindingBytes = 2 * subject.MaxBytes
	// maxKin bounds the other queries that are asked for each source, and maxKnown the publishers in an answer.
	maxKin, maxKnown = 4, 4096
)

// askKin learns the publishers of new queries from those that read the same subjects.
// A source that is shared holds nothing back for a newcomer, which would miss what comes before its plan.
func (e *Engine) askKin(queries []*query, done func()) {
	questions, asking := map[string]*wire.EngineMessage{}, map[string][]*query{}
	for _, q := range queries {
		for _, pattern := range q.reads {
			kin := 0
			for _, w := range e.env.Watches(pattern) {
				if own := e.queries[w.Query]; w.Pattern != pattern || w.Home == e.config.Name && (own == nil || own.submission != nil) || kin == maxKin {
					continue
				}
				if kin++; questions[w.Home] == nil {
					questions[w.Home] = &wire.EngineMessage{Kind: &wire.EngineMessage_Kin{Kin: new(wire.Kin)}}
				}
				if list := asking[pattern]; len(list) == 0 || list[len(list)-1] != q {
					asking[pattern] = append(list, q)
				}
				with(&questions[w.Home].GetKin().Patterns, pattern)
			}
		}
	}
	e.ask(questions, kinPatience, func(_ string, m *wire.EngineMessage) {
		for _, known := range m.GetKin().GetKnown() {
			for _, q := range asking[known.Source] {
				e.adopt(q, known)
			}
		}
	}, func([]string) { done() })
}

// adopt takes a sighting whose Source is a pattern, and whose Binding is the subject that another query reads there.
func (e *Engine) adopt(q *query, known *wire.Sighting) {
	for _, o := range e.parsed(q).Operators {
		if template := o.Param("subject"); o.Type == "source" && stream.Pattern(template) == known.Source && e.queries[q.name] == q {
			if binding, ok := stream.Bind(template, known.Binding); ok && !strings.Contains(string(binding), "*") && (o.Node == "" || o.Node == known.Node) {
				e.sighted(q, &wire.Sighting{Source: o.ID, Groups: known.Groups, Node: known.Node, Binding: string(binding), Covered: true})
			}
		}
	}
}

func (e *Engine) answerKin(from string, m *wire.EngineMessage, kin *wire.Kin) {
	answer := &wire.Kin{IsAnswer: true}
	for _, pattern := range kin.GetPatterns() {
		asked := 0
		for _, w := range e.env.Watches(pattern) {
			q := e.queries[w.Query]
			if w.Home != e.config.Name || w.Pattern != pattern || q == nil || q.submission != nil || asked == maxKin {
				continue
			}
			asked++
			id, _, _ := strings.Cut(string(w.Terms), " ")
			for _, binding := range sortedKeys(q.instances) {
				in := q.instances[binding]
				if slices.ContainsFunc(in.groups, func(within string) bool { return !e.env.Reads(from, within) }) {
					continue
				}
				nodes := bySource(in.publishers)[id]
				for _, node := range nodes[:min(len(nodes), maxKnown-len(answer.Known))] {
					answer.Known = append(answer.Known, &wire.Sighting{Source: pattern, Groups: in.groups, Node: node, Binding: binding.Fill(e.parsed(q).Operator(id).Param("subject"))})
				}
			}
		}
	}
	e.reply(from, m, &wire.EngineMessage{Kind: &wire.EngineMessage_Kin{Kin: answer}})
}

// wellFormed keeps another node's word from putting anything but one token of a subject into a sink's.
func wellFormed(b stream.Binding, tokens []string) bool {
	pairs := make([]string, len(tokens))
	for i, token := range tokens {
		value := b.Value(token)
		if pairs[i] = token + "=" + value; subject.CheckLiteral(value) != nil || strings.Contains(value, ".") {
			return false
		}
	}
	return strings.Join(pairs, " ") == string(b)
}
