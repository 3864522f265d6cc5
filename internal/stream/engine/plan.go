package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/placer"
	"github.com/weir-mesh/weir/internal/stream"
	"github.com/weir-mesh/weir/internal/wire"
)

const (
	// Operators move of their own accord only to save this share of the cost, and then
	// stay for a time that doubles between these. So they cannot oscillate.
	clearGain             = 0.2
	firstDwell, lastDwell = 20 * time.Second, 30 * time.Minute
	// graphFor is how long the graph of the map is reused.
	graphFor = time.Second
	// lookEvery is how often the map is compared with the one that the plans were made on.
	lookEvery = 5 * time.Second
	// awayDelay stands for the unknown way to a host that is out of reach.
	awayDelay = time.Minute
)

// graphCache saves building the graph of the map for each of many plans.
type graphCache struct {
	links []placer.Link
	graph *placer.Graph
	whole bool
	at    time.Duration
}

func (c *graphCache) current(e *Engine) (graph *placer.Graph, whole bool) {
	if c.graph == nil || e.now-c.at > graphFor {
		links, whole := e.env.Map()
		if c.graph != nil && whole == c.whole && slices.EqualFunc(links, c.links, func(a Link, b placer.Link) bool { return placer.Link(a) == b }) {
			c.at = e.now
			return c.graph, c.whole
		}
		*c = graphCache{whole: whole, at: e.now}
		for _, l := range links {
			c.links = append(c.links, placer.Link(l))
		}
		c.graph = placer.NewGraph(c.links, e.config.Name)
	}
	return c.graph, c.whole
}

// watchMap has the plans looked at again when a link on the map has come, gone or changed its delay by half.
func (e *Engine) watchMap() {
	if e.now < e.mapAt || len(e.hosts) == 0 {
		return
	}
	e.graphs.current(e)
	changed := e.planned != nil && !slices.EqualFunc(e.planned, e.graphs.links, func(a, b placer.Link) bool {
		return a.A == b.A && a.B == b.B && a.Cost == b.Cost && max(a.Delay, b.Delay) < min(a.Delay, b.Delay)*3/2+time.Millisecond
	})
	if e.mapAt = e.now + lookEvery; changed || e.planned == nil {
		e.planned = e.graphs.links
	}
	if !changed || !e.graphs.whole {
		return
	}
	e.mapAt += 5 * lookEvery
	for _, name := range sortedKeys(e.queries) {
		for _, binding := range sortedKeys(e.queries[name].instances) {
			if in := e.queries[name].instances[binding]; len(in.watched) > 0 { // spread out, so that no call is long
				e.replanSoon(in, glance, max(time.Duration(e.config.Rand.Int64N(int64(lookEvery))), in.movedAt+in.dwell-e.now))
			}
		}
	}
}

// graphOf joins the map and the routes that the terminals have traced.
func (e *Engine) graphOf(a *attempt) *placer.Graph {
	graph, _ := e.graphs.current(e)
	links := slices.Concat(e.graphs.links, a.links)
	if len(a.links) > 0 {
		graph = placer.NewGraph(links, e.config.Name)
	}
	known := len(links)
	for _, node := range slices.Concat(e.terminals(a), hostsOf(a.plan)) {
		if _, connected := graph.Delay(e.config.Name, node); !connected {
			links = append(links, placer.Link{A: e.config.Name, B: node, Delay: awayDelay})
		}
	}
	if len(links) > known {
		graph = placer.NewGraph(links)
	}
	return graph
}

func (e *Engine) away(a *attempt, node string) bool {
	return a.refusals[node] != "" || !e.reaches(node)
}

// worthRecovering reports, for each step, whether a source and a sink that it joins can both be reached.
// If not, placing it again would help nobody, and it may well be running where we cannot see.
func (e *Engine) worthRecovering(a *attempt, steps []placer.Step) []bool {
	fed, heard := make([]bool, len(steps)), make([]bool, len(steps))
	nodeOf := func(i int) string { return cmp.Or(steps[i].Pin, steps[i].Now) }
	for i, s := range steps {
		fed[i] = len(s.Inputs) == 0 && (s.Pin == "" || !e.away(a, s.Pin)) || slices.ContainsFunc(s.Inputs, func(from int) bool { return fed[from] })
	}
	for i, s := range slices.Backward(steps) {
		heard[i] = heard[i] || a.steps[i].IsSink() && (nodeOf(i) == "" || !e.away(a, nodeOf(i)))
		for _, from := range s.Inputs {
			heard[from] = heard[from] || heard[i]
		}
		heard[i] = heard[i] && fed[i]
	}
	return heard
}

