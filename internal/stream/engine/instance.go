package engine

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// A plan that failed, or that a host has not taken, is tried again at intervals that double between these.
	firstRetry, lastRetry = time.Second, time.Minute
	// reviewEvery is how often a plan is held against the delays and loads of the day.
	reviewEvery = 10 * time.Minute
	// commitPatience is how long a caller waits for the hosts of a plan that stands.
	commitPatience = 30 * time.Second
)

// urge is why an instance is to be planned again.
type urge uint8

const (
	nothing urge = iota
	// glance is optional, but asks no node unless the map alone shows a gain.
	glance
	// optional ends in a new plan only for a clear gain.
	optional
	needed
)

// instance is a query's run for one binding, as its home knows it.
type instance struct {
	instanceKey
	query      *query
	publishers []publisher
	groups     []string
	// rates holds those that have been measured, by the step's key.
	rates map[string]float64

	// standing is the plan that was last committed, under epoch. lastEpoch is the latest that was proposed.
	standing         packedPlan
	epoch, lastEpoch uint64
	// owing lists the hosts that may lack the plan, and told those that are to hear when it has settled.
	owing, told []string
	// unsettled is set from a commit until every host that can be reached runs the plan.
	unsettled bool
	// doubted is set if a host may no longer fit, so that the next attempt asks.
	doubted bool
	// ailing holds the state of the hosts whose tasks are suspended or have failed.
	ailing map[string]string

	// keepers holds, by key, those that a task had in plans that did not settle.
	keepers map[string][]string

	attempt *attempt
	gate    *submission
	again   urge
	// callers wait for the next attempt, and committed for the present plan to settle.
	callers, committed       []func(error)
	wake                     timer.Timer
	pause                    time.Duration
	movedAt, dwell, reviewAt time.Duration

	cost    api.QueryCost
	notes   []string
	problem string
	watched []string
}

// publisher is a node that has some for a source.
type publisher struct{ source, node string }

func bySource(publishers []publisher) map[string][]string {
	nodes := map[string][]string{}
	for _, p := range publishers {
		nodes[p.source] = append(nodes[p.source], p.node)
	}
	return nodes
}

func (e *Engine) newInstance(key instanceKey) *instance {
	in := &instance{instanceKey: key, lastEpoch: uint64(e.env.Wall().UnixMilli())}
	in.wake.Fire = func() { e.tickInstance(in) }
	return in
}

func (e *Engine) addInstance(q *query, binding stream.Binding) *instance {
	in := e.newInstance(instanceKey{e.config.Name, q.name, binding})
	if former := e.ending[in.instanceKey]; former != nil { // its hosts must hear of this one instead
		in.lastEpoch, in.epoch, in.owing = max(in.lastEpoch, former.lastEpoch), former.epoch, former.owing
		e.watchNodes(in)
		e.timers.By(&in.wake, e.now+firstRetry)
		e.dropInstance(former)
	}
	in.query, q.instances[binding] = q, in
	e.status.Instances++
	in.groups = groupsOf(e.parsed(q))
	for _, s := range q.partial {
		if binding.Covers(stream.Binding(s.Binding)) {
			e.feed(in, s)
		}
	}
	return in
}

func (e *Engine) feed(in *instance, s *wire.Sighting) {
	news := len(in.publishers) < maxPublisherNodes && e.parsed(in.query).Operator(s.Source).Node == "" && with(&in.publishers, publisher{s.Source, s.Node})
	for _, within := range s.Groups {
		news = len(in.groups) < maxGroups && with(&in.groups, within) || news
	}
	if news || !in.standing.exists() && in.problem == "" {
		e.replanSoon(in, needed, gatherFor)
	} else if !s.Covered {
		e.remind(in, s.Node)
	}
}

// remind sends the plan again to a host that has lost it, as one with no store does in a restart.
func (e *Engine) remind(in *instance, node string) {
	if slices.Contains(hostsOf(in.standing.read()), node) && with(&in.owing, node) {
		in.pause = 0
		e.sendCommits(in)
	}
}

// placeable is false while nothing would feed it.
func (in *instance) placeable() bool {
	return len(in.publishers) > 0 || in.query.selfFed
}

func (e *Engine) replanSoon(in *instance, why urge, after time.Duration) {
	if in.again = max(in.again, why); in.query.submission == nil {
		e.timers.By(&in.wake, e.now+after)
	}
}

// doubt has an instance held against what the nodes now are.
func (e *Engine) doubt(in *instance) {
	in.doubted = true
	e.replanSoon(in, optional, 0)
}

func (e *Engine) takeHealth(in *instance, from string, h *wire.Health) {
	if !slices.Contains(hostsOf(in.standing.read()), from) {
		return
	}
	switch {
	case h.GetFailed():
		in.noteState(from, api.QueryFailed)
	case h.GetSuspended():
		in.noteState(from, api.QuerySuspended)
	default:
		delete(in.ailing, from)
	}
	if h.GetSuspended() && !h.GetMisfit() { // by its clock the lifetime is over
		e.remind(in, from)
	}
	if h.GetMisfit() || slices.ContainsFunc(in.standing.read().Tasks, (*wire.PlannedTask).GetStranded) && !h.GetSuspended() {
		e.doubt(in)
	}
}

