package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// lostAfter is how long a host may be out of reach before its tasks are placed again.
const lostAfter = 3 * time.Second

// hostWatch is another node that instances depend on.
type hostWatch struct {
	instances map[*instance]struct{}
	// lostAt is when it was first found out of reach, if it is.
	lostAt        time.Duration
	away, givenUp bool
}

// watchNodes has the other nodes that an instance depends on polled.
func (e *Engine) watchNodes(in *instance) {
	nodes := slices.Clone(in.owing)
	for _, t := range in.standing.read().GetTasks() {
		with(&nodes, t.Node)
	}
	nodes = without(nodes, e.config.Name)
	for _, node := range in.watched {
		if w := e.hosts[node]; !slices.Contains(nodes, node) {
			if delete(w.instances, in); len(w.instances) == 0 {
				delete(e.hosts, node)
			}
		}
	}
	for _, node := range nodes {
		if e.hosts[node] == nil {
			e.hosts[node] = &hostWatch{instances: map[*instance]struct{}{}}
		}
		e.hosts[node].instances[in] = struct{}{}
		e.pollSoon()
	}
	if in.watched = nodes; len(nodes) == 0 {
		in.watched = nil
	}
}

func (e *Engine) lost(node string) bool { return e.hosts[node] != nil && e.hosts[node].givenUp }

func (e *Engine) watchHosts() {
	for _, node := range sortedKeys(e.hosts) {
		w := e.hosts[node]
		if w == nil {
			continue
		}
		away := !e.reaches(node)
		if away && !w.away {
			w.lostAt = e.now
		}
		w.away = away
		if givenUp := away && e.now-w.lostAt >= lostAfter; givenUp != w.givenUp {
			w.givenUp = givenUp
			for _, in := range slices.SortedFunc(maps.Keys(w.instances), func(a, b *instance) int { return cmp.Compare(a.String(), b.String()) }) {
				if in.pause = 0; in.query != nil {
					in.again = max(in.again, optional)
				}
				e.timers.By(&in.wake, e.now)
			}
		}
	}
}