// placerSteps also gives each step's id.
func (e *Engine) placerSteps(a *attempt) (steps []placer.Step, ids []uint64) {
	index := make(map[string]int, len(a.steps))
	for i, s := range a.steps {
		index[s.Key] = i
	}
	steps, ids = make([]placer.Step, len(a.steps)), make([]uint64, len(a.steps))
	var rates []float64
	for i, s := range a.steps {
		step := placer.Step{Name: s.Operator.ID, Pin: e.pinOf(a, s), Now: a.former[s.Key].GetNode()}
		rates = rates[:0]
		for _, in := range s.Inputs {
			step.Inputs, rates = append(step.Inputs, index[in.From]), append(rates, steps[index[in.From]].Rate)
		}
		var measured bool
		if step.Rate, measured = a.rates[s.Key]; !measured {
			step.Rate = s.Estimate(rates)
		}
		stranded := slices.Contains(a.stranded, s.Key)
		if other, ok := index[s.With]; ok && !stranded {
			step.With = []int{other}
		}
		switch {
		case !stranded:
			step.Apart = slices.DeleteFunc(apartFrom(a.steps, i), func(other int) bool { return slices.Contains(a.stranded, a.steps[other].Key) })
		case step.Now == "" && len(step.Inputs) > 0: // a new copy waits beside its input
			step.Pin = cmp.Or(step.Pin, steps[step.Inputs[0]].Pin, steps[step.Inputs[0]].Now, e.config.Name)
		default:
			step.Pin = cmp.Or(step.Pin, step.Now)
		}
		// Once it has looked round, and some node is unfit, it takes no other on trust.
		picky := a.widened && slices.ContainsFunc(sortedKeys(a.nodes), func(node string) bool { return len(e.misfitsOn(a, s, node)) > 0 })
		step.Allowed = func(node string) bool {
			if !stranded && (len(e.misfitsOn(a, s, node)) > 0 || picky && a.facts[node] == nil && node != step.Now && node != steps[i].Pin) {
				return false
			}
			return a.refusals[node] == "" && (e.hosts[node] == nil || e.reaches(node)) || steps[i].Pin == step.Now && node == step.Now
		}
		steps[i], ids[i] = step, e.chooseID(a, s, step.Inputs, steps, ids)
		if share := a.shares[ids[i]]; share != nil && step.Pin == "" && step.With == nil && a.former[s.Key].GetId() != ids[i] {
			steps[i].Pin = share.Node
		} else if a.shared[ids[i]] && step.Pin == "" && !e.away(a, step.Now) {
			steps[i].Pin = step.Now
		}
	}
	worth := e.worthRecovering(a, steps)
	for i := range steps {
		s, old := &steps[i], a.former[a.steps[i].Key]
		if s.Now != "" && e.away(a, s.Now) && (s.Pin == "" || s.Pin != s.Now && a.steps[i].Node == "") &&
			(!e.lost(s.Now) || !worth[i] || a.kept && (old.Keeper == "" || e.away(a, old.Keeper))) {
			s.Pin = s.Now
		}
	}
	return steps, ids
}

// chooseID keeps a step's task unless others share it and it must change. A new step takes the id of its
// signature, which is that of an equal task of any query, unless that id is not to be had.
func (e *Engine) chooseID(a *attempt, s *stream.Step, inputs []int, steps []placer.Step, ids []uint64) uint64 {
	old, id := a.former[s.Key], a.idOf(s)
	held := a.query.held[s.Operator.ID]
	// A stranded step shares no task, since one runs if any of its plans lets it.
	stranded := slices.Contains(a.stranded, s.Key)
	fits := func(node string) bool { return len(e.misfitsOn(a, s, node)) == 0 && !stranded }
	copied := func(from int) bool {
		if was := a.former[a.steps[from].Key]; was != nil {
			return was.Id != ids[from]
		}
		return ids[from] != a.idOf(a.steps[from]) || a.hasTwin(ids[from])
	}
	if old != nil && !a.taken[old.Id] && (!a.shared[old.Id] || old.Signature == id && (held == "" || held == old.Node) && fits(old.Node) && !slices.ContainsFunc(inputs, copied)) {
		return old.Id
	}
	share := a.shares[id]
	// An equal task counts only if its inputs are the very tasks that this one would have.
	alike := (share == nil || share.Signature == id && !e.away(a, share.Node) && fits(share.Node)) && !slices.ContainsFunc(inputs, func(from int) bool {
		return share != nil && a.shares[ids[from]] == nil && steps[from].Pin == "" || ids[from] != a.idOf(a.steps[from])
	})
	if old == nil && alike && !stranded && !a.taken[id] && !s.IsSink() && s.Role != stream.Guard && (!a.kept || !a.mergesPublishers(s)) {
		return id
	}
	if a.salts[s.Key] == 0 {
		a.salts[s.Key] = e.config.Rand.Uint64() | 1
	}
	return a.salts[s.Key]
}

