package engine

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/operators"
	"github.com/weir-mesh/weir/qos"
)

const (
	// pinFor bounds how long logs are kept whole for a plan that does not settle.
	pinFor = 30 * time.Second
	// checkEvery is how often a host asks a home that it has not heard from whether its plan still holds.
	checkEvery = time.Hour
	// maxPlans bounds the instances, of all homes, that a node takes part in.
	maxPlans = 1 << 19
)

// hosted is an instance as one of its hosts knows it.
type hosted struct {
	instanceKey
	// standing is the plan that was last committed, under epoch.
	standing packedPlan
	epoch    uint64
	tasks    []*task
	// edges are those of the plan that begin or end here, and covers its sources here.
	edges  []edge
	covers []sourceKey
	// next has been prepared.
	next      *wire.Plan
	nextEpoch uint64
	pinned    []*task
	// owesRunning is set until the home has been told that every task here runs.
	owesRunning bool
	// spares hold the state of tasks that have left, and copies of other hosts' checkpoints.
	spares   map[uint64]*spare
	arriving map[string]*arrival
	// promised is the room that is set aside for next, and alone says that the plan has no other host.
	promised int
	alone    bool
	clearance

	// checkpoints is nil unless it is guaranteed.
	*checkpoints
	// oversight is nil unless restrictions bear on its tasks.
	*oversight
	meter
	sightAt time.Duration
	tidy    timer.Timer
}

// use is one instance's need of a task, which has that index in the plan.
type use struct {
	plan  *hosted
	index int32
}

func (u use) planned() *wire.PlannedTask { return u.plan.standing.open().Tasks[u.index] }

func guaranteed(q *operators.Query) bool {
	return slices.ContainsFunc(q.Operators, func(o operators.Operator) bool { return q.Offer(o.ID).Delivery > qos.AtMostOnce })
}

func publishersIn(sources []*wire.Plan_Source) (publishers []publisher) {
	for _, s := range sources {
		for _, node := range s.Nodes {
			publishers = append(publishers, publisher{s.Id, node})
		}
	}
	return publishers
}

// stepsOf expands a plan, and checks that it fits what this release makes of its query.
func (e *Engine) stepsOf(key instanceKey, p *wire.Plan) (*operators.Query, []*stream.Step, error) {
	if len(p.GetTasks()) == 0 {
		return nil, nil, nil
	}
	if own := e.queries[key.query]; own != nil && own.text == p.Text {
		p.Text = own.text // one copy will do
	}
	q, err := e.parsings.parse(key.query, p.Text)
	if err != nil {
		return nil, nil, fmt.Errorf("it cannot read the query; upgrade it: %w", err)
	}
	if _, err := e.demandsOf(key.home, q, p); err != nil {
		return nil, nil, err
	}
	publishers := publishersIn(p.Publishers)
	if len(publishers) > maxPublisherNodes || len(p.Groups) > maxGroups {
		return nil, nil, errors.New("the plan is too large")
	}
	steps, ids := stream.Expand(q, key.binding, bySource(publishers)), map[uint64]bool{}
	if !slices.EqualFunc(steps, p.Tasks, func(s *stream.Step, t *wire.PlannedTask) bool {
		twice := ids[t.Id]
		ids[t.Id] = true
		return s.Key == t.Key && !twice
	}) {
		return nil, nil, errors.New("it makes other steps of the query than its home; give both the same release")
	}
	return q, steps, nil
}

func (e *Engine) hostedOf(key instanceKey) *hosted {
	h := e.plans[key]
	if h == nil {
		h = &hosted{instanceKey: key}
		h.tidy.Fire = func() { e.tidyPlan(h) }
		e.plans[key] = h
	}
	return h
}

func (e *Engine) hearHome(m *wire.EngineMessage) {
	key := keyOf(m)
	h := e.plans[key]
	if h == nil && len(e.plans) >= maxPlans && (m.GetPrepare() != nil || m.GetCommit() != nil) {
		e.reply(key.home, m, &wire.EngineMessage{Kind: &wire.EngineMessage_Prepared{Prepared: &wire.Prepared{Refusal: "it takes part in too many queries"}}})
		return
	}
	switch kind := m.Kind.(type) {
	case *wire.EngineMessage_Inquiry:
		e.answerInquiry(m, kind.Inquiry)
	case *wire.EngineMessage_Prepare:
		e.reply(key.home, m, &wire.EngineMessage{Kind: &wire.EngineMessage_Prepared{Prepared: e.prepare(key, m.Epoch, kind.Prepare)}})
	case *wire.EngineMessage_Commit:
		e.commit(e.hostedOf(key), m.Epoch, kind.Commit)
	case *wire.EngineMessage_Report:
		e.reply(key.home, m, &wire.EngineMessage{Kind: &wire.EngineMessage_Reports{Reports: e.addVerdicts(h, e.reports(h))}})
	case *wire.EngineMessage_Settle:
		if h != nil && m.Epoch >= max(h.epoch, h.nextEpoch) {
			e.settle(h)
		}
	}
}

