package engine

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/event"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/qos"
)

const (
	// A guaranteed task takes no more input while its log holds maxLogBytes.
	maxLogBytes = 512 << 10
	// A guaranteed sink has so many results on their way to the disk, and tries one again after a pause.
	maxPublishing = 1024
	publishPause  = time.Second
)

// task is a step that runs on this node, for one instance or several.
type task struct {
	id, signature uint64
	// run is nil while it waits for its state.
	run    *stream.Task
	fetch  *fetch
	uses   []use
	inputs []*input
	outs   []*out
	log
	terms
	// source and sink are nil for the other types.
	source *source
	sink   *sink

	// markAt is when the next mark may enter the log, and mark the one that waits for that if markWaits is set.
	mark   int64
	markAt time.Duration
	wake   timer.Timer
	volume
	startedAt time.Duration
	// noted is nil while its history is blank, as that of most is.
	noted *history
	rate  float32
	// pins counts the plans under way that may bring a consumer which needs all of its log.
	pins                                             int32
	markWaits, measured, isReady, isSending, delayed bool
	// It has a restraint, by which it may be suspended, and take no input for now.
	restrained, suspended, paused bool
}

// terms are what a task's plans ask of it.
type terms struct {
	maxLatency, validity       time.Duration
	priority, paths            int8
	guaranteed                 bool
	isSink, isGuard, stateless bool
	// marks is the greatest need of any consumer.
	marks stream.MarkNeed
}

// history goes with a task's state.
type history struct {
	// groups are those of the confidential items that it has taken.
	groups                         []string
	version, gaps, restarts, moves uint64
}

func (t *task) history() history {
	if t.noted == nil {
		return history{}
	}
	return *t.noted
}

// note is for changing its history.
func (t *task) note() *history {
	if t.noted == nil {
		t.noted = new(history)
	}
	return t.noted
}

// input is an edge into a task.
type input struct {
	task *task
	from uint64
	node string
	name string
	// run is that of the producer's numbers, or 0 before any. Entries up to taken
	// have been pushed, and up to safe they are in a checkpoint.
	run, taken, safe uint64
	// former is the task that the producer is a copy of, if any.
	former uint64
	// crossing is nil while the producer is on this node.
	*crossing
	port int
}

func inputName(from uint64, port int) string {
	return strconv.FormatUint(from, 36) + strconv.Itoa(port)
}

// sink is the state of a guaranteed sink. Its inputs count as taken only once their results are on disk.
type sink struct {
	publishing int
	published  map[*input]uint64
	again      []Result
	againAt    time.Duration
}

func (t *task) setStep(step *stream.Step) {
	offer := step.Offer()
	t.priority, t.paths, t.maxLatency, t.validity = int8(offer.Priority), int8(offer.Paths), offer.MaxLatency, offer.Validity
	t.isSink, t.isGuard, t.stateless = step.IsSink(), step.Role == stream.Guard, step.Stateless
}

func (t *task) blocked() bool {
	return t.paused || t.guaranteed && t.logBytes >= maxLogBytes || t.sink != nil && (t.sink.publishing > 0 || len(t.sink.again) > 0)
}

func (e *Engine) wakeTask(t *task) {
	if !t.isReady {
		t.isReady, e.ready = true, append(e.ready, t)
	}
}

// pull has a task take what waits for it.
func (e *Engine) pull(t *task) {
	if t.run == nil {
		return
	}
	if t.restrained {
		e.pace(t)
		defer e.tend(t)
	}
	if t.blocked() {
		return
	}
	if t.source != nil {
		e.readTap(t)
	}
	for _, in := range t.inputs {
		if in.node == e.config.Name {
			e.pullLocal(in)
		} else {
			e.pullInbox(in)
		}
	}
	e.tend(t)
}

// hungry is false once a task must wait. A sink takes a batch at a time.
func (t *task) hungry() bool {
	if t.sink != nil {
		return t.sink.publishing < maxPublishing && !t.paused
	}
	return !t.blocked()
}

func (e *Engine) pullLocal(in *input) {
	t, p := in.task, e.tasks[in.from]
	if p == nil || p.run == nil {
		return
	}
	e.align(in, p.log.run, p.first)
	last := p.last()
	if t.sink != nil { // a result must not outlive a crash that its cause does not
		last = p.released()
	}
	before := in.taken
	for in.taken < last && t.hungry() {
		e.take(in, p.entries[in.taken+1-p.first])
	}
	e.setDelayed(in, p.delayed || in.taken < p.last())
	if in.taken > before {
		e.trim(p)
	}
}

// align follows a producer that has started empty, or has let go of entries that were never taken.
func (e *Engine) align(in *input, run, first uint64) {
	switch {
	case in.run != run:
		in.run, in.safe = run, 0
		e.clearInbox(in)
	case in.received()+1 >= first:
		return
	case in.received() > in.taken:
		return // it asks again once those are taken
	default:
		in.task.note().gaps += first - 1 - in.taken
	}
	in.taken = first - 1
}

