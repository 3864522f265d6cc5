package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/qos"
)

const (
	// windowBytes of one task's output may be on their way to one host, and a host holds twice that for an input.
	windowBytes = 512 << 10
	// frameBytes lets a frame of a higher priority pass soon.
	frameBytes = 32 << 10
	// An edge that is not acknowledged is probed, at intervals that double between these.
	// The probe queues behind the data, so a link that is merely full causes no repeat.
	firstProbe, lastProbe = 2 * time.Second, 30 * time.Second
	// waitForCutOff is how long windows and joins wait for a node that is out of reach, or waitForAway with a guarantee.
	waitForCutOff = 5 * time.Minute
)

// edging is a node's edges to and from others.
type edging struct {
	// remote holds the inputs from other nodes, and owed what can wait to go to them, by node.
	remote map[string]*producer
	owed   map[string]*owed
	// sending may have something to send now.
	sending   []*task
	emptyLogs [][]entry
}

func newEdging() edging { return edging{remote: map[string]*producer{}, owed: map[string]*owed{}} }

// out is a task's edge to one host, however many consumers are there.
type out struct {
	node string
	// Entries up to sent have left, up to taken been taken, and up to safe are no longer needed.
	sent, taken, safe uint64
	flight            int
	// hurried is the last that is to be acknowledged soon.
	hurried uint64
	// marks is the greatest need of the consumers there, and repeatable is set if all their edges are.
	marks      stream.MarkNeed
	repeatable bool
	// riding is set while it is among the riders that its node is owed.
	riding bool
	// group seals all that follows its first item, since frames keep their order only within a group.
	group string
	// barred is a group that the host is not in.
	barred string
	// tell and ask have an empty run sent, the second as a probe.
	tell, ask bool
	pause     time.Duration
	probe     timer.Timer
}

// crossing is the end of an edge from another node.
type crossing struct {
	// inbox holds the entries after taken.
	inbox []entry
	// owedBytes have been taken since the last acknowledgement, and askedAfter is where a repeat was last asked from, plus 1.
	inboxBytes, owedBytes int
	askedAfter            uint64
	// heldUp is the producer's word, and cutOff ours.
	heldUp, cutOff bool
	// hurried is set if the producer expects to hear soon of what is in the inbox.
	hurried bool
}

// lane is what the runs in one frame have in common.
type lane struct {
	node, group     string
	maxLatency      time.Duration
	priority, paths int8
}

func (e *Engine) newOut(t *task, node string) *out {
	o := &out{node: node}
	o.rewind(t.first - 1)
	o.probe.Fire = func() {
		if o.safe < o.sent || o.barred != "" {
			o.ask = true
			e.wakeSender(t)
		}
	}
	return o
}

func (o *out) rewind(to uint64) {
	o.sent, o.taken, o.safe, o.hurried, o.flight, o.pause = to, to, to, to, 0, firstProbe
}

func (e *Engine) wakeSender(t *task) {
	if !t.isSending && len(t.outs) > 0 {
		t.isSending, e.sending = true, append(e.sending, t)
	}
}

// frames gathers the runs of one tick.
type frames struct {
	all    []*frame
	byLane map[lane]*frame
}

type frame struct {
	lane
	wire.EdgeFrame
	bytes int
}

func (e *Engine) sendFrames() {
	if len(e.sending) == 0 {
		return
	}
	var f frames
	for _, t := range e.sending {
		t.isSending = false
		for _, o := range t.outs {
			e.fill(&f, t, o)
		}
	}
	clear(e.sending)
	e.sending = e.sending[:0]
	for i := 0; i < len(f.all); i++ { // riders may add lanes
		e.board(&f, f.all[i])
		e.sendFrame(f.all[i])
	}
}

func (e *Engine) fill(all *frames, t *task, o *out) {
	for run, bytes := e.nextRun(t, o); run != nil; run, bytes = e.nextRun(t, o) {
		f := all.of(lane{o.node, o.group, t.maxLatency, t.priority, t.paths})
		if f.bytes+bytes > frameBytes {
			e.sendFrame(f)
		}
		f.Runs, f.bytes = append(f.Runs, run), f.bytes+bytes+markBytes
	}
}

// of makes a map only for a second lane, which most ticks do not have.
func (fs *frames) of(l lane) *frame {
	if len(fs.all) > 0 && fs.all[0].lane == l {
		return fs.all[0]
	}
	f := fs.byLane[l]
	if f != nil {
		return f
	}
	f = &frame{lane: l}
	if fs.all = append(fs.all, f); len(fs.all) == 2 {
		fs.byLane = map[lane]*frame{}
	}
	if len(fs.all) > 1 {
		fs.byLane[l] = f
	}
	return f
}