func (e *Engine) reply(to string, question, answer *wire.EngineMessage) {
	answer.Home, answer.Query, answer.Binding, answer.Epoch, answer.Serial = question.Home, question.Query, question.Binding, question.Epoch, question.Serial
	e.tell(to, answer)
}

// commit changes to a plan. It is safe to repeat.
func (e *Engine) commit(h *hosted, epoch uint64, p *wire.Plan) {
	if epoch > h.epoch {
		q, steps, err := e.stepsOf(h.instanceKey, p)
		if err == nil && epoch != h.nextEpoch && len(h.tasks) == 0 && len(steps) > 0 && len(e.tasks) > e.mostTasks() {
			err = errors.New("this node has no room")
		}
		if err != nil {
			e.config.Log.Warn("a query's plan is not taken", "query", h.query, "home", h.home, "error", err)
			e.forgetIfEmpty(h)
			return
		}
		e.pin(h) // a host that was out of reach has not prepared
		e.takeAge(h, p)
		e.seeHome(h)
		e.apply(h, epoch, p, q, steps, nil)
		e.env.Save([]Record{e.planRecord(h)}, nil)
		for _, node := range hostsOf(p) {
			if m := h.message(epoch); node != e.config.Name && node != h.home && h.home != e.config.Name {
				m.Kind = &wire.EngineMessage_Committed{Committed: new(wire.Signal)}
				e.tell(node, m)
			}
		}
	} else if e.tellRates(h); epoch == h.epoch && len(h.tasks) > 0 && e.takeAge(h, p) {
		e.review(h)
		e.env.Save([]Record{e.planRecord(h)}, nil)
	}
	if h.owesRunning = true; h.oversight != nil && h.told != (health{}) { // its home has forgotten
		e.timers.By(&h.repeat, e.now+firstHealth)
	}
	if h.checkpoints != nil && !h.confirmed {
		e.checkpointBy(h, e.now)
	}
	e.reportRunning(h)
}

// apply starts, changes and stops tasks. With saved it is a restart.
func (e *Engine) apply(h *hosted, epoch uint64, p *wire.Plan, q *operators.Query, steps []*stream.Step, saved map[uint64]*wire.TaskState) {
	if p == nil {
		p = new(wire.Plan)
	}
	old, moves := h.tasks, map[*task]uint64{}
	for _, t := range old {
		moves[t] = t.useBy(h).planned().Moves
		t.uses = slices.DeleteFunc(t.uses, func(u use) bool { return u.plan == h })
	}
	e.uncover(h)
	if h.standing, h.epoch, h.tasks, h.edges = (packedPlan{whole: p}), epoch, nil, edgesOf(p, steps, e.config.Name); epoch >= h.nextEpoch {
		e.forgetNext(h)
	}
	h.alone = len(hostsOf(p)) == 1
	e.setCheckpoints(h, q != nil && guaranteed(q))
	e.keepSpares(h, old)

	var fresh []*task
	for i, planned := range p.Tasks {
		if planned.Node != e.config.Name {
			continue
		}
		t := e.tasks[planned.Id]
		if t != nil && len(t.uses) == 0 && len(planned.Donors) > 0 && moves[t] != planned.Moves {
			e.unrestrain(t)
			e.endTask(t) // it has run elsewhere since
			t = nil
		}
		if t == nil {
			t = e.newTask(planned.Id, steps[i])
			fresh = append(fresh, t)
		} else if len(t.uses) == 0 {
			e.updateTask(t, steps[i])
		}
		t.signature, t.uses, h.tasks = planned.Signature, append(t.uses, use{h, int32(i)}), append(h.tasks, t)
	}
	for _, t := range slices.Concat(h.tasks, old) {
		if len(t.uses) > 0 {
			e.rewire(t)
		}
	}
	for _, t := range h.tasks {
		u := t.uses[len(t.uses)-1]
		if t.run == nil {
			e.startTask(t, u, steps[u.index], saved)
		}
		if t.source != nil {
			e.cover(t, h, steps[u.index], slices.Contains(fresh, t))
		}
	}
	for _, t := range old {
		if len(t.uses) == 0 {
			e.unrestrain(t)
			e.endTask(t)
		} else if !slices.Contains(h.tasks, t) {
			e.restrain(t)
		}
	}
	e.judge(h, p, q, steps)
	e.timers.By(&h.tidy, e.now+pinFor)
}

