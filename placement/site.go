package placement

import (
	"cmp"
	"time"

	"github.com/weir-mesh/weir/internal/wire"
	"github.com/weir-mesh/weir/placement/internal/delaunay"
	"github.com/weir-mesh/weir/placement/internal/space"
)

const maxNameBytes = 63

// A site is a Site in the forms that the wire and the geometry take.
type site struct {
	name string
	spot space.Spot
	at   delaunay.Point
}

func siteAt(name string, spot space.Spot) site { return site{name, spot, spot.Exact(name)} }

func siteOf(w *wire.OverlaySite) site { return siteAt(w.GetName(), space.SpotOf(w.GetSpot())) }

func (s site) wire() *wire.OverlaySite { return &wire.OverlaySite{Name: s.name, Spot: s.spot.Wire()} }

func (s site) public() Site {
	return Site{s.name, Point{time.Duration(s.at[0]), time.Duration(s.at[1]), time.Duration(s.at[2])}}
}

// compare orders two sites by their distance from p, then by name.
func compare(p delaunay.Point, a, b site) int {
	if order := delaunay.Nearer(p, a.at, b.at); order != 0 {
		return order
	}
	return cmp.Compare(a.name, b.name)
}

// validName keeps out what would be unsafe to hold or to print.
func validName(name string) bool {
	for i := range len(name) {
		if name[i] < ' ' || name[i] > '~' {
			return false
		}
	}
	return name != "" && len(name) <= maxNameBytes
}
