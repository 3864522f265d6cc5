package stream

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

// longAgo is before any moment, and safe to add to.
const longAgo = -event.Century

// inputs tracks the progress and the silence of a task's edges. An input's silence
// counts only from when another is heard, so that after a pause in all of them the
// first to resume does not leave the others behind.
type inputs struct {
	all []input
	// heard is when any last was, and woke when the first was after a pause.
	heard, woke time.Duration
	// vacantOver is set once ports with no edge have been waited for long enough.
	vacantOver bool
}

type input struct {
	name string
	mark int64
	// awaited is since when it has been waited for, or event.Never.
	awaited         time.Duration
	port            uint8
	delayed, silent bool
}

func (s *inputs) find(name string) *input {
	for i := range s.all {
		if s.all[i].name == name {
			return &s.all[i]
		}
	}
	return nil
}

// AddInput adds an edge on a port, unless it has one of that name. A source needs none.
func (t *Task) AddInput(now time.Duration, name string, port int) {
	if t.inputs.find(name) == nil && port >= 0 && port < int(t.step.ports) {
		t.inputs.all = append(t.inputs.all, input{name: name, mark: NoMark, awaited: now, port: uint8(port)})
	}
}

// RemoveInput stops waiting for an edge. To replace one, add the new one first.
func (t *Task) RemoveInput(now time.Duration, name string, out *Output) {
	if t.inputs.find(name) == nil {
		return
	}
	t.inputs.all = slices.DeleteFunc(t.inputs.all, func(in input) bool { return in.name == name })
	t.inputs.woke, t.inputs.vacantOver = now, false
	t.call(now, out).settle()
}

// Inputs lists its edges, with their names as From.
func (t *Task) Inputs() []Input {
	edges := make([]Input, len(t.inputs.all))
	for i, in := range t.inputs.all {
		edges[i] = Input{in.name, int(in.port)}
	}
	return edges
}

// SetDelayed says whether an input is merely held up, by a cut link or a backlog.
// While it is, it is not taken for silent.
func (t *Task) SetDelayed(now time.Duration, name string, delayed bool) {
	if in := t.inputs.find(name); in != nil && in.delayed != delayed {
		in.delayed, in.silent, in.awaited, t.inputs.heard = delayed, false, now, now
	}
}

// Delayed reports whether any input is delayed. Its own output then is too, and the tasks that it feeds should be told.
func (t *Task) Delayed() bool { return t.inputs.anyDelayed() }

func (s *inputs) anyDelayed() bool {
	return slices.ContainsFunc(s.all, func(in input) bool { return in.delayed })
}

// toldSilent reports whether the input that was heard last said that it is silent.
func (s *inputs) toldSilent() bool {
	return slices.ContainsFunc(s.all, func(in input) bool { return in.silent && in.awaited == event.Never })
}

// hear notes a sign of life, and returns nil for a name that is no input's.
func (c call) hear(name string) *input {
	s := &c.inputs
	heard := s.find(name)
	if heard == nil {
		return nil
	}
	heard.awaited, heard.silent = event.Never, false
	paused := c.now-s.heard >= c.step.idle
	if paused && s.heard != longAgo {
		// A sensor that is slower than idle must still get past an input that is dead.
		s.review(c.now, c.step.idle)
		c.emitMark(c.core.advance(c))
	}
	if s.heard = c.now; paused || s.woke == event.Never {
		s.woke, s.vacantOver = c.now, false
	}
	for i := range s.all {
		switch in := &s.all[i]; {
		case in == heard:
		case paused:
			in.awaited, in.silent = c.now, false
		default:
			in.awaited = min(in.awaited, c.now)
		}
	}
	return heard
}

// review finds the inputs that have been waited for long enough.
func (s *inputs) review(now, idle time.Duration) {
	for i := range s.all {
		if in := &s.all[i]; !in.delayed && in.awaited <= now-idle {
			in.silent = true
		}
	}
	s.vacantOver = s.vacantOver || s.woke <= now-idle
}

// lapse gives up on all inputs, once none has been heard for idle.
func (s *inputs) lapse(now, idle time.Duration) {
	if now-s.heard < idle || s.anyDelayed() {
		return
	}
	for i := range s.all {
		s.all[i].silent = true
	}
	s.vacantOver = true
}

// due is when review or lapse next find something.
func (s *inputs) due(step *setup) time.Duration {
	since := event.Never
	if !s.anyDelayed() {
		since = s.heard
	}
	if !s.vacantOver && len(s.all) < int(step.ports) {
		since = min(since, s.woke)
	}
	for _, in := range s.all {
		if !in.delayed && !in.silent {
			since = min(since, in.awaited)
		}
	}
	if since == event.Never {
		return since
	}
	return since + step.idle
}

// progressOf is the least mark of a port's inputs that are still waited for. It is not ok if none is.
func (c call) progressOf(port int) (mark int64, ok bool) {
	mark, vacant := int64(maxTime), true
	for _, in := range c.inputs.all {
		if int(in.port) == port {
			if vacant = false; !in.silent {
				mark, ok = min(mark, in.mark), true
			}
		}
	}
	if vacant && !c.inputs.vacantOver {
		return NoMark, true
	}
	return mark, ok
}

// progress is the least mark of all inputs that are still waited for, or NoMark if none is.
func (c call) progress() int64 {
	least, found := int64(maxTime), false
	for port := range int(c.step.ports) {
		if mark, ok := c.progressOf(port); ok {
			least, found = min(least, mark), true
		}
	}
	if !found {
		return NoMark
	}
	return least
}

func (c call) waits() bool {
	for port := range int(c.step.ports) {
		if _, ok := c.progressOf(port); ok {
			return true
		}
	}
	return false
}
