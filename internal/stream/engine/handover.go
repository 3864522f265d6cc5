package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// A fetch is repeated at intervals that double between these.
	firstFetch, lastFetch = time.Second, 30 * time.Second
	// waitForAway is how long a guaranteed task waits for state that only a node out of reach can have. Then it starts empty.
	waitForAway = time.Hour
	// maxHandedLogBytes keeps a task's state and its log within one message. Only a log with no guarantee grows longer.
	maxHandedLogBytes = 3 << 20
)

// fetch is a task's wait for its state.
type fetch struct {
	plan *hosted
	step *stream.Step
	id   uint64
	// donors have yet to answer, and away are those that only count if no other has the state.
	donors, away []string
	giveUpAt     time.Duration
	best         *wire.TaskState
	pause        time.Duration
	repeat       timer.Timer
}

// spare is the state of a task that runs elsewhere.
type spare struct {
	*wire.TaskState
	// unsafe is set until the tasks that fed it here have a checkpoint that is no older.
	unsafe bool
}

func (e *Engine) stateOf(t *task) *wire.TaskState {
	past := t.note()
	past.version++
	s := &wire.TaskState{
		Id: t.id, Version: past.version, WallUs: e.env.Wall().UnixMicro(), Snapshot: t.run.Snapshot(nil, e.now),
		Log: &wire.EdgeRun{Run: t.log.run, First: t.first}, Groups: past.groups, Gaps: past.gaps, Restarts: past.restarts, Moves: past.moves,
	}
	for _, in := range t.inputs {
		s.Inputs = append(s.Inputs, &wire.TaskState_Cursor{From: in.from, Port: uint32(in.port), Run: in.run, Taken: in.settled()})
	}
	for _, x := range t.entries {
		s.Log.Entries = append(s.Log.Entries, e.encode(x))
	}
	if t.source != nil {
		s.Tap, s.Tapped = t.source.tap, t.source.tapped
	}
	return s
}

// startTask runs a task from its checkpoint, or fetches its state, or starts it empty.
func (e *Engine) startTask(t *task, u use, step *stream.Step, saved map[uint64]*wire.TaskState) {
	planned := u.planned()
	switch e.stopFetch(t); {
	case saved[t.id] != nil:
		e.restore(t, step, saved[t.id], max(e.env.Wall().Sub(time.UnixMicro(saved[t.id].WallUs)), 0))
	case len(planned.Donors) > 0 && (saved == nil || t.guaranteed): // else their state is older than what the restart has lost
		f := &fetch{plan: u.plan, step: step, id: cmp.Or(planned.Was, t.id), donors: slices.Clone(planned.Donors), away: planned.Away, pause: firstFetch, giveUpAt: e.now + waitForAway}
		t.fetch, f.repeat.Fire = f, func() {
			if !t.guaranteed && f.pause == lastFetch {
				f.donors = slices.DeleteFunc(f.donors, func(donor string) bool { return !e.reaches(donor) })
			}
			if !e.finishFetch(t) {
				e.askDonors(f)
			}
		}
		e.askDonors(f)
	default:
		if saved != nil && !t.stateless {
			t.note().restarts++
		}
		e.restore(t, step, nil, 0)
	}
}

func (e *Engine) askDonors(f *fetch) {
	for _, donor := range f.donors {
		m := f.plan.message(f.plan.epoch)
		m.Kind = &wire.EngineMessage_Fetch{Fetch: &wire.Fetch{Id: f.id}}
		e.tell(donor, m)
	}
	e.timers.By(&f.repeat, e.now+f.pause)
	f.pause = min(2*f.pause, lastFetch)
}

func (e *Engine) stopFetch(t *task) {
	if t.fetch != nil {
		e.timers.Stop(&t.fetch.repeat)
		t.fetch = nil
	}
}

// restore takes a state of some age, or nil.
func (e *Engine) restore(t *task, step *stream.Step, s *wire.TaskState, age time.Duration) {
	var err error
	if s != nil {
		if t.run, err = stream.Restore(step, &e.host, e.now-age, s.Snapshot); err != nil || s.Log.GetFirst() == 0 || s.Log.First > 1<<62 {
			e.config.Log.Warn("an operator starts empty, as its state cannot be read", "operator", step.Operator.ID, "error", err)
			s, t.note().restarts = nil, s.Restarts+1
		}
	}
	if s == nil {
		t.run, t.log.run = stream.NewTask(step, &e.host, e.now), e.config.Rand.Uint64()|1
	} else {
		t.log.run, t.first, t.noted = s.Log.Run, s.Log.First, &history{s.Groups, s.Version, s.Gaps, s.Restarts, s.Moves}
		for _, x := range e.decode(s.Log.Entries, e.now-age) {
			e.append(t, x)
		}
		if t.source != nil && s.Id == t.id && s.Tap != 0 && e.env.OpenTap(s.Tap, t.source.pattern) == nil {
			t.source.tap, t.source.tapped, e.tapped[s.Tap] = s.Tap, s.Tapped, t
		}
	}
	for _, in := range t.inputs {
		in.run, in.taken, in.safe = 0, 0, 0
		for _, c := range s.GetInputs() {
			if (c.From == in.from || c.From == in.former) && int(c.Port) == in.port {
				in.run, in.taken = c.Run, min(c.Taken, 1<<62)
			}
		}
		if t.run.AddInput(e.now, in.name, in.port); in.node != e.config.Name {
			e.acknowledge(in, 0, true)
		}
	}
	for _, o := range t.outs {
		o.rewind(t.first - 1)
	}
	for _, known := range t.run.Inputs() {
		if !slices.ContainsFunc(t.inputs, func(in *input) bool { return in.name == known.From }) {
			t.run.RemoveInput(e.now, known.From, &e.output)
			e.emit(t)
		}
	}
	t.notePublished()
	e.wakeTask(t)
	e.wakeReaders(t)
	e.wakeSender(t)
}