func (e *Engine) sendFrame(f *frame) {
	if len(f.Runs) > 0 {
		e.env.Send(e.site(f.node), Frame{Priority: int(f.priority), Group: f.group, MaxLatency: f.maxLatency, Paths: int(f.paths), Body: wire.Bytes(&f.EdgeFrame)})
		f.Runs, f.Acks, f.bytes = nil, nil, 0
	}
}

// nextRun is nil if there is nothing to send now.
func (e *Engine) nextRun(t *task, o *out) (run *wire.EdgeRun, bytes int) {
	if t.run == nil {
		return nil, 0
	}
	if o.sent+1 < t.first {
		o.rewind(t.first - 1)
	}
	if o.barred = ""; o.sent >= t.released() && !o.ask && !o.tell {
		return nil, 0
	}
	hurried := o.ask || t.guaranteed
	run = &wire.EdgeRun{Task: t.id, Run: t.log.run, First: o.sent + 1, Kept: o.sent + 1 - t.first, Probe: o.ask}
	for o.sent < t.released() && o.flight < windowBytes {
		x := t.entries[o.sent+1-t.first]
		if len(run.Entries) > 0 && (bytes+x.size() > frameBytes || x.item != nil && x.item.Group != "" && x.item.Group != o.group) {
			break
		}
		if it := x.item; it != nil && it.Group != "" && !e.env.Reads(o.node, it.Group) {
			o.barred = it.Group // until the home has moved its consumer
			break
		} else if it != nil && it.Group != "" {
			o.group = it.Group
		}
		o.sent, o.flight, bytes = o.sent+1, o.flight+x.size(), bytes+x.size()
		if it := x.item; it != nil && t.validity > 0 && !it.IsControl() && e.now-it.Taken > t.validity {
			x = entry{mark: stream.NoMark}
			e.drop("expired", 1)
		}
		run.Entries, hurried = append(run.Entries, e.encode(x)), hurried || x.item != nil && (!o.repeatable || t.isUrgent())
	}
	if len(run.Entries) == 0 && !o.ask && !o.tell {
		if o.barred != "" {
			e.timers.By(&o.probe, e.now+o.pause)
		}
		return nil, 0
	}
	if o.ask {
		o.pause = min(2*o.pause, lastProbe)
	}
	o.ask, o.tell, run.Delayed = false, false, t.delayed || o.sent < t.released()
	if run.Unhurried = !hurried; hurried {
		o.hurried = o.sent
	}
	e.awaitAck(o, hurried)
	return run, bytes
}

// isUrgent is true of a task whose output is not to wait longer than need be for a frame that was lost.
func (t *task) isUrgent() bool {
	return t.priority > qos.DefaultPriority || t.maxLatency > 0 || t.validity > 0
}

func (e *Engine) awaitAck(o *out, hurried bool) {
	if hurried {
		e.timers.By(&o.probe, e.now+o.pause)
	} else {
		e.timers.By(&o.probe, e.now+o.pause+rideWithin)
	}
}

func (e *Engine) encode(x entry) *wire.EdgeRun_Entry {
	switch {
	case x.item != nil:
		return &wire.EdgeRun_Entry{Item: x.item.Append(nil, e.now)}
	case x.mark != stream.NoMark:
		return &wire.EdgeRun_Entry{Mark: &x.mark}
	}
	return new(wire.EdgeRun_Entry)
}

// decode takes the time at which the entries were encoded. One that cannot be read keeps its place.
func (e *Engine) decode(encoded []*wire.EdgeRun_Entry, at time.Duration) []entry {
	entries := make([]entry, len(encoded))
	for i, x := range encoded {
		switch entries[i].mark = stream.NoMark; {
		case len(x.Item) > 0:
			var err error
			if entries[i].item, _, err = stream.DecodeItem(x.Item, at); err != nil {
				entries[i].item = nil
				e.drop("malformed", 1)
			}
		case x.Mark != nil:
			entries[i].mark = *x.Mark
		}
	}
	return entries
}

