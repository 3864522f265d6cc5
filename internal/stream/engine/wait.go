package engine

import (
	"time"

	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

// askAgainAfter, doubling, makes up for a question or an answer that was lost.
const askAgainAfter = 2 * time.Second

// wait is a question to some nodes.
type wait struct {
	serial    uint64
	questions map[string]*wire.EngineMessage
	answer    func(from string, m *wire.EngineMessage)
	// done is told of the nodes that did not answer.
	done            func(silent []string)
	deadline, pause time.Duration
	repeat          timer.Timer
}

// ask sends each node its question, which must be safe to repeat. It may call done before it returns.
func (e *Engine) ask(questions map[string]*wire.EngineMessage, patience time.Duration, answer func(string, *wire.EngineMessage), done func(silent []string)) {
	e.serial++
	w := &wait{serial: e.serial, questions: questions, answer: answer, done: done, deadline: e.now + patience, pause: askAgainAfter}
	w.repeat.Fire = func() { e.sendQuestions(w) }
	e.waits[w.serial] = w
	e.sendQuestions(w)
}

func (e *Engine) sendQuestions(w *wait) {
	open := false
	for _, node := range sortedKeys(w.questions) {
		if m := w.questions[node]; e.now < w.deadline {
			m.Serial = w.serial
			e.tell(node, m)
			open = open || e.reaches(node)
		}
	}
	if !open {
		e.endWait(w)
		return
	}
	e.timers.By(&w.repeat, min(e.now+w.pause, w.deadline))
	w.pause *= 2
}

func (e *Engine) receiveAnswer(from string, m *wire.EngineMessage) {
	w := e.waits[m.Serial]
	if w == nil || w.questions[from] == nil {
		return
	}
	delete(w.questions, from)
	w.answer(from, m)
	for node := range w.questions {
		if e.reaches(node) {
			return
		}
	}
	e.endWait(w)
}

func (e *Engine) endWait(w *wait) {
	e.timers.Stop(&w.repeat)
	delete(e.waits, w.serial)
	w.done(sortedKeys(w.questions))
}

// later does something in a call of its own.
func (e *Engine) later(after time.Duration, do func()) {
	e.timers.By(&timer.Timer{Fire: do}, e.now+after)
}