func (in *instance) noteState(node, state string) {
	if in.ailing == nil {
		in.ailing = map[string]string{}
	}
	in.ailing[node] = state
}

// replan calls done once the next plan runs, or has failed.
func (e *Engine) replan(in *instance, why urge, done func(error)) {
	in.again, in.callers = max(in.again, why), append(in.callers, done)
	e.advance(in)
}

// advance begins an attempt if one is wanted. While a plan has not settled, only the loss of a host is cause enough.
func (e *Engine) advance(in *instance) {
	if in.query == nil || in.again == nothing || in.attempt != nil || !in.placeable() || in.unsettled && !slices.ContainsFunc(in.watched, e.lost) {
		return
	}
	a := &attempt{instance: in, plan: in.standing.read(), why: in.again, callers: in.callers}
	in.attempt, in.again, in.callers = a, nothing, nil
	e.planning++
	e.beginAttempt(a)
}

// endAttempt is given why it failed, or nil.
func (e *Engine) endAttempt(a *attempt, err error) {
	in := a.instance
	in.attempt = nil
	e.planning--
	if err != nil && a.why == needed {
		in.problem, in.pause = err.Error(), min(max(2*in.pause, firstRetry), lastRetry)
		e.replanSoon(in, needed, in.pause)
	} else if in.problem = ""; in.again != nothing {
		e.timers.By(&in.wake, e.now)
	}
	e.scheduleReview(in)
	for _, done := range a.callers {
		done(err)
	}
}

func (e *Engine) scheduleReview(in *instance) {
	if len(in.watched) > 0 {
		e.timers.By(&in.wake, e.now+reviewEvery)
	}
}

func (e *Engine) tickInstance(in *instance) {
	if len(in.owing) > 0 {
		e.sendCommits(in)
	} else if in.again < optional && len(in.watched) > 0 && e.now >= in.reviewAt {
		in.again, in.reviewAt = optional, e.now+reviewEvery/2
	}
	e.advance(in)
	e.scheduleReview(in)
}

// commitPlan makes a plan the instance's own. It is on disk before any host hears of it.
func (e *Engine) commitPlan(in *instance, epoch uint64, p *wire.Plan, callers []func(error)) {
	old := in.standing.read()
	for _, node := range slices.Concat(hostsOf(old), hostsOf(p)) {
		with(&in.owing, node)
	}
	if !in.unsettled {
		e.planning++
	}
	for _, t := range old.GetTasks() {
		if t.Keeper != "" {
			if in.keepers == nil {
				in.keepers = map[string][]string{}
			}
			in.keepers[t.Key] = append(without(in.keepers[t.Key], t.Keeper), t.Keeper)
		}
	}
	in.standing, in.epoch, in.unsettled, in.pause, in.reviewAt = packedPlan{whole: p}, epoch, true, 0, e.now+reviewEvery/2
	in.ailing, in.told, in.committed = nil, slices.Clone(in.owing), append(in.committed, callers...)
	if e.watchNodes(in); len(in.watched) == 0 {
		e.env.Save([]Record{in.record()}, nil)
		e.sendCommits(in)
		return
	}
	e.env.Save([]Record{in.record()}, e.resume(func(error) {
		if in.epoch == epoch {
			e.sendCommits(in)
		}
	}))
	if len(callers) > 0 {
		e.later(commitPatience, func() {
			if in.epoch == epoch {
				e.release(in)
			}
		})
	}
}

func (e *Engine) sendCommits(in *instance) {
	p := cmp.Or(in.standing.read(), new(wire.Plan))
	if p.AgeUs > 0 && in.query != nil {
		p.AgeUs = e.ageOf(in.query) // which holds only for this message
	}
	for _, node := range in.owing {
		if e.reaches(node) {
			m := in.message(in.epoch)
			m.Kind = &wire.EngineMessage_Commit{Commit: p}
			e.tell(node, m)
		}
	}
	in.pause = min(max(2*in.pause, firstRetry), lastRetry)
	e.timers.By(&in.wake, e.now+in.pause)
	e.considerSettling(in)
}

func (e *Engine) running(in *instance, node string, epoch uint64) {
	if epoch != in.epoch || !slices.Contains(in.owing, node) {
		return
	}
	if in.owing = without(in.owing, node); !in.unsettled {
		e.tellSettled(in, node)
	}
	e.considerSettling(in)
	if len(in.owing) > 0 {
		return
	}
	if in.owing, in.pause = nil, 0; in.query == nil {
		e.dropInstance(in)
		e.env.Save([]Record{{Key: in.record().Key}}, nil)
		return
	}
	if e.watchNodes(in); in.again == nothing {
		e.timers.Stop(&in.wake)
		e.scheduleReview(in)
	}
	if len(in.watched) > 0 {
		e.env.Save([]Record{in.record()}, nil)
	}
}