// keepSpares takes the state of the tasks that a new plan continues elsewhere, or under another id.
func (e *Engine) keepSpares(h *hosted, old []*task) {
	for _, planned := range h.standing.open().Tasks {
		t := e.tasks[cmp.Or(planned.Was, planned.Id)]
		if !slices.Contains(old, t) || t.run == nil || !slices.Contains(planned.Donors, e.config.Name) || planned.Node == e.config.Name && planned.Id == t.id {
			continue
		}
		if t.markWaits {
			e.flushMark(t)
		}
		for !t.guaranteed && t.logBytes > maxHandedLogBytes {
			e.drop("shed", e.forget(t, t.first))
		}
		e.keepSpare(h, &spare{e.stateOf(t), h.checkpoints != nil})
		if h.checkpoints != nil {
			e.env.Save([]Record{h.spareRecord(h.spares[t.id].TaskState)}, nil)
		}
	}
}

func (*Engine) keepSpare(h *hosted, s *spare) {
	if h.spares == nil {
		h.spares = map[uint64]*spare{}
	}
	h.spares[s.Id] = s
}

// dropSpares leaves only the copies that this node is the keeper of.
func (e *Engine) dropSpares(h *hosted) {
	var records []Record
	for _, id := range sortedKeys(h.spares) {
		if !slices.ContainsFunc(h.standing.open().GetTasks(), func(t *wire.PlannedTask) bool { return t.Id == id && t.Keeper == e.config.Name }) {
			records = append(records, Record{Key: h.spareRecord(h.spares[id].TaskState).Key})
			delete(h.spares, id)
		}
	}
	if len(records) > 0 {
		e.env.Save(records, nil)
	}
}

// answerFetch waits until this node has the plan too: from then on the task's former host can release nothing.
func (e *Engine) answerFetch(h *hosted, from string, m *wire.EngineMessage, id uint64) {
	if m.Epoch != h.epoch || !slices.ContainsFunc(h.standing.open().GetTasks(), func(t *wire.PlannedTask) bool { return cmp.Or(t.Was, t.Id) == id && t.Node == from }) {
		return
	}
	answer, s := &wire.Fetch{Id: id}, h.spares[id]
	switch _, known := e.env.Groups(from); {
	case s == nil:
	case !known && len(s.Groups) > 0:
		return // it asks again, where an answer with no state would start it empty
	case s.unsafe:
		h.whenSafe = append(h.whenSafe[:min(len(h.whenSafe), maxShares)], func() { e.answerFetch(h, from, m, id) })
		return
	case !slices.ContainsFunc(s.Groups, func(within string) bool { return !e.env.Reads(from, within) }):
		answer.State = s.TaskState
	}
	e.reply(from, m, &wire.EngineMessage{Kind: &wire.EngineMessage_Handover{Handover: answer}})
}

func (e *Engine) receiveHandover(h *hosted, from string, epoch uint64, given *wire.Fetch) {
	for _, t := range h.tasks {
		f := t.fetch
		if f == nil || f.id != given.GetId() || epoch != h.epoch || !slices.Contains(f.donors, from) {
			continue
		}
		if given.State != nil && given.State.Version >= f.best.GetVersion() {
			f.best = given.State
		}
		f.donors = without(f.donors, from)
		e.finishFetch(t)
	}
}

// finishFetch reports false while a donor is still worth waiting for.
func (e *Engine) finishFetch(t *task) bool {
	f, h := t.fetch, t.fetch.plan
	if slices.ContainsFunc(f.donors, func(donor string) bool { return !slices.Contains(f.away, donor) || f.best == nil && e.now < f.giveUpAt }) {
		return false
	}
	e.stopFetch(t)
	e.restore(t, f.step, f.best, 0)
	t.note().version += 1 << 20 // past any checkpoint that its former host may yet make
	if f.best == nil && (t.guaranteed || !t.stateless) {
		t.note().restarts++
	}
	if f.best == nil || len(f.away) > 0 {
		e.status.Recoveries++
	} else {
		e.status.Moves++
	}
	if t.note().moves++; h.checkpoints != nil {
		h.confirmed = false
		e.checkpointBy(h, e.now)
	}
	e.reportRunning(h)
	return true
}