func hostsOf(p *wire.Plan) (nodes []string) {
	for _, t := range p.GetTasks() {
		with(&nodes, t.Node)
		for _, donor := range t.Donors {
			with(&nodes, donor)
		}
	}
	return nodes
}

// reportRunning waits until every task has its state, and with a guarantee a checkpoint under this plan.
func (e *Engine) reportRunning(h *hosted) {
	if !h.owesRunning || h.checkpoints != nil && !h.confirmed || slices.ContainsFunc(h.tasks, func(t *task) bool { return t.run == nil }) {
		return
	}
	h.owesRunning = false
	m := h.message(h.epoch)
	m.Kind = &wire.EngineMessage_Running{Running: new(wire.Signal)}
	if h.home == e.config.Name { // its own record is saved ahead of this plan
		e.tell(h.home, m)
		return
	}
	e.env.Save(nil, e.resume(func(error) { e.tell(h.home, m) }))
}

func (e *Engine) settle(h *hosted) {
	e.forgetNext(h)
	e.unpin(h)
	e.dropSpares(h)
	h.standing.pack()
	if e.timers.Stop(&h.tidy); h.home != e.config.Name {
		e.timers.By(&h.tidy, e.now+checkEvery)
	}
	e.forgetIfEmpty(h)
}

func (e *Engine) forgetNext(h *hosted) {
	h.next = nil
	e.reserve(h, 0)
}

func (e *Engine) forgetIfEmpty(h *hosted) {
	if len(h.tasks)+len(h.spares)+len(h.pinned) == 0 && h.next == nil {
		e.timers.Stop(&h.tidy)
		e.timers.Stop(&h.measure)
		e.setCheckpoints(h, false)
		e.endOversight(h)
		if delete(e.plans, h.instanceKey); h.standing.exists() {
			e.env.Save([]Record{{Key: planKind + h.String()}}, nil)
		}
	}
}

// pin keeps the logs whole until the plan has settled.
func (e *Engine) pin(h *hosted) {
	for _, t := range h.tasks {
		if with(&h.pinned, t) {
			t.pins++
		}
	}
	e.timers.Stop(&h.tidy)
	e.timers.By(&h.tidy, e.now+pinFor)
}

func (e *Engine) unpin(h *hosted) {
	for _, t := range h.pinned {
		t.pins--
		e.trim(t)
	}
	h.pinned = nil
}

// tidyPlan follows a long silence of the home.
func (e *Engine) tidyPlan(h *hosted) {
	if e.unpin(h); !h.standing.exists() {
		e.forgetNext(h)
		e.forgetIfEmpty(h)
		return
	}
	m := h.message(h.epoch)
	m.Kind = &wire.EngineMessage_Check{Check: new(wire.Signal)}
	e.tell(h.home, m)
	e.timers.By(&h.tidy, e.now+checkEvery/12)
}

func (e *Engine) hearHost(from string, m *wire.EngineMessage) {
	h := e.plans[keyOf(m)]
	if h == nil {
		if f := m.GetFetch(); f != nil {
			e.reply(from, m, &wire.EngineMessage{Kind: &wire.EngineMessage_Handover{Handover: &wire.Fetch{Id: f.Id}}})
		}
		return
	}
	if h.next != nil && m.Epoch == h.nextEpoch && slices.Contains(hostsOf(h.next), from) {
		e.commit(h, h.nextEpoch, h.next)
	}
	switch kind := m.Kind.(type) {
	case *wire.EngineMessage_Fetch:
		e.answerFetch(h, from, m, kind.Fetch.GetId())
	case *wire.EngineMessage_Handover:
		e.receiveHandover(h, from, m.Epoch, kind.Handover)
	case *wire.EngineMessage_Backup:
		e.receiveBackup(h, from, m, kind.Backup)
	case *wire.EngineMessage_BackedUp:
		e.receiveBackedUp(h, from, m.Serial)
	}
}
