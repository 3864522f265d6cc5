package stream

import (
	"fmt"
	"time"

	"github.com/weir-mesh/weir/internal/event"
)

// snapshotVersion rises when the layout changes. Restore must go on reading the older ones.
const snapshotVersion = 1

// shape is what a step's state depends on.
type shape struct {
	kind                       kind
	part, counted, keepsValues bool
	window, step               int64
}

func shapeOf(s setup) shape {
	p := s.spec
	if p.kind == regressionKind {
		return shape{kind: p.kind}
	}
	return shape{p.kind, s.Role == Part, p.counted, p.keepsValues(), p.window, p.step}
}

func (c *Counts) totals() [8]*uint64 {
	return [...]*uint64{&c.In, &c.Out, &c.Late, &c.Bad, &c.Outliers, &c.Repeats, &c.Evicted, &c.Expired}
}

// Snapshot appends the task's state. The same state gives the same bytes, which later releases read.
func (t *Task) Snapshot(dst []byte, now time.Duration) []byte {
	w, s := writer(dst), shapeOf(t.step)
	w.uint(snapshotVersion)
	w.uint(uint64(s.kind))
	w.flags(s.part, s.counted, s.keepsValues)
	w.int(s.window)
	w.int(s.step)
	counts := t.Counts()
	for _, total := range counts.totals() {
		w.uint(*total)
	}
	w.text(counts.Reason)
	w.int(t.mark)
	t.inputs.save(&w, now)
	t.core.save(&w, now)
	return w
}

// Restore continues from a Snapshot, with its inputs and counts. The step may have other
// parameters, as for Update. To charge the time since the snapshot, pass an earlier now.
func Restore(step *Step, host *Host, now time.Duration, snapshot []byte) (*Task, error) {
	r, t := reader{rest: snapshot}, NewTask(step, host, now)
	if version := r.uint(); version > snapshotVersion {
		return nil, fmt.Errorf("%w: the state of %s has version %d, from a later release; upgrade this node", ErrDamaged, step.Key, version)
	}
	s := shape{kind: kind(r.uint())}
	r.flags(&s.part, &s.counted, &s.keepsValues)
	if s.window, s.step = r.int(), r.int(); !r.failed && s != shapeOf(step.setup) {
		return nil, mismatch(step)
	}
	var counts Counts
	for _, total := range counts.totals() {
		*total = r.uint()
	}
	counts.Reason, t.mark = r.text(), r.mark()
	if t.taken, t.emitted = counts.In, counts.Out; counts.Faults != (Faults{}) {
		*t.fault() = counts.Faults
	}
	t.inputs.load(&r, step, now)
	t.core.load(&r, step.spec, now)
	if r.require(len(r.rest) == 0); r.failed {
		return nil, fmt.Errorf("%w: the state of %s cannot be read; stop the query, and submit it again", ErrDamaged, step.Key)
	}
	return t, nil
}

func (s *inputs) save(w *writer, now time.Duration) {
	w.flags(s.vacantOver)
	w.moment(now, s.heard, longAgo)
	w.moment(now, s.woke, event.Never)
	w.count(len(s.all))
	for _, in := range s.all {
		w.text(in.name)
		w.uint(uint64(in.port))
		w.flags(in.delayed, in.silent)
		w.int(in.mark)
		w.moment(now, in.awaited, event.Never)
	}
}

func (s *inputs) load(r *reader, step *Step, now time.Duration) {
	r.flags(&s.vacantOver)
	s.heard, s.woke = r.moment(now, longAgo), r.moment(now, event.Never)
	for n := r.count(); n > 0 && !r.failed; n-- {
		in := input{name: r.text()}
		port := r.total()
		r.require(port < int64(step.ports))
		r.flags(&in.delayed, &in.silent)
		in.port, in.mark, in.awaited = uint8(port), r.mark(), r.moment(now, event.Never)
		s.all = append(s.all, in)
	}
}

// moment is age, for a moment that may be unset.
func (w *writer) moment(now, at, unset time.Duration) {
	if w.flags(at != unset); at != unset {
		w.age(now, at)
	}
}

func (r *reader) moment(now, unset time.Duration) time.Duration {
	var set bool
	if r.flags(&set); !set {
		return unset
	}
	return r.age(now)
}
