package engine

import (
	"slices"
	"strings"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/wire"
)

// edge joins two tasks by their places in a plan.
type edge struct {
	from, to int32
	port     uint8
	marks    stream.MarkNeed
	// repeatable is set if its consumer, after a restart, could take its items again and repeat no result:
	// it is a join whose other side comes wholly from its own node, and is lost with it.
	repeatable bool
}

// edgesOf lists those that begin or end on a node.
func edgesOf(p *wire.Plan, steps []*stream.Step, node string) (edges []edge) {
	index, homegrown := make(map[string]int32, len(steps)), make([]bool, len(steps))
	for i, s := range steps {
		var imports [2]bool // by port, for a join
		for _, in := range s.Inputs {
			if from := index[in.From]; !homegrown[from] || p.Tasks[from].Node != p.Tasks[i].Node {
				imports[in.Port%2] = true
			}
		}
		index[s.Key], homegrown[i] = int32(i), imports == [2]bool{}
		for _, in := range s.Inputs {
			if from := index[in.From]; p.Tasks[from].Node == node || p.Tasks[i].Node == node {
				edges = append(edges, edge{from, int32(i), uint8(in.Port), s.Marks, s.IsJoin() && !imports[1-in.Port]})
			}
		}
	}
	return edges
}

func (e *Engine) newTask(id uint64, step *stream.Step) *task {
	t := &task{id: id, log: log{first: 1}, startedAt: e.now}
	t.wake.Fire = func() { e.tickTask(t) }
	if t.setStep(step); step.IsSource() {
		t.source = &source{pattern: strings.Clone(step.Subject)}
		e.sources.Add(t.source.pattern, t)
	}
	e.tasks[id] = t
	return t
}

func (e *Engine) updateTask(t *task, step *stream.Step) {
	if s := t.source; s != nil && s.pattern != step.Subject {
		e.closeSource(t)
		*s = source{pattern: strings.Clone(step.Subject)}
		e.sources.Add(s.pattern, t)
	}
	if t.setStep(step); t.run == nil || t.run.Update(step) == nil {
		return
	}
	t.note().restarts++
	t.run = stream.NewTask(step, &e.host, e.now)
	for _, in := range t.inputs {
		t.run.AddInput(e.now, in.name, in.port)
	}
}

func (e *Engine) closeSource(t *task) {
	s := t.source
	e.sources.Remove(s.pattern, t)
	if h := e.holds[s.pattern]; h != nil {
		h.gated = without(h.gated, t)
	}
	if s.tap != 0 {
		delete(e.tapped, s.tap)
		e.env.CloseTap(s.tap)
	}
}

func (e *Engine) endTask(t *task) {
	if e.tasks[t.id] != t {
		return
	}
	if delete(e.tasks, t.id); t.source != nil {
		e.closeSource(t)
	}
	t.run = nil
	e.stopFetch(t)
	e.timers.Stop(&t.wake)
	for _, in := range t.inputs {
		e.unlink(in)
	}
	for _, o := range t.outs {
		e.timers.Stop(&o.probe)
	}
	t.inputs, t.outs = nil, nil
	if e.forget(t, t.last()); t.history().version > 0 {
		e.env.Save([]Record{{Key: taskKey(t.id)}}, nil)
	}
}

// rewire gives a task the edges of all its plans.
func (e *Engine) rewire(t *task) {
	var (
		inputs []*input
		outs   []*out
	)
	t.guaranteed, t.marks = false, stream.NoMarks
	for _, u := range t.uses {
		tasks := u.plan.standing.open().Tasks
		t.guaranteed = t.guaranteed || u.plan.checkpoints != nil
		for _, x := range u.plan.edges {
			if p, port := tasks[x.from], int(x.port); x.to == u.index && !slices.ContainsFunc(inputs, func(in *input) bool { return in.from == p.Id && in.port == port }) {
				inputs = append(inputs, e.inputFor(t, p.Id, p.Was, port, p.Node))
			}
			if x.from != u.index {
				continue
			}
			node := tasks[x.to].Node
			if t.marks = max(t.marks, x.marks); node == e.config.Name {
				continue
			}
			o := outTo(outs, node)
			if o == nil {
				if o = outTo(t.outs, node); o == nil {
					o = e.newOut(t, node)
				}
				outs, o.marks, o.repeatable = append(outs, o), stream.NoMarks, true
			}
			o.marks, o.repeatable = max(o.marks, x.marks), o.repeatable && x.repeatable
		}
	}
	for _, o := range t.outs {
		if !slices.Contains(outs, o) {
			e.timers.Stop(&o.probe)
		}
	}
	old := t.inputs
	t.inputs, t.outs = inputs, outs
	for _, in := range old {
		if slices.Contains(inputs, in) {
			continue
		}
		if e.unlink(in); t.run != nil {
			t.run.RemoveInput(e.now, in.name, &e.output)
			e.emit(t)
		}
	}
	if t.guaranteed && t.isSink && t.sink == nil {
		t.sink = &sink{published: map[*input]uint64{}}
	}
	t.notePublished()
	e.trim(t)
	e.wakeTask(t)
	e.wakeSender(t)
}

func outTo(outs []*out, node string) *out {
	if i := slices.IndexFunc(outs, func(o *out) bool { return o.node == node }); i >= 0 {
		return outs[i]
	}
	return nil
}

// inputFor finds a task's input, or makes it. One from a copy of a former producer goes on where that left off.
func (e *Engine) inputFor(t *task, from, was uint64, port int, node string) *input {
	find := func(id uint64) *input {
		if i := slices.IndexFunc(t.inputs, func(in *input) bool { return in.from == id && in.port == port }); i >= 0 {
			return t.inputs[i]
		}
		return nil
	}
	in := find(from)
	switch {
	case in == nil:
		in = &input{task: t, from: from, port: port, name: inputName(from, port), former: was}
		if former := find(was); former != nil {
			in.run, in.taken, in.safe = former.run, former.taken, former.safe
		}
		if t.run != nil {
			t.run.AddInput(e.now, in.name, port)
		}
	case in.node == node:
		return in
	default:
		e.unlink(in)
	}
	in.node, in.crossing, e.readers[from] = node, nil, append(e.readers[from], in)
	if node != e.config.Name {
		if e.remote[node] == nil {
			e.remote[node] = &producer{inputs: map[*input]struct{}{}}
		}
		e.remote[node].inputs[in], in.crossing = struct{}{}, &crossing{cutOff: e.remote[node].delays(t)}
		e.acknowledge(in, 0, true)
		e.pollSoon()
	}
	return in
}

func (e *Engine) unlink(in *input) {
	e.clearInbox(in)
	if e.readers[in.from] = without(e.readers[in.from], in); len(e.readers[in.from]) == 0 {
		delete(e.readers, in.from)
	}
	if p := e.remote[in.node]; p != nil {
		if delete(p.inputs, in); len(p.inputs) == 0 {
			delete(e.remote, in.node)
		}
	}
}
