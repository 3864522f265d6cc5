package sim

import (
	"context"
	"slices"
	"time"

	"github.com/weir-mesh/weir/internal/mesh"
)

const (
	// lookEvery is the resolution of the time that settling takes.
	lookEvery = mesh.TickEvery
	// holdQuiet, and a round trip of the longest link, lets what is in flight arrive and disturb the quiet.
	holdQuiet = 2 * time.Second
	// maxRestless bounds the names in a Settling.
	maxRestless = 8
)

// Settling says how a mesh came to rest.
type Settling struct {
	Settled bool `json:"settled"`
	// After is when the lasting quiet began.
	After Seconds `json:"settled_after_s"`
	// Restless names a few of the nodes that kept it from settling.
	Restless []string `json:"restless,omitempty"`
}

// Settle runs until the mesh has settled, or for Options.Timeout.
func (m *Mesh) Settle(ctx context.Context) (Settling, error) {
	q := m.awaitQuiet()
	if m.now == startWithin {
		q.began = 0 // the nodes have been at it since New began
	}
	for !q.look() && m.now-q.began < m.options.Timeout {
		if err := m.Wait(ctx, lookEvery); err != nil {
			return Settling{}, err
		}
	}
	return q.result(), nil
}

// quiet follows a mesh as it settles.
type quiet struct {
	world       *Mesh
	began, hold time.Duration
	// since is never while some node is restless.
	since time.Duration
	// last is the node that was restless last.
	last *node
}

func (m *Mesh) awaitQuiet() *quiet {
	q := &quiet{world: m, began: m.now, hold: holdQuiet, since: never}
	for _, c := range m.cables {
		q.hold = max(q.hold, holdQuiet+2*c.delay)
	}
	return q
}

// look reports whether the mesh has settled.
func (q *quiet) look() bool {
	m := q.world
	if i := slices.IndexFunc(m.nodes, (*node).restless); i >= 0 {
		q.since, q.last = never, m.nodes[i]
	} else {
		q.since = min(q.since, m.now)
	}
	return q.settled()
}

func (q *quiet) settled() bool { return q.since != never && q.world.now-q.since >= q.hold }

func (q *quiet) result() Settling {
	if q.settled() {
		return Settling{Settled: true, After: Seconds(q.since - q.began)}
	}
	var s Settling
	for _, n := range q.world.nodes {
		if len(s.Restless) < maxRestless && (n == q.last || n.restless()) {
			s.Restless = append(s.Restless, n.name)
		}
	}
	return s
}

// restless is true as well of a node that is quiet only because it has yet to notice a change in its links.
func (n *node) restless() bool {
	if n.state != running {
		return n.state == leaving
	}
	return !n.core.Quiet() || slices.ContainsFunc(n.cables, func(c *cable) bool { return c.believed[c.side(n)] != c.works() })
}
