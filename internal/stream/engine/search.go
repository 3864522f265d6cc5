package engine

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weir-mesh/weir/internal/restrict"
	"github.com/weir-mesh/weir/internal/timer"
	"github.com/weir-mesh/weir/internal/wire"
)

// No node knows the others' labels. When none near a query fits one of its operators, the home
// posts a notice of what is needed, and only the nodes that come closer than those it knows bid.
// The notice stays for as long as anything waits, so a node that comes to fit later bids too.

const (
	searchTopic = "search"
	// maxSearches bounds those of one home, and maxBidsMade those that a node looks at.
	maxSearches, maxBidsMade = 64, 1024
	// A search keeps its best maxBids, and asks maxBidders of them what they are.
	maxBids, maxBidders = 64, 8
	// Bids are waited for after every node has the notice: briefly once one fits, and longer while none does.
	afterFit, afterNone = 500 * time.Millisecond, 5 * time.Second
	// bidEvery is how often a node looks again at the notices that stand, since its free memory changes.
	bidEvery = 30 * time.Second
	// searchFor is how long a search outlasts the last instance that waits for it, for the others of a template.
	searchFor = 10 * time.Second
)

// wanted is the text of a search's notice.
type wanted struct {
	ID uint64 `json:"id"`
	// Needs are of operators that run together. The node must be in Groups, and if Stored have a store.
	Needs  []restrict.Need `json:"needs"`
	Groups []string        `json:"groups,omitempty"`
	Stored bool            `json:"stored,omitempty"`
	// Below is the distance to beat, and Position the home's.
	Below    int     `json:"below"`
	Position []int64 `json:"position"`
}

type search struct {
	id, notice uint64
	bids       map[string]int
	// knownAt is when every node had the notice, or 0 before. That took the time since postedAt.
	postedAt, knownAt time.Duration
	// callers wait for the bids, until conclude. Instances are planned again when one comes later.
	callers   []func()
	concluded bool
	instances []*instance
	conclude  timer.Timer
	tidy      timer.Timer
}

type bidKey struct {
	home   string
	search uint64
}

// searching is the node's part in searches.
type searching struct {
	// searches are by the digest of what they need.
	searches map[uint64]*search
	// bids holds the distances that homes have acknowledged, or are being told.
	bids    map[bidKey]int
	bidding timer.Timer
}

// search looks through the whole mesh for a node that fits a unit, and then goes on with the attempt.
func (e *Engine) search(a *attempt, unit []int) {
	w := wanted{Groups: a.within, Stored: a.kept}
	for _, i := range unit {
		w.Needs = append(w.Needs, a.Need(a.steps[i].Operator))
	}
	text, _ := json.Marshal(w) // it holds only strings and whole numbers
	topic := xxhash.Sum64(text)
	if known := e.shortfalls(a, unit); len(known) > 0 {
		w.Below = known[min(len(known), maxClosest)-1].distance
	}
	s := e.searches[topic]
	if s == nil {
		w.ID, w.Below, w.Position = e.config.Rand.Uint64(), max(w.Below, 1), coordinates(e.site(e.config.Name).Position)
		s = e.post(topic, w)
	}
	if s == nil {
		e.propose(a)
		return
	}
	with(&s.instances, a.instance)
	graph, whole := e.graphs.current(e)
	askedAll := whole && len(a.hearsay) == 0 && !slices.ContainsFunc(graph.Nodes(), func(node string) bool { return a.facts[node] == nil && a.refusals[node] == "" })
	if s.concluded || askedAll {
		e.askBidders(a, s, unit, nil)
	} else {
		s.callers = append(s.callers, func() { e.askBidders(a, s, unit, nil) })
	}
}

// post is nil if there is no room for another search.
func (e *Engine) post(topic uint64, w wanted) *search {
	if len(e.searches) >= maxSearches {
		return nil
	}
	text, _ := json.Marshal(w) // it holds only strings and whole numbers
	notice, err := e.env.Announce(Watch{Query: "$" + searchTopic, Terms: text})
	if err != nil {
		return nil
	}
	s := &search{id: w.ID, notice: notice, bids: map[string]int{}, postedAt: e.now}
	e.searches[topic] = s
	s.tidy.Fire = func() { e.tidySearch(topic, s) }
	s.conclude.Fire = func() {
		callers := s.callers
		s.callers, s.concluded = nil, true
		for _, goOn := range callers {
			goOn()
		}
	}
	e.timers.By(&s.tidy, e.now+searchFor)
	e.timers.By(&s.conclude, e.now+2*hostPatience)
	_ = e.env.WhenKnown(func(now time.Duration) { // if it cannot tell, the timer ends the wait
		defer e.begin(now)()
		s.knownAt = now | 1
		e.concludeSoon(s)
	})
	return s
}

func (e *Engine) concludeSoon(s *search) {
	switch took := s.knownAt - s.postedAt; {
	case s.knownAt == 0, s.concluded:
	case slices.Contains(slices.Collect(maps.Values(s.bids)), 0):
		e.timers.By(&s.conclude, e.now+afterFit+took)
	default:
		e.timers.By(&s.conclude, s.knownAt+afterNone+4*took)
	}
}