// considerSettling does not wait for a host that is out of reach, unless a task's state is on its way to or from it, or to its new keeper.
func (e *Engine) considerSettling(in *instance) {
	inTransit := func(node string) bool {
		return slices.ContainsFunc(in.standing.read().GetTasks(), func(t *wire.PlannedTask) bool {
			newKeeper := slices.ContainsFunc(in.keepers[t.Key], func(keeper string) bool { return keeper != t.Keeper })
			return t.Node == node && (len(t.Donors) > 0 || newKeeper) || slices.Contains(t.Donors, node) && slices.Contains(in.owing, t.Node)
		})
	}
	if !in.unsettled || slices.ContainsFunc(in.owing, func(node string) bool { return !e.lost(node) || inTransit(node) }) {
		return
	}
	in.unsettled, in.keepers = false, nil
	in.standing.pack()
	e.planning--
	for _, node := range in.told {
		if !slices.Contains(in.owing, node) {
			e.tellSettled(in, node)
		}
	}
	if in.told = nil; in.again != nothing {
		e.timers.By(&in.wake, e.now)
	}
	e.release(in)
}

func (*Engine) release(in *instance) {
	callers := in.committed
	in.committed = nil
	for _, done := range callers {
		done(nil)
	}
}

func (e *Engine) tellSettled(in *instance, node string) {
	m := in.message(in.lastEpoch)
	if in.attempt != nil {
		m.Epoch = in.epoch
	}
	m.Kind = &wire.EngineMessage_Settle{Settle: new(wire.Signal)}
	e.tell(node, m)
}

// answerCheck ends a plan that this node knows nothing of. The instance may be nil.
func (e *Engine) answerCheck(in *instance, from string, m *wire.EngineMessage) {
	switch {
	case in == nil || !in.standing.exists() && in.attempt == nil:
		for _, answer := range []*wire.EngineMessage{
			{Kind: &wire.EngineMessage_Commit{Commit: new(wire.Plan)}}, {Kind: &wire.EngineMessage_Settle{Settle: new(wire.Signal)}},
		} {
			answer.Home, answer.Query, answer.Binding, answer.Epoch = m.Home, m.Query, m.Binding, m.Epoch+1
			e.tell(from, answer)
		}
	case m.Epoch < in.epoch && len(in.owing) < maxPublisherNodes:
		with(&in.owing, from)
		e.sendCommits(in)
	case !in.unsettled:
		e.tellSettled(in, from)
	}
}

// end stops an instance whose query has gone.
func (e *Engine) end(in *instance, done func(error)) {
	e.status.Instances--
	callers := in.callers
	if a := in.attempt; a != nil {
		a.cancelled, in.attempt, callers = true, nil, append(callers, a.callers...)
		e.planning--
		for _, node := range a.prepared {
			with(&in.owing, node)
		}
	}
	in.query, in.again, in.callers = nil, nothing, nil
	for _, caller := range callers {
		caller(&api.Error{Code: api.CodeNotFound, Message: errStopped.Error()})
	}
	if len(in.owing)+len(hostsOf(in.standing.read())) == 0 {
		e.dropInstance(in)
		done(nil)
		return
	}
	in.lastEpoch++
	e.ending[in.instanceKey] = in
	e.commitPlan(in, in.lastEpoch, new(wire.Plan), []func(error){done})
}

func (e *Engine) dropInstance(in *instance) {
	if in.unsettled {
		e.planning--
	}
	in.standing, in.owing, in.unsettled = packedPlan{}, nil, false
	e.watchNodes(in)
	e.timers.Stop(&in.wake)
	e.release(in)
	if e.ending[in.instanceKey] == in {
		delete(e.ending, in.instanceKey)
	}
}

func (e *Engine) noteRates(in *instance, from string, reports *wire.TaskReports) {
	news, tasks := false, in.standing.read().GetTasks()
	for _, r := range reports.GetReports() {
		for _, t := range tasks {
			if rate := r.GetRate(); t.Id == r.Id && t.Node == from && r.Rate != nil && rate >= 0 && rate < 1e15 {
				if in.rates == nil {
					in.rates = map[string]float64{}
				}
				old, known := in.rates[t.Key]
				in.rates[t.Key], news = rate, news || !known || old != rate
			}
		}
	}
	if !news || in.query == nil || len(in.watched) == 0 {
		return
	}
	others := time.Second // their reports are about to come
	if slices.ContainsFunc(tasks, func(t *wire.PlannedTask) bool { return e.unmeasuredSource(in, t) }) {
		others = lastMeasure
	}
	e.replanSoon(in, glance, max(others, in.movedAt+in.dwell-e.now))
}

func (e *Engine) unmeasuredSource(in *instance, t *wire.PlannedTask) bool {
	if _, measured := in.rates[t.Key]; measured {
		return false
	}
	o := e.parsed(in.query).Operator(sourceOf(t))
	return o != nil && o.Type == "source"
}

// sourceOf is the id of a task's operator, if that is a source.
func sourceOf(t *wire.PlannedTask) string {
	id, _, _ := strings.Cut(t.Key, "@")
	return id
}