// hasTwin reports whether another query does the work of a signature under an id of its own.
func (a *attempt) hasTwin(signature uint64) bool {
	for id, t := range a.shares {
		if t.Signature == signature && id != signature {
			return true
		}
	}
	return false
}

// mergesPublishers reports whether a step gains inputs as its home hears of publishers' nodes. Homes hear at different
// times, so a query that shared it could not tell which readings it has had.
func (a *attempt) mergesPublishers(s *stream.Step) bool {
	following := map[string]bool{}
	for _, o := range a.parsed.Operators {
		following[o.ID] = followsPublishers(&o) || slices.ContainsFunc(o.In, func(id string) bool { return following[id] })
	}
	return s.Role == stream.Whole && following[s.Operator.ID]
}

// donate names the nodes that may have the latest state of a task that goes on as another, or elsewhere.
func (e *Engine) donate(a *attempt, old, t *wire.PlannedTask) {
	inTransit := a.unsettled && len(old.Donors) > 0
	if t.Moves = old.Moves; old.Node != t.Node {
		t.Moves++
	}
	switch {
	case old.Id != t.Id:
		t.Was = old.Id
	case inTransit:
		t.Was = old.Was
	case old.Node == t.Node:
		return
	}
	candidates := []string{old.Node}
	if e.away(a, old.Node) {
		candidates = append(candidates, old.Keeper)
	}
	if a.unsettled {
		candidates = slices.Concat(candidates, old.Donors, a.keepers[old.Key])
	}
	for _, node := range candidates {
		switch {
		case node == "":
		case !e.away(a, node):
			with(&t.Donors, node)
		case a.kept && with(&t.Donors, node):
			t.Away = append(t.Away, node)
		}
	}
	if len(t.Donors) == 0 { // which has none, so the loss is counted
		t.Donors = []string{t.Node}
	}
}

// makePlan is nil if the present one should stay.
func (e *Engine) makePlan(a *attempt) (*wire.Plan, error) {
	steps, ids := e.placerSteps(a)
	graph, rooms := e.graphOf(a), make(map[string]placer.Room, len(a.facts))
	for node, f := range a.facts {
		rooms[node] = placer.Room{Load: int(min(f.Load, 1<<30)), Capacity: int(min(f.Capacity, 1<<30))}
	}
	for i, s := range steps {
		if a.shares[ids[i]] != nil && s.Now == "" {
			steps[i].Now = s.Pin // it takes no more room
		}
		if s.Pin != "" && !s.Allowed(s.Pin) && len(e.misfitsOn(a, a.steps[i], s.Pin)) == 0 {
			return nil, fmt.Errorf("operator %s must run on node %s, which is out of reach or will not have it", s.Name, s.Pin)
		}
	}
	placed, err := graph.Place(steps, rooms)
	if err != nil {
		return nil, err
	}
	if stays, cost := a.present(graph, steps); stays != nil && placed.Cost.Weight >= (1-clearGain)*cost.Weight && !a.overloads(stays, placed) ||
		stays != nil && e.now < a.movedAt+a.dwell && a.why == optional && a.movedAt > 0 {
		placed = placer.Placement{Nodes: stays, Cost: cost, Overfilled: a.plan.Overfilled}
	}
	p := &wire.Plan{Text: a.text, Publishers: a.sources, Groups: a.within, Overfilled: placed.Overfilled, Tasks: make([]*wire.PlannedTask, len(steps))}
	p.Restrictions, p.User = a.carried, a.query.user
	if lifetime, _ := a.Life(); lifetime.Length > 0 {
		p.AgeUs = e.ageOf(a.query)
	}
	for i, s := range a.steps {
		t, old := &wire.PlannedTask{Key: s.Key, Id: ids[i], Signature: a.idOf(s), Node: placed.Nodes[i], Stranded: slices.Contains(a.stranded, s.Key)}, a.former[s.Key]
		if p.Tasks[i] = t; old != nil {
			e.donate(a, old, t)
		}
	}
	e.chooseKeepers(a, steps, p)
	a.newCost, a.newNotes = costOf(graph, steps, a.steps, placed), slices.Clone(a.strandings)
	for _, node := range placed.Overfilled {
		a.newNotes = append(a.newNotes, "no node had room, so node "+node+" took operators beyond its capacity, as the least loaded that would do")
	}
	if a.why == optional && samePlaces(p, a.plan) {
		if a.cost = a.newCost; len(a.strandings) > 0 {
			a.notes = a.newNotes
		}
		return nil, nil
	}
	return p, nil
}

