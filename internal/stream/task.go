package stream

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

// ErrMismatch is wrapped by the error for a step that cannot take over a task's state.
var ErrMismatch = errors.New("the state is that of another kind of step")

// Task is one running step. It is for one goroutine.
type Task struct {
	step   setup
	host   *Host
	core   core
	inputs inputs
	// mark is the greatest that it has emitted.
	mark           int64
	taken, emitted uint64
	// faults is nil until there is one.
	faults *Faults
}

// core is the logic and the state of one type of operator.
type core interface {
	push(c call, port int, it *Item)
	// advance acts on the progress of the inputs, and returns that of the output.
	advance(c call) int64
	// retract forgets the doubted readings of a time.
	retract(p *spec, at int64)
	// pending reports whether it holds results that drain would emit, when no input is left to wait for.
	pending(p *spec) bool
	drain(c call)
	bytes() int
	save(w *writer, now time.Duration)
	load(r *reader, p *spec, now time.Duration)
}

// immediate is embedded by the cores that hold nothing back.
type immediate struct{}

func (immediate) advance(c call) int64               { return c.progress() }
func (immediate) retract(*spec, int64)               {}
func (immediate) pending(*spec) bool                 { return false }
func (immediate) drain(call)                         {}
func (immediate) bytes() int                         { return 0 }
func (immediate) save(*writer, time.Duration)        {}
func (immediate) load(*reader, *spec, time.Duration) {}

// NewTask starts a step with no inputs. The caller adds them, under names of its choice.
func NewTask(step *Step, host *Host, now time.Duration) *Task {
	return &Task{step: step.setup, host: host, core: newCore(step, now), mark: NoMark, inputs: inputs{heard: longAgo, woke: event.Never}}
}

func newCore(step *Step, now time.Duration) core {
	switch p := step.spec; p.kind {
	case sourceKind:
		return &source{high: NoMark, mark: NoMark, all: series{high: NoMark}}
	case sinkKind:
		return newSink(step)
	case generateKind:
		return &generator{name: strings.Clone(step.Operator.ID), next: now + time.Duration(p.every)}
	case filterKind:
		return selector{}
	case mapKind:
		return mapper{}
	case dropKind:
		return &dropper{}
	case aggregateKind:
		if p.hasTimeWindows() {
			return &windowed{timeline[groups]{closed: NoMark}}
		}
		return &running{}
	case joinKind:
		return &join{}
	case regressionKind:
		return &regression{high: NoMark}
	case triggerKind:
		return &trigger{last: NoMark}
	case unionKind:
		return union{}
	case moduleKind:
		return &moduleCore{}
	}
	return &batcher{timeline: timeline[batch]{closed: NoMark}}
}

// LimitState lowers the size of its state from MaxStateBytes, until the next Update. It has no effect on a module.
func (t *Task) LimitState(bytes int64) { t.step.stateBytes = int32(min(bytes, MaxStateBytes)) }

func (s *setup) mostState() int { return int(cmp.Or(s.stateBytes, MaxStateBytes)) }

// Update goes on as the step with the same key from a later Expand, and keeps the state and the inputs.
func (t *Task) Update(step *Step) error {
	if shapeOf(step.setup) != shapeOf(t.step) {
		return mismatch(step)
	}
	if t.step = step.setup; step.spec.kind == sinkKind {
		t.core = newSink(step)
	}
	return nil
}

func mismatch(step *Step) error {
	return fmt.Errorf("%w than %s; stop the query, and submit it again", ErrMismatch, step.Key)
}

// Push takes the next item of an input. A source ignores the name.
func (t *Task) Push(now time.Duration, name string, it *Item, out *Output) {
	c := t.call(now, out)
	in := c.hear(name)
	switch {
	case in == nil && t.step.spec.kind != sourceKind:
		t.taken++
		c.refuse(it, errNoInput)
	case in == nil || !it.IsControl():
		t.taken++
		t.take(c, in, it)
	case it.kind == retraction:
		t.core.retract(c.spec, it.Time)
		c.forward(it)
	default:
		in.silent = true
		c.settle()
	}
}

var (
	errNoInput = errors.New("an item came by an edge that the step does not have")
	errMisfit  = errors.New("an item is of a kind that the step does not take")
)

func (t *Task) take(c call, in *input, it *Item) {
	port := 0
	if in != nil {
		port = int(in.port)
	}
	if it.kind != reading && (it.kind != partial || !c.spec.splits() && c.spec.kind != unionKind) {
		c.refuse(it, errMisfit)
		return
	}
	t.core.push(c, port, it)
}

// Mark takes an input's progress: the event time that it has reached. For a source,
// it is a time before which the caller knows that no reading will come.
func (t *Task) Mark(now time.Duration, name string, progress int64, out *Output) {
	c := t.call(now, out)
	if s, ok := t.core.(*source); ok {
		s.mark = max(s.mark, boundMark(progress))
		c.emitMark(s.mark)
	} else if in := c.hear(name); in != nil {
		in.mark = max(in.mark, boundMark(progress))
		c.settle()
	}
}

// Due is when to call Tick, or event.Never while nothing is pending. Any other call may change it.
func (t *Task) Due() time.Duration {
	if g, ok := t.core.(*generator); ok {
		return g.next
	}
	if !t.core.pending(t.step.spec) {
		return event.Never
	}
	return t.inputs.due(&t.step)
}

// Tick does what is due. Calling it early is harmless.
func (t *Task) Tick(now time.Duration, out *Output) {
	if now < t.Due() {
		return
	}
	if g, ok := t.core.(*generator); ok {
		g.tick(t.call(now, out))
		return
	}
	t.inputs.lapse(now, t.step.idle)
	t.call(now, out).settle()
}

// Flush emits all that is pending, as if every input had ended.
func (t *Task) Flush(now time.Duration, out *Output) {
	c := t.call(now, out)
	t.core.drain(c)
	c.emitMark(maxTime)
}

// Counts returns its totals.
func (t *Task) Counts() Counts {
	counts := Counts{In: t.taken, Out: t.emitted}
	if t.faults != nil {
		counts.Faults = *t.faults
	}
	return counts
}

func (t *Task) fault() *Faults {
	if t.faults == nil {
		t.faults = new(Faults)
	}
	return t.faults
}

// StateBytes is about the size of its state.
func (t *Task) StateBytes() int { return t.core.bytes() }
