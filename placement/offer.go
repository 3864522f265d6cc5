package placement

import (
	"slices"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/space"
)

const maxStops = 4096

// An offer is what a node has said over a virtual link.
type offer struct {
	spot  space.Spot
	wants bool
	// path leads to that node, the way that its virtual link came.
	path  []edge
	stops []stop
}

// A stop is a node in a tree of paths from the offer's sender.
type stop struct {
	edge
	after              int // index of the stop before, or -1
	spot               space.Spot
	offered, delegated bool
}

// read returns nil for an offer that is out of range. That is no fault of the
// neighbour that relayed it.
func (g *graph) read(in *inbound) *offer {
	var w wire.OverlayOffer
	if w.UnmarshalVT(in.encoded) != nil || w.Spot == nil || len(w.Stops) > maxStops {
		return nil
	}
	depth := make([]int, len(w.Stops)+1)
	for i, s := range w.Stops {
		if !validName(s.Name) || !validDelay(s.DelayUs) || uint64(s.After) > uint64(i) || depth[s.After] == maxHops {
			return nil
		}
		depth[i+1] = depth[s.After] + 1
	}
	f := &offer{spot: space.SpotOf(w.Spot), wants: w.Wants, stops: make([]stop, len(w.Stops))}
	for i := len(in.route) - 1; i > 0; i-- {
		f.path = append(f.path, edge{g.node(in.route[i-1].name), in.route[i].length})
	}
	for i, s := range w.Stops {
		f.stops[i] = stop{
			edge:  edge{g.node(s.Name), length{space.Micros(s.DelayUs), s.Costly}},
			after: int(s.After) - 1, spot: space.SpotOf(s.Spot),
			offered: s.Spot != nil, delegated: s.Spot != nil && s.Delegated,
		}
	}
	return f
}

// pathTo leads from self by way of the sender to a stop, without loops.
func (f *offer) pathTo(i int, self *node) []edge {
	var onward []edge
	for ; i >= 0; i = f.stops[i].after {
		onward = append(onward, f.stops[i].edge)
	}
	path := slices.Clone(f.path)
	for _, e := range slices.Backward(onward) {
		if seen := slices.IndexFunc(path, func(p edge) bool { return p.to == e.to }); seen >= 0 || e.to == self {
			path = path[:seen+1]
		} else {
			path = append(path, e)
		}
	}
	return path
}

// An offerWriter builds one offer after another.
type offerWriter struct {
	stops []*wire.OverlayStop
	spare []*wire.OverlayStop
	index map[branch]uint32
	bytes int
}

type branch struct {
	after uint32
	to    *node
}

// add offers the node at the end of a path, and reports whether there was room.
func (w *offerWriter) add(path []edge, spot space.Spot, delegated bool) bool {
	const stopBytes = 40 // at most, besides the name
	if len(path) == 0 || len(path) > maxHops || len(w.stops)+len(path) > maxStops ||
		w.bytes+(len(path)+1)*(stopBytes+maxNameBytes) > maxOfferBytes {
		return false
	}
	var at uint32
	for _, e := range path {
		b := branch{at, e.to}
		if at = w.index[b]; at == 0 {
			if len(w.spare) == len(w.stops) {
				w.spare = append(w.spare, &wire.OverlayStop{})
			}
			w.stops = w.spare[:len(w.stops)+1]
			at = uint32(len(w.stops))
			*w.stops[at-1] = wire.OverlayStop{Name: e.to.name, After: b.after, DelayUs: uint32(e.delay), Costly: e.costly}
			w.index[b] = at
			w.bytes += len(e.to.name) + stopBytes
		}
	}
	if last := w.stops[at-1]; !last.Delegated {
		last.Spot, last.Delegated = spot.Wire(), delegated
	}
	return true
}

func (w *offerWriter) finish(spot space.Spot, wants bool) []byte {
	encoded, _ := (&wire.OverlayOffer{Spot: spot.Wire(), Wants: wants, Stops: w.stops}).MarshalVT() // never fails
	w.stops, w.bytes = nil, 0
	clear(w.index)
	return encoded
}
