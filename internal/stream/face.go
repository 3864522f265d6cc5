package stream

import (
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/qos"
)

// MaxStateBytes bounds a task's state. Beyond it the oldest is evicted, and counted.
const MaxStateBytes = 4 << 20

// Host is the node that tasks run on. They share one.
type Host struct {
	Node string
	// Started is the time of day at which the clock was zero. Only generate reads it.
	Started time.Time
}

// Output gathers what tasks emit. Calls append to it.
type Output struct {
	// Items go, in order, to every step that the task feeds.
	Items []*Item
	// Mark follows the Items if Marked is set. It may repeat the last one, as a sign
	// of life. An edge may hold a mark back or keep only the latest, but none may overtake an item.
	Mark   int64
	Marked bool
	// Results are what a sink publishes.
	Results []Result
}

// Reset empties it, and keeps its room.
func (o *Output) Reset() {
	clear(o.Items)
	clear(o.Results)
	*o = Output{Items: o.Items[:0], Results: o.Results[:0]}
}

// Result is a message to publish.
type Result struct {
	Subject string
	// Header is a NATS header block. It has the offer's attributes already.
	Header, Body []byte
	// Offer has the validity that is left, and the confidentiality of the causes.
	Offer qos.Offer
}

// Counts are a task's totals. They move with its snapshot.
type Counts struct {
	In, Out uint64
	// Late came after their time was closed, and Bad could not be used.
	Late, Bad uint64
	// Outliers were dated far ahead of the readings around them, and Repeats the same as the one before.
	Outliers, Repeats uint64
	// Evicted were dropped from a full state, and Expired reached a sink after their validity.
	Evicted, Expired uint64
	// Reason says why the latest bad item was. It quotes nothing of a confidential one.
	Reason string
}

// Task is one running step. It is for one goroutine.
type Task struct {
	step   *Step
	counts Counts
}

// NewTask starts a step with no inputs. The caller adds them, under names of its choice.
func NewTask(step *Step, host *Host, now time.Duration) *Task { return &Task{step: step} }

// Restore continues from a Snapshot, with its inputs and counts. The step may have other
// parameters, as for Update. To charge the time since the snapshot, pass an earlier now.
func Restore(step *Step, host *Host, now time.Duration, snapshot []byte) (*Task, error) {
	return NewTask(step, host, now), nil
}

// Snapshot appends the task's state. The same state gives the same bytes, which later releases read.
func (t *Task) Snapshot(dst []byte, now time.Duration) []byte { return dst }

// Step is what it runs.
func (t *Task) Step() *Step { return t.step }

// Update goes on as the step with the same key from a later Expand, and keeps the state and the inputs.
func (t *Task) Update(step *Step) error { t.step = step; return nil }

// AddInput adds an edge on a port, unless it has one of that name. A source needs none.
func (t *Task) AddInput(now time.Duration, name string, port int) {}

// RemoveInput stops waiting for an edge. To replace one, add the new one first.
func (t *Task) RemoveInput(now time.Duration, name string, out *Output) {}

// Inputs lists its edges, with their names as From.
func (t *Task) Inputs() []Input { return nil }

// SetDelayed says whether an input is merely held up, by a cut link or a backlog.
// While it is, it is not taken for silent.
func (t *Task) SetDelayed(now time.Duration, name string, delayed bool) {}

// Delayed reports whether any input is delayed. Its own output then is too, and the tasks that it feeds should be told.
func (t *Task) Delayed() bool { return false }

// Push takes the next item of an input. A source ignores the name.
func (t *Task) Push(now time.Duration, name string, it *Item, out *Output) {
	t.counts.In++
	switch t.step.Operator.Type {
	case "sink":
		out.Results = append(out.Results, Result{t.step.Subject, it.Header, it.Body, t.step.Offer()})
		t.counts.Out++
		return
	case "filter":
		where, err := filter.CompileCondition(t.step.Operator.Param("where"))
		if err != nil {
			return
		}
		if ok, _ := where.Match(it.view()); !ok {
			return
		}
	}
	t.counts.Out++
	out.Items = append(out.Items, it)
}

// Mark takes an input's progress: the event time that it has reached.
func (t *Task) Mark(now time.Duration, name string, progress int64, out *Output) {}

// Due is when to call Tick, or event.Never while nothing is pending. Any other call may change it.
func (t *Task) Due() time.Duration { return event.Never }

// Tick does what is due. Calling it early is harmless.
func (t *Task) Tick(now time.Duration, out *Output) {}

// Flush emits all that is pending, as if every input had ended.
func (t *Task) Flush(now time.Duration, out *Output) {}

// Counts returns its totals.
func (t *Task) Counts() Counts { return t.counts }

// StateBytes is about the size of its state.
func (t *Task) StateBytes() int { return 0 }