// Receive takes a frame from another node's engine, which was sent age ago.
func (e *Engine) Receive(now time.Duration, from string, body []byte, age time.Duration) {
	defer e.begin(now)()
	var frame wire.EdgeFrame
	if frame.UnmarshalVT(body) != nil {
		e.drop("malformed", 1)
		return
	}
	if len(frame.Parcel) > 0 && e.config.Parcel != nil {
		e.config.Parcel(from, frame.Parcel)
	}
	e.takeAcks(from, frame.Acks)
	for _, run := range frame.Runs {
		if run.Run == 0 || run.Kept >= run.First || run.First > 1<<62 {
			e.drop("malformed", 1)
			continue
		}
		if run.Probe && len(e.readers[run.Task]) == 0 {
			e.tell(from, &wire.EngineMessage{Kind: &wire.EngineMessage_Acks{Acks: &wire.EdgeAcks{Acks: []*wire.EdgeAcks_Ack{{Task: run.Task, Unknown: true}}}}})
		}
		var entries []entry
		for _, in := range e.readers[run.Task] {
			if in.node != from || in.crossing == nil || in.task.run == nil {
				continue
			}
			if entries == nil {
				entries = e.decode(run.Entries, now-age)
			}
			e.receiveRun(in, run, entries)
		}
	}
}

func (e *Engine) receiveRun(in *input, run *wire.EdgeRun, entries []entry) {
	e.align(in, run.Run, run.First-run.Kept)
	received := in.received()
	gap := run.First > received+1
	if in.heldUp = run.Delayed || gap; !gap && in.inboxBytes < 2*windowBytes {
		for _, x := range entries[min(received+1-run.First, uint64(len(entries))):] {
			in.inbox, in.inboxBytes, e.buffered = append(in.inbox, x), in.inboxBytes+x.size(), e.buffered+x.size()
		}
	}
	in.hurried = in.hurried || !run.Unhurried
	e.wakeTask(in.task)
	if gap && (run.Probe || in.askedAfter != received+1) {
		in.askedAfter = received + 1
		e.acknowledge(in, 0, true)
	} else if run.Probe {
		e.acknowledge(in, 0, false)
	}
}

func (in *input) received() uint64 {
	if in.crossing == nil {
		return in.taken
	}
	return in.taken + uint64(len(in.inbox))
}

func (e *Engine) pullInbox(in *input) {
	bytes := 0
	for len(in.inbox) > 0 && in.task.hungry() {
		x := in.inbox[0]
		in.inbox[0], in.inbox, bytes = entry{}, in.inbox[1:], bytes+x.size()
		e.take(in, x)
	}
	in.inboxBytes, e.buffered, in.owedBytes = in.inboxBytes-bytes, e.buffered-bytes, in.owedBytes+bytes
	e.setDelayed(in, in.heldUp || in.cutOff || len(in.inbox) > 0)
	switch {
	case in.owedBytes > windowBytes/8, bytes > 0 && in.hurried && in.task.isGuard && !in.task.guaranteed: // or a restart would repeat its command
		e.acknowledge(in, 0, false)
	case bytes == 0 || in.task.guaranteed: // its checkpoint follows
	case in.hurried:
		e.acknowledge(in, ackAfter, false)
	default:
		e.acknowledge(in, rideWithin, false)
	}
	in.hurried = in.hurried && len(in.inbox) > 0
}

func (e *Engine) clearInbox(in *input) {
	if in.crossing != nil {
		e.buffered -= in.inboxBytes
		in.inbox, in.inboxBytes, in.askedAfter = nil, 0, 0
	}
}

// watchProducers keeps a node that is cut off from being taken for silent, and asks again once it is back.
func (e *Engine) watchProducers() {
	for _, node := range sortedKeys(e.remote) {
		p, cutOff := e.remote[node], !e.reaches(node)
		was := p.absence
		if p.observe(e.now, cutOff); p.absence == was {
			continue
		}
		for _, in := range slices.SortedFunc(maps.Keys(p.inputs), func(a, b *input) int {
			return cmp.Or(cmp.Compare(a.task.id, b.task.id), cmp.Compare(a.name, b.name))
		}) {
			if in.cutOff = p.delays(in.task); cutOff && !in.cutOff {
				in.heldUp = false
			}
			if e.wakeTask(in.task); !cutOff {
				e.acknowledge(in, 0, true)
			}
		}
	}
}

// producer is another node that tasks here take input from.
type producer struct {
	inputs   map[*input]struct{}
	absence  absence
	cutOffAt time.Duration
}

// absence says which tasks still wait for a producer that is out of reach.
type absence uint8

const (
	inReach absence = iota
	awaitedByAll
	awaitedByGuaranteed
	awaitedByNone
)

func (p *producer) observe(now time.Duration, cutOff bool) {
	switch {
	case !cutOff:
		p.absence = inReach
	case p.absence == inReach:
		p.absence, p.cutOffAt = awaitedByAll, now
	case now-p.cutOffAt >= waitForAway:
		p.absence = awaitedByNone
	case now-p.cutOffAt >= waitForCutOff:
		p.absence = awaitedByGuaranteed
	}
}

func (p *producer) delays(t *task) bool {
	return p.absence == awaitedByAll || t.guaranteed && p.absence == awaitedByGuaranteed
}