func (e *Engine) tidySearch(topic uint64, s *search) {
	s.instances = slices.DeleteFunc(s.instances, func(in *instance) bool {
		return in.query == nil || in.attempt == nil && (in.query.instances[in.binding] != in || in.problem == "" && !slices.ContainsFunc(in.standing.read().GetTasks(), (*wire.PlannedTask).GetStranded))
	})
	if len(s.instances)+len(s.callers) > 0 {
		e.timers.By(&s.tidy, e.now+searchFor)
		return
	}
	e.timers.Stop(&s.conclude)
	e.env.Withdraw(s.notice)
	delete(e.searches, topic)
}

// bidders lists the best first: by how well they fit, and then by how far they lie from some nodes.
func (e *Engine) bidders(s *search, near []string) []string {
	away := func(node string) (sum time.Duration) {
		for _, other := range near {
			sum += e.site(node).Position.Distance(e.site(other).Position)
		}
		return sum
	}
	return slices.SortedFunc(maps.Keys(s.bids), func(x, y string) int {
		return cmp.Or(s.bids[x]-s.bids[y], cmp.Compare(away(x), away(y)), cmp.Compare(x, y))
	})
}

// askBidders goes on to the next while none fits: a bid may be old, and leaves out the node's own rules.
func (e *Engine) askBidders(a *attempt, s *search, unit []int, asked []string) {
	if a.cancelled {
		return
	}
	terminals, questions := e.terminals(a), map[string]*wire.EngineMessage{}
	if len(terminals) == 0 {
		terminals = []string{e.config.Name}
	}
	graph, first := e.graphOf(a), len(asked)
	for _, node := range e.bidders(s, terminals) {
		known := a.refusals[node] != "" || a.facts[node] != nil && graph.Has(node) && !slices.Contains(a.hearsay, node)
		if len(questions) == maxBidders || known || first > 0 && s.bids[node] > 0 || !with(&asked, node) {
			continue
		}
		if questions[node] = e.inquiry(a); s.bids[node] == 0 && !e.graphs.whole {
			e.addRoutes(questions[node], terminals)
		}
	}
	e.inquire(a, questions, func() {
		fits := func(f shortfall) bool { return f.distance == 0 && slices.Contains(asked[first:], f.node) }
		if len(asked)-first == maxBidders && !slices.ContainsFunc(e.shortfalls(a, unit), fits) {
			e.askBidders(a, s, unit, asked)
		} else {
			e.propose(a)
		}
	})
}

func (e *Engine) receiveBid(from string, m *wire.EngineMessage, b *wire.Bid) {
	e.reply(from, m, &wire.EngineMessage{Kind: &wire.EngineMessage_Answer{Answer: new(wire.QueryReturn)}})
	for _, s := range e.searches {
		if s.id == b.GetSearch() {
			e.takeBid(s, from, b)
		}
	}
}

func (e *Engine) takeBid(s *search, from string, b *wire.Bid) {
	if s.bids[from] = int(b.Distance); len(s.bids) > maxBids {
		delete(s.bids, e.bidders(s, []string{e.config.Name})[maxBids])
	}
	if e.concludeSoon(s); b.Distance == 0 && len(s.callers) == 0 {
		for _, in := range s.instances {
			if in.query != nil && in.query.instances[in.binding] == in {
				e.doubt(in)
			}
		}
	}
}

// bid tells the homes whose searches this node now comes closer to.
func (e *Engine) bid() {
	notices, standing := e.env.Notices("$"+searchTopic), map[bidKey]bool{}
	for _, notice := range notices[:min(len(notices), maxBidsMade)] {
		var w wanted
		if json.Unmarshal(notice.Terms, &w) != nil {
			e.drop("malformed", 1)
			continue
		}
		key, distance := bidKey{notice.Home, w.ID}, e.distanceFrom(w)
		told, known := e.bids[key]
		if standing[key] = distance < w.Below; !standing[key] || known && told == distance {
			continue
		}
		e.bids[key] = distance
		if _, placed := e.positions[notice.Home]; !placed {
			e.notePosition(notice.Home, w.Position)
		}
		m := &wire.EngineMessage{Home: notice.Home, Kind: &wire.EngineMessage_Bid{Bid: &wire.Bid{Search: w.ID, Distance: uint32(distance)}}}
		e.ask(map[string]*wire.EngineMessage{notice.Home: m}, hostPatience, func(string, *wire.EngineMessage) {}, func(silent []string) {
			if len(silent) > 0 {
				delete(e.bids, key)
			}
		})
	}
	if maps.DeleteFunc(e.bids, func(key bidKey, _ int) bool { return !standing[key] }); len(notices) > 0 {
		e.timers.By(&e.bidding, e.now+bidEvery)
	}
}

func (e *Engine) distanceFrom(w wanted) (distance int) {
	lacks := restrict.Distance(make([]restrict.Misfit, 1))
	for _, need := range w.Needs {
		if distance += need.Distance(e.self()); w.Stored && !e.config.Stored {
			distance += lacks
		}
		for _, within := range w.Groups {
			if !e.env.Reads(e.config.Name, within) {
				distance += lacks
			}
		}
	}
	return distance
}
