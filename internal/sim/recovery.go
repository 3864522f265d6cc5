package sim

import (
	"slices"
	"time"
)

const (
	roundEvery = time.Second
	// A round has up to roundPairs pairs, or pairsPerNode for each node, and a point for every pairsPerPoint of them.
	roundPairs    = 200
	pairsPerNode  = 4
	pairsPerPoint = 4
)

// Recovery says how the mesh got over the faults of one moment. Its times count from then.
type Recovery struct {
	At     Seconds  `json:"at_s"`
	Faults []string `json:"faults"`
	// Picked names the nodes that a share stood for.
	Picked  []string `json:"picked,omitempty"`
	Running int      `json:"running"`
	// Parts counts the sets of nodes that can still reach one another.
	Parts      int     `json:"parts"`
	Whole      bool    `json:"whole"`
	WholeAfter Seconds `json:"whole_after_s"`
	Settling
	// Watched is how long it was followed. Interrupted says that the next faults ended that.
	Watched     Seconds `json:"watched_s"`
	Interrupted bool    `json:"interrupted"`
}

// watcher pings one sample of pairs and points in rounds, until the mesh is whole and has settled.
type watcher struct {
	world         *Mesh
	report        Recovery
	quiet         *quiet
	reach         reach
	pairs, points []ping
	// placed is set once the points have been drawn with every node's position known.
	placed bool
	// rounds grows by one a second until the timeout.
	rounds []*round
	over   bool
	alarm  alarm
}

type round struct {
	began, ended time.Duration
	// pings and sites are dropped once it is judged.
	pings []ping
	sites positions
	out   int

	judged, whole bool
}

func (m *Mesh) watch(report Recovery) *watcher {
	w := &watcher{world: m, report: report, quiet: m.awaitQuiet(), reach: m.reach()}
	w.report.Running, w.report.Parts = len(w.reach.running), len(w.reach.parts)
	w.pairs = m.samplePairs(w.reach, min(roundPairs, pairsPerNode*len(w.reach.running), max(m.askingRoom()/2, 1)))
	w.alarm.ring = w.look
	m.set(&w.alarm, m.now)
	return w
}

func (w *watcher) look() {
	m := w.world
	w.judge()
	settled, streak := w.quiet.look(), w.streak()
	confirmed := len(streak) > 0 && streak[len(streak)-1].began >= w.quiet.since
	if settled && confirmed || m.now-w.quiet.began >= m.options.Timeout {
		w.finish(false)
		return
	}
	if m.now >= w.quiet.began+time.Duration(len(w.rounds))*roundEvery {
		w.sendRound()
	}
	m.set(&w.alarm, m.now+lookEvery)
}

func (w *watcher) sendRound() {
	m := w.world
	if !w.placed {
		w.points = m.samplePoints(w.reach, 1+(len(w.pairs)-1)/pairsPerPoint)
		w.placed = !slices.ContainsFunc(w.reach.running, func(n *node) bool { return n.position() == nil })
	}
	r := &round{began: m.now, ended: m.now, pings: slices.Concat(w.pairs, w.points), sites: w.reach.sites()}
	r.out, w.rounds = len(r.pings), append(w.rounds, r)
	for i := range r.pings {
		r.pings[i].send(func() { r.out, r.ended = r.out-1, m.now })
	}
}

// judge allows for nodes that move: a point may end at the node that was nearest at the round's start, or at its end.
func (w *watcher) judge() {
	for _, r := range w.rounds {
		if r.judged || r.out > 0 {
			continue
		}
		sites := w.reach.sites()
		r.judged, r.whole = true, !slices.ContainsFunc(r.pings, func(p ping) bool {
			if p.to != nil {
				return !p.arrived()
			}
			return !p.endedNearest(r.sites.around(p.from)) && !p.endedNearest(sites.around(p.from))
		})
		r.pings, r.sites = nil, positions{}
	}
}

// streak is the run of whole rounds that ends with the latest to be judged. A later one that is overdue breaks it.
func (w *watcher) streak() []*round {
	end := len(w.rounds)
	for end > 0 && !w.rounds[end-1].judged {
		end--
	}
	if end > 0 && end < len(w.rounds) {
		last := w.rounds[end-1]
		if w.world.now-w.rounds[end].began > last.ended-last.began+w.quiet.hold {
			return nil
		}
	}
	first := end
	for first > 0 && w.rounds[first-1].whole {
		first--
	}
	return w.rounds[first:end]
}

// finish must come before the next fault, which may stop the nodes that it watches.
func (w *watcher) finish(interrupted bool) {
	if w.over {
		return
	}
	m, r := w.world, &w.report
	m.stop(&w.alarm)
	w.judge()
	w.over, r.Interrupted, r.Watched, r.Settling = true, interrupted, Seconds(m.now-w.quiet.began), w.quiet.result()
	if streak := w.streak(); len(streak) > 0 {
		r.Whole, r.WholeAfter = true, Seconds(streak[0].ended-w.quiet.began)
	}
}