func (e *Engine) take(in *input, x entry) {
	t := in.task
	defer e.charge(t, e.stopwatch(t))
	switch in.taken++; {
	case x.item != nil:
		if x.item.Group != "" {
			with(&t.note().groups, x.item.Group)
		}
		e.give(t, in, x.item)
	case x.mark != stream.NoMark:
		t.run.Mark(e.now, in.name, x.mark, &e.output)
	}
	e.emit(t)
}

func (e *Engine) setDelayed(in *input, delayed bool) {
	in.task.run.SetDelayed(e.now, in.name, delayed)
}

// emit passes on what a task has just put out.
func (e *Engine) emit(t *task) {
	o := &e.output
	for _, it := range o.Items {
		if !it.IsControl() {
			t.bytes, t.items = t.bytes+int64(it.Size()), t.items+1
		} else if t.marks == stream.NoMarks {
			continue
		}
		e.append(t, entry{item: it})
	}
	if o.Marked {
		e.noteMark(t, o.Mark, len(o.Items) > 0)
	}
	for _, r := range o.Results {
		e.publish(t, Result(r))
	}
	e.touch(t, len(o.Items) > 0 && (len(t.outs) > 0 || e.feedsSink(t)) || t.blocked() && t.sink == nil)
	o.Reset()
}

func (e *Engine) feedsSink(t *task) bool {
	return t.guaranteed && slices.ContainsFunc(e.readers[t.id], func(in *input) bool { return in.task.sink != nil })
}

// tend follows any call of a task's run.
func (e *Engine) tend(t *task) {
	due, lags := event.Never, false
	if t.restrained {
		due, lags = e.tendRestraint(t)
	}
	if !t.paused {
		due = min(due, t.run.Due())
	}
	if delayed := lags || t.run.Delayed() || t.source != nil && t.source.unsure || t.guaranteed && t.logBytes >= maxLogBytes; delayed != t.delayed {
		t.delayed = delayed
		e.wakeReaders(t)
		for _, o := range t.outs {
			o.tell = true
		}
		e.wakeSender(t)
	}
	due = min(due, e.tendMark(t))
	if t.sink != nil && len(t.sink.again) > 0 && !t.paused {
		due = min(due, t.sink.againAt)
	}
	if due != event.Never {
		e.timers.By(&t.wake, max(due, e.now+1))
	}
}

func (e *Engine) tickTask(t *task) {
	if t.run == nil {
		return
	}
	if t.paused { // what has waited comes before any timeout
		e.wakeTask(t)
		return
	}
	if e.now >= t.run.Due() {
		began := e.stopwatch(t)
		t.run.Tick(e.now, &e.output)
		e.emit(t)
		e.charge(t, began)
	}
	if s := t.sink; s != nil && len(s.again) > 0 && e.now >= s.againAt {
		again := s.again
		s.again = nil
		for _, r := range again {
			e.publish(t, r)
		}
	}
	e.tend(t)
}

func (e *Engine) wakeReaders(t *task) {
	for _, in := range e.readers[t.id] {
		if in.node == e.config.Name {
			e.wakeTask(in.task)
		}
	}
}

func (e *Engine) publish(t *task, r Result) {
	if t.sink != nil && r.Offer.Delivery > qos.AtMostOnce {
		e.publishKept(t, r)
		return
	}
	e.status.Results++
	e.env.Publish(r, nil)
}

func (e *Engine) publishKept(t *task, r Result) {
	s := t.sink
	s.publishing++
	e.env.Publish(r, e.resume(func(err error) {
		switch s.publishing--; {
		case errors.Is(err, ErrLater):
			s.again, s.againAt = append(s.again, r), e.now+publishPause
		case err != nil:
			e.drop("refused", 1)
		default:
			e.status.Results++
		}
		if t.run != nil {
			t.notePublished()
			e.touch(t, false)
			e.wakeTask(t)
			e.tend(t)
		}
	}))
}

// notePublished moves a sink's cursors up to its results, if all of them are on disk.
func (t *task) notePublished() {
	if s := t.sink; s != nil && s.publishing == 0 && len(s.again) == 0 {
		clear(s.published)
		for _, in := range t.inputs {
			s.published[in] = in.taken
		}
	}
}

// settled is how far a checkpoint may say that an input has been taken.
func (in *input) settled() uint64 {
	if s := in.task.sink; s != nil {
		return min(s.published[in], in.taken)
	}
	return in.taken
}

// done is how far its producer may forget.
func (in *input) done() uint64 {
	if in.task.guaranteed {
		return in.safe
	}
	return in.taken
}
