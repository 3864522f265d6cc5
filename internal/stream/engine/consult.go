package engine

import (
	"maps"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
)

// The instances of a template would each ask every node on the map what it is. So they share the questions, and for a while the answers.
// A node that has since stopped fitting refuses the plan, and one that has come to fit bids in the search.

const factsFor = time.Minute

// consultation is a question to one node, and then its answer.
type consultation struct {
	// facts is nil while waiting is not.
	facts   *wire.Facts
	at      time.Duration
	waiting []func(*wire.Facts)
}

// consult calls done once the attempt has heard from the nodes, or given them up.
func (e *Engine) consult(a *attempt, nodes []string, done func()) {
	maps.DeleteFunc(e.consulted, func(_ string, c *consultation) bool { return c.facts != nil && e.now-c.at > factsFor })
	open := 1
	step := func() {
		if open--; open == 0 {
			done()
		}
	}
	for _, node := range nodes {
		c := e.consulted[node]
		if c != nil && c.facts != nil && !a.trial && e.reaches(node) {
			e.takeFacts(a, node, c.facts)
			with(&a.hearsay, node)
			continue
		}
		open++
		take := func(f *wire.Facts) {
			if f == nil {
				a.refusals[node] = silence
			} else {
				e.takeFacts(a, node, f)
			}
			step()
		}
		if c != nil && c.facts == nil {
			c.waiting = append(c.waiting, take)
		} else {
			e.askWhat(a, node, take)
		}
	}
	step()
}

func (e *Engine) askWhat(a *attempt, node string, take func(*wire.Facts)) {
	c := &consultation{waiting: []func(*wire.Facts){take}}
	e.consulted[node] = c
	var answer *wire.Facts
	e.ask(map[string]*wire.EngineMessage{node: e.inquiry(a)}, hostPatience, func(_ string, m *wire.EngineMessage) { answer = m.GetFacts() }, func([]string) {
		waiting := c.waiting
		if *c = (consultation{facts: answer, at: e.now}); answer == nil {
			delete(e.consulted, node)
		}
		for _, take := range waiting {
			take(answer)
		}
	})
}

// refresh replaces an answer that is remembered by a later one.
func (e *Engine) refresh(node string, f *wire.Facts) {
	if c := e.consulted[node]; c != nil && c.facts != nil {
		c.facts, c.at = f, e.now
	}
}
