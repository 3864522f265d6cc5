package sim

import (
	"context"
	"slices"
)

// routesAtOnce bounds the paths that are held at one time.
const routesAtOnce = 1 << 16

// Route is the way that a QMEvent took, from its first node to its last. Path is empty if it did not arrive.
type Route struct {
	From string   `json:"from"`
	To   string   `json:"to"`
	Path []string `json:"path"`
}

// Routes reports every ordered pair of the running nodes, and scores those that links connect.
func (m *Mesh) Routes(ctx context.Context, each func(Route) error) (score Score, err error) {
	r := m.reach()
	for senders := range slices.Chunk(r.running, max(routesAtOnce/len(m.nodes), 1)) {
		pings := r.pairsFrom(senders)
		if err := m.pingAll(ctx, pings); err != nil {
			return score, err
		}
		for _, from := range senders {
			for _, to := range r.running {
				if to == from {
					continue
				}
				route := Route{from.name, to.name, []string{}}
				if r.connects(from, to) {
					if score.add(pings[0].arrived()); pings[0].arrived() {
						route.Path = pings[0].path
					}
					pings = pings[1:]
				}
				if err := each(route); err != nil {
					return score, err
				}
			}
		}
	}
	return score, nil
}
