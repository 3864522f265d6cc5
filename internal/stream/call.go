package stream

import (
	"errors"
	"time"
)

// call is what a core has at hand while it handles one item, mark or tick.
type call struct {
	*Task
	spec *spec
	now  time.Duration
	out  *Output
}

func (t *Task) call(now time.Duration, out *Output) call { return call{t, t.step.spec, now, out} }

// emit sends an event on, at least as confidential as the step's QoS asks.
func (c call) emit(it *Item) {
	group, err := stricter(it.Group, c.step.group)
	if err != nil {
		c.refuse(it, err)
		return
	}
	if group != it.Group {
		it = it.changed()
		it.Group = group
	}
	c.emitted++
	c.out.Items = append(c.out.Items, it)
}

// forward sends a control item on.
func (c call) forward(it *Item) {
	if c.spec.kind != sinkKind {
		c.out.Items = append(c.out.Items, it)
	}
}

func (c call) emitMark(mark int64) {
	if c.spec.kind != sinkKind {
		c.mark = max(c.mark, boundMark(mark))
		c.out.Mark, c.out.Marked = c.mark, true
	}
}

// refuse counts a bad item. The fault of an expression names the fields that the data has.
func (c call) refuse(it *Item, why error) {
	c.fault().Bad++
	c.fault().Reason = why.Error()
	if _, ok := errors.AsType[dataFault](why); ok && (it.Group != "" || c.step.group != "") {
		c.fault().Reason = "the data of a confidential event does not fit the operator's parameters"
	}
}

// dataFault is an error that may describe an event's data.
type dataFault struct{ error }

// settle acts on what is known of the inputs.
func (c call) settle() {
	c.inputs.review(c.now, c.step.idle)
	if c.waits() {
		c.emitMark(c.core.advance(c))
		return
	}
	if c.core.pending(c.spec) {
		c.core.drain(c)
	}
	c.emitMark(c.core.advance(c))
	// Only a part's silence is passed on: its merge has the same windows, and need not wait again.
	if c.step.Role == Part || c.spec.kind == unionKind && c.inputs.toldSilent() {
		c.forward(&Item{kind: silence, Mark: NoMark, Taken: c.now})
	}
}