// present is nil unless every step could stay where it is.
func (a *attempt) present(graph *placer.Graph, steps []placer.Step) (nodes []string, cost placer.Cost) {
	for _, s := range steps {
		if a.plan == nil || s.Now == "" || s.Pin != "" && s.Pin != s.Now || !s.Allowed(s.Now) || len(s.With) > 0 && steps[s.With[0]].Now != s.Now ||
			slices.ContainsFunc(s.Apart, func(other int) bool { return steps[other].Now == s.Now }) {
			return nil, cost
		}
		nodes = append(nodes, s.Now)
	}
	cost, err := graph.Cost(steps, nodes)
	if err != nil {
		return nil, cost
	}
	return nodes, cost
}

// overloads reports whether a placement would relieve a node that is over its capacity.
func (a *attempt) overloads(present []string, placed placer.Placement) bool {
	for i, node := range present {
		if f := a.facts[node]; f != nil && f.Load > f.Capacity && placed.Nodes[i] != node && len(placed.Overfilled) == 0 {
			return true
		}
	}
	return false
}

func samePlaces(p, old *wire.Plan) bool {
	return p.Text == old.GetText() && p.Restrictions == old.Restrictions && slices.Equal(p.Groups, old.Groups) && slices.EqualFunc(p.Tasks, old.Tasks, func(a, b *wire.PlannedTask) bool {
		return a.Id == b.Id && a.Node == b.Node && a.Keeper == b.Keeper && a.Stranded == b.Stranded
	})
}

// chooseKeepers gives the tasks that could be placed again a second copy of their checkpoints, on a node that feeds
// their host. Their input has crossed that way already. A host that has the sink, or all its input, needs none: while it is dead nothing would come of it.
func (e *Engine) chooseKeepers(a *attempt, steps []placer.Step, p *wire.Plan) {
	if !a.kept {
		return
	}
	keepers := map[string]string{}
	for i, t := range p.Tasks {
		for _, from := range steps[i].Inputs {
			node := p.Tasks[from].Node
			if node == t.Node || e.away(a, node) || a.facts[node] != nil && slices.ContainsFunc(a.within, func(within string) bool { return !e.env.Reads(node, within) }) {
				continue
			}
			if keepers[t.Node] == "" || node == a.former[t.Key].GetKeeper() {
				keepers[t.Node] = node
			}
		}
	}
	for i, t := range p.Tasks {
		if a.steps[i].IsSink() {
			delete(keepers, t.Node)
		}
	}
	for i, t := range p.Tasks {
		if old := a.former[t.Key]; old != nil && old.Node == t.Node && e.away(a, t.Node) {
			t.Keeper = old.Keeper
		} else if a.steps[i].Node == "" {
			t.Keeper = keepers[t.Node]
		}
	}
}

func costOf(graph *placer.Graph, steps []placer.Step, of []*stream.Step, placed placer.Placement) api.QueryCost {
	free := slices.Clone(steps)
	for i, s := range of {
		if free[i].Allowed, free[i].Apart = nil, nil; s.Node == "" && !s.IsSink() {
			free[i].Pin = ""
		}
	}
	atSink, _ := graph.CostAtSink(free, placed.Nodes[max(slices.IndexFunc(of, (*stream.Step).IsSink), 0)]) // it has been placed on this graph
	return api.QueryCost{Placed: 1000 * placed.Cost.Bytes, AtSink: 1000 * atSink.Bytes}
}
