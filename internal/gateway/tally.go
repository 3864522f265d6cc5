package gateway

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/weir-mesh/weir/internal/api"
	"github.com/weir-mesh/weir/internal/drop"
)

type tally struct {
	published atomic.Uint64

	mu      sync.Mutex
	refused map[string]uint64
}

func (t *tally) refuse(code api.Code) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refused[string(code)]++
}

// Report adds the gateway's counts to its node's.
func (g *Gateway) Report(s *api.Status) {
	g.tally.mu.Lock()
	defer g.tally.mu.Unlock()
	s.HTTP = &api.HTTP{Published: g.tally.published.Load(), Streams: int(g.streams.used.Load()), Refused: maps.Clone(g.tally.refused)}
	s.Dropped[drop.Shed.String()] += g.rack.Shed.Load()
	s.Dropped[drop.Expired.String()] += g.rack.Expired.Load()
}
