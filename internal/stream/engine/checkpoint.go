package engine

import (
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

// A guaranteed instance's tasks on one host are checkpointed together, to its store and then to
// their keeper. Only then does their output leave, and their input count as safe. So a replay
// never contradicts what was sent, and a host that its keeper has given up can send nothing more.

const (
	// checkpointEvery is for state that no output waits for.
	checkpointEvery = time.Second
	// Large states are written less often: restPerMiB after each, for each MiB.
	restPerMiB = 20 * time.Millisecond
	// A backup is repeated at intervals that double between these.
	firstBackup, lastBackup = time.Second, 15 * time.Second
)

type checkpoints struct {
	// writing is nil unless one is under way.
	writing *checkpoint
	// confirmed is set once one has been made under the present plan.
	confirmed bool
	// wantedAt is when the next is due, if wanted.
	wanted           bool
	wantedAt, restAt time.Duration
	due              timer.Timer
	whenSafe         []func()
}

// checkpoint is what has been written, and will be safe.
type checkpoint struct {
	serial, epoch uint64
	tasks         []*task
	states        []*wire.TaskState
	whole         bool
	keeper        string
	backup        []*wire.TaskState
	pause         time.Duration
	repeat        timer.Timer
}

// arrival is another host's checkpoint, as far as it has come.
type arrival struct {
	serial uint64
	states []*wire.TaskState
}

// setCheckpoints begins them afresh, for a new plan.
func (e *Engine) setCheckpoints(h *hosted, on bool) {
	if c := h.checkpoints; c != nil {
		if e.timers.Stop(&c.due); c.writing != nil {
			e.timers.Stop(&c.writing.repeat)
		}
	}
	if h.checkpoints = nil; on {
		h.checkpoints = new(checkpoints)
		h.due.Fire = func() { e.checkpoint(h) }
	}
}

// touch says that a task's state has changed, and with urgent that output waits for the checkpoint.
func (e *Engine) touch(t *task, urgent bool) {
	for _, u := range t.uses {
		switch e.startMeter(u.plan); {
		case u.plan.checkpoints == nil:
		case urgent:
			e.checkpointBy(u.plan, e.now)
		default:
			e.checkpointBy(u.plan, e.now+checkpointEvery)
		}
	}
}

func (e *Engine) checkpointBy(h *hosted, at time.Duration) {
	if !h.wanted || at < h.wantedAt {
		h.wanted, h.wantedAt = true, at
	}
	if h.writing == nil {
		e.timers.By(&h.due, max(h.wantedAt, h.restAt))
	}
}

func (e *Engine) checkpoint(h *hosted) {
	e.serial++
	c := &checkpoint{serial: e.serial, epoch: h.epoch, whole: true, pause: firstBackup}
	h.writing, h.wanted = c, false
	var records []Record
	bytes := 0
	for _, t := range h.tasks {
		if t.run == nil {
			c.whole = false
			continue
		}
		t.notePublished()
		s := e.stateOf(t)
		c.tasks, c.states, records = append(c.tasks, t), append(c.states, s), append(records, taskRecord(s))
		bytes += len(records[len(records)-1].Value)
		if keeper := t.useBy(h).planned().Keeper; keeper != "" {
			c.keeper, c.backup = keeper, append(c.backup, s)
		}
	}
	h.restAt = e.now + restPerMiB*time.Duration(bytes)>>20
	c.repeat.Fire = func() { e.sendBackup(h, c) }
	e.env.Save(records, e.resume(func(err error) {
		switch {
		case h.checkpoints == nil || h.writing != c:
		case err != nil:
			h.writing, h.restAt = nil, e.now+checkpointEvery
			e.checkpointBy(h, e.now)
		case c.keeper == "":
			e.confirm(h, c)
		default:
			e.sendBackup(h, c)
		}
	}))
}

func (t *task) useBy(h *hosted) use {
	return t.uses[slices.IndexFunc(t.uses, func(u use) bool { return u.plan == h })]
}

func (e *Engine) sendBackup(h *hosted, c *checkpoint) {
	e.timers.By(&c.repeat, e.now+c.pause)
	c.pause = min(2*c.pause, lastBackup)
	for _, s := range c.backup {
		if slices.ContainsFunc(s.Groups, func(within string) bool { return !e.env.Reads(c.keeper, within) }) {
			return // until the home has named another
		}
	}
	for i, s := range c.backup {
		m := h.message(c.epoch)
		m.Serial, m.Kind = c.serial, &wire.EngineMessage_Backup{Backup: &wire.Backup{State: s, Index: uint32(i), Count: uint32(len(c.backup))}}
		e.tell(c.keeper, m)
	}
}

func (e *Engine) receiveBackup(h *hosted, from string, m *wire.EngineMessage, b *wire.Backup) {
	if b.GetState() == nil || m.Epoch > h.epoch || !e.keeps(h, b.State.Id, from) {
		return
	}
	if h.arriving == nil {
		h.arriving = map[string]*arrival{}
	}
	if b.Index == 0 {
		h.arriving[from] = &arrival{serial: m.Serial}
	}
	a := h.arriving[from]
	if a == nil || a.serial != m.Serial || int(b.Index) != len(a.states) || int(b.Count) > len(h.standing.open().Tasks) {
		return
	}
	if a.states = append(a.states, b.State); len(a.states) < int(b.Count) {
		return
	}
	var records []Record
	for _, s := range a.states {
		for _, kept := range e.keepersOf(h, s.Id, from) {
			e.keepSpare(kept, &spare{TaskState: s})
			records = append(records, kept.spareRecord(s))
		}
	}
	delete(h.arriving, from)
	e.env.Save(records, e.resume(func(err error) {
		if err == nil {
			e.reply(from, m, &wire.EngineMessage{Kind: &wire.EngineMessage_BackedUp{BackedUp: new(wire.Signal)}})
		}
	}))
}

func (e *Engine) keeps(h *hosted, id uint64, host string) bool {
	return slices.ContainsFunc(h.standing.open().GetTasks(), func(t *wire.PlannedTask) bool { return t.Id == id && t.Node == host && t.Keeper == e.config.Name })
}

// keepersOf lists a plan, and those that share a task with it. A checkpoint under any of them lets the task's inputs go.
func (e *Engine) keepersOf(h *hosted, id uint64, host string) []*hosted {
	plans := []*hosted{h}
	for _, t := range h.tasks {
		for _, u := range t.uses {
			if u.plan != h && e.keeps(u.plan, id, host) {
				with(&plans, u.plan)
			}
		}
	}
	return plans
}

func (e *Engine) receiveBackedUp(h *hosted, from string, serial uint64) {
	if h.checkpoints != nil && h.writing != nil && h.writing.serial == serial && h.writing.keeper == from {
		e.confirm(h, h.writing)
	}
}

func (e *Engine) confirm(h *hosted, c *checkpoint) {
	e.timers.Stop(&c.repeat)
	for i, t := range c.tasks {
		s := c.states[i]
		if t.run == nil || t.log.run != s.Log.Run {
			continue
		}
		t.stable = max(t.stable, s.Log.First+uint64(len(s.Log.Entries))-1)
		if t.source != nil && s.Tap != 0 {
			e.env.ReleaseTap(s.Tap, s.Tapped)
		}
		for _, cursor := range s.Inputs {
			e.secure(t, cursor)
		}
		e.wakeReaders(t)
		e.wakeSender(t)
	}
	for _, s := range h.spares {
		s.unsafe = false
	}
	waiting := h.whenSafe
	if h.writing, h.whenSafe, h.confirmed = nil, nil, h.confirmed || c.whole; h.wanted {
		e.checkpointBy(h, h.wantedAt)
	}
	for _, answer := range waiting {
		answer()
	}
	e.reportRunning(h)
}

// secure lets a producer go of what a checkpoint has.
func (e *Engine) secure(t *task, c *wire.TaskState_Cursor) {
	for _, in := range t.inputs {
		if in.from != c.From || in.port != int(c.Port) || in.run != c.Run || c.Taken <= in.safe {
			continue
		}
		if in.safe = c.Taken; in.node != e.config.Name {
			e.acknowledge(in, 0, false)
		} else if p := e.tasks[in.from]; p != nil {
			e.trim(p)
		}
	}
}
