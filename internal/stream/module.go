package stream

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/weir-mesh/weir/internal/filter"
	"github.com/weir-mesh/weir/internal/module"
	"github.com/weir-mesh/weir/operators"
)

// A module's task is full with so many events or bytes waiting. That is also the most that one call takes.
const maxQueued, maxQueuedBytes = 256, 256 << 10

// DefaultLimits hold where neither the query nor an added type gives any.
func DefaultLimits(o *operators.Operator) operators.Limits {
	if o.Added() == nil {
		return operators.Limits{MemoryBytes: MaxStateBytes}
	}
	return operators.Limits{MemoryBytes: 64 << 20, CPU: 0.5, Timeout: time.Second}
}

// moduleCore is an added type. It only queues events: its owner has the module run on them, with NextCall and Finish.
// An event leaves the queue when the state has taken it, so a snapshot is whole whether or not a call is under way.
type moduleCore struct {
	immediate
	queue       []queued
	queuedBytes int
	state       []byte
	// group and passed are the strictest and the most of all that the state has seen.
	group  string
	passed uint8
	// failure stays on its node, so a move or a restart tries again.
	failure string
}

type queued struct {
	*Item
	port int
	// progress is that of the inputs before it.
	progress int64
	// retracted is set if it has turned out to be an outlier, whose outputs nobody would retract.
	retracted bool
}

var errFailed = errors.New("the module has failed")

func (m *moduleCore) push(c call, port int, it *Item) {
	group, err := stricter(m.group, it.Group)
	if m.failure != "" {
		err = errFailed
	} else if err == nil {
		_, err = appendData(nil, it)
	}
	if err != nil {
		c.refuse(it, err)
		return
	}
	m.group, m.passed = group, max(m.passed, it.Passed)
	m.enqueue(queued{Item: it, port: port, progress: c.progress()})
}

func (m *moduleCore) enqueue(q queued) {
	m.queue, m.queuedBytes = append(m.queue, q), m.queuedBytes+q.Size()
}

func (m *moduleCore) dequeue(count int) {
	for _, q := range m.queue[:count] {
		m.queuedBytes -= q.Size()
	}
	m.queue = slices.Delete(m.queue, 0, count)
}

func (m *moduleCore) advance(c call) int64 {
	if len(m.queue) > 0 {
		return m.queue[0].progress
	}
	return c.progress()
}

func (m *moduleCore) retract(_ *spec, at int64) {
	for i := range m.queue {
		q := &m.queue[i]
		q.retracted = q.retracted || q.doubted && q.Time == at
	}
}

func (m *moduleCore) bytes() int { return len(m.state) + m.queuedBytes }

func (m *moduleCore) save(w *writer, now time.Duration) {
	w.bytes(m.state)
	w.text(m.group)
	w.uint(uint64(m.passed))
	w.count(len(m.queue))
	for _, q := range m.queue {
		w.item(q.Item, now)
		w.uint(uint64(q.port))
		w.int(q.progress)
		w.flags(q.retracted)
	}
}

func (m *moduleCore) load(r *reader, _ *spec, now time.Duration) {
	m.state, m.group, m.passed = slices.Clone(r.bytes()), r.text(), uint8(r.uint())
	for n := r.count(); n > 0 && !r.failed; n-- {
		q := queued{Item: r.item(now), port: int(uint8(r.uint())), progress: r.mark()}
		r.flags(&q.retracted)
		m.enqueue(q)
	}
}

// paramsOf writes the parameters of an added type as module.Call has them.
func paramsOf(o *operators.Operator) []byte {
	params := []byte{'{'}
	for _, p := range o.Added().Params {
		value := o.Param(p.Name)
		if value == "" || p.Name == "preset" {
			continue
		}
		if len(params) > 1 {
			params = append(params, ',')
		}
		params = append(filter.AppendText(params, p.Name), ':')
		if x, err := strconv.ParseFloat(value, 64); err == nil && (p.Kind == operators.Number || p.Kind == operators.Count) {
			params = strconv.AppendFloat(params, x, 'f', -1, 64)
		} else {
			params = filter.AppendText(params, value)
		}
	}
	return append(params, '}')
}

// Queued reports whether events wait for the task's module, and whether it should be given no more for now.
func (t *Task) Queued() (some, full bool) {
	m, ok := t.core.(*moduleCore)
	return ok && len(m.queue) > 0, ok && (len(m.queue) >= maxQueued || m.queuedBytes >= maxQueuedBytes)
}

// NextCall needs the task of an added type. The caller fills in the module's digest and limits, and makes no other call until Finish.
func (t *Task) NextCall() module.Call {
	m, _ := t.core.(*moduleCore)
	c := module.Call{Params: t.step.spec.params, State: m.state}
	for _, q := range m.queue[:min(len(m.queue), maxQueued)] {
		data, _ := appendData(nil, q.Item) // push has tried it
		c.Events = append(c.Events, module.Event{Port: q.port, Subject: q.Subject, UnixNano: q.Time, Data: data})
	}
	return c
}

// Finish takes the reply to NextCall. After a failure, events are counted as bad until the task is updated.
func (t *Task) Finish(now time.Duration, r module.Reply, out *Output) {
	m, _ := t.core.(*moduleCore)
	c := t.call(now, out)
	for i, outcome := range r.Outcomes {
		q := m.queue[i]
		if outcome.Refusal != "" {
			c.refuse(&Item{Group: m.group}, dataFault{fmt.Errorf("%.400s", outcome.Refusal)})
		}
		if q.retracted {
			continue
		}
		cause := causesOf(q.Item)
		cause.sum, cause.group, cause.passed = cause.sum.at(int64(q.port)), m.group, m.passed
		for n, body := range outcome.Outputs {
			it := cause.answer(c.host, q.Item, body)
			it.ID = it.ID.at(int64(n))
			c.emit(it)
		}
	}
	if m.dequeue(len(r.Outcomes)); len(r.Outcomes) > 0 {
		m.state = r.State
	}
	if m.failure = r.Failure; m.failure != "" {
		for _, q := range m.queue {
			c.refuse(q.Item, errFailed)
		}
		m.dequeue(len(m.queue))
	}
	c.emitMark(m.advance(c))
}

// Failure says why the task's module cannot go on, if so.
func (t *Task) Failure() string {
	if m, ok := t.core.(*moduleCore); ok {
		return m.failure
	}
	return ""
}

// Retry has a module that failed take events again, with the state that it had before.
func (t *Task) Retry() {
	if m, ok := t.core.(*moduleCore); ok {
		m.failure = ""
	}
}
